//! Works out, for one function, where control goes and what registers hold.

mod canary;
pub mod derived;
mod flags;
mod function;
mod graph;
mod jumps;
mod liveness;
mod origins;

use std::cell::OnceCell;

use weavec_arch::{Architecture, Decode};

pub use flags::{FlagUse, flag_use_from};
pub use function::{Arrivals, Function, FunctionPart};
pub use graph::Graph;
pub use jumps::{Jump, Jumps};
pub use liveness::Liveness;
pub use origins::Origins;

use crate::lift::Lifted;
use crate::program::Program;

pub struct Analysis<'a> {
    pub function: &'a Function<'a>,
    pub jumps: Jumps,
    pub graph: Graph,
    /// What may be read later, by anyone.
    pub live: Liveness,
    read_here: OnceCell<Liveness>,
}

impl<'a> Analysis<'a> {
    pub fn new<A: Architecture>(
        program: &Program,
        lifted: &Lifted,
        function: &'a Function<'a>,
        decoder: &mut impl Decode,
    ) -> Self {
        let jumps = Jumps::resolve::<A>(program, lifted, function, decoder);
        let graph = Graph::new(function, &jumps);
        let live = Liveness::conservative(function, &graph, &jumps, decoder);
        Self {
            function,
            jumps,
            graph,
            live,
            read_here: OnceCell::new(),
        }
    }

    /// What this function's own instructions go on to read. That is no proof that the rest is
    /// dead, but it is evidence of what a value was meant for.
    pub fn read_here(&self) -> &Liveness {
        self.read_here
            .get_or_init(|| Liveness::explicit(self.function, &self.graph))
    }
}
