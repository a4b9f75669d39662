//! Finds the live blocks that nothing leads to, if `WEAVEC_RT_LEAKS` asks for that.
//!
//! The roots are a sweep's. A sweep looks into every live block, and this only into those that
//! it reaches.

mod ended_threads;
mod graph;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use weavec_reports::Leak;

use crate::heap::{Block, HEAP};
use crate::module::Module;
use crate::os::{self, Lock};
use crate::trace::{self, Caller, TraceId};
use crate::{next, options, report, sweep};
pub use ended_threads::{init, wipe_stack_at_end};
use graph::{Fate, Graph, Node};

/// The blocks that the program says are no leaks. The allocation's stack tells one from a later
/// block at its address. Only ever taken with the heap's lock held.
static IGNORED: Lock<BTreeMap<usize, TraceId>> = Lock::new(BTreeMap::new());

/// Whether the one check that can fail the process has been made.
static HAS_CHECKED: AtomicBool = AtomicBool::new(false);

pub fn ignore(block: &Block) {
    if options::get().leaks
        && let Some(_central) = HEAP.central.lock_unless_mine()
    {
        IGNORED.lock().insert(block.start, block.allocated.trace);
    }
}

/// Reports leaks, unless this was called before, and says whether there were any.
pub fn check_once() -> bool {
    options::get().leaks && !HAS_CHECKED.swap(true, Relaxed) && check()
}

/// Reports leaks, and says whether there were any.
pub fn check() -> bool {
    options::get().leaks
        && program_hook::<c_int>(b"__lsan_is_turned_off").is_none_or(|is_off| is_off == 0)
        && report::leaks(find_leaks(), default_suppressions())
}

/// Calls a function that the program may define for LeakSanitizer.
fn program_hook<T>(name: &[u8]) -> Option<T> {
    let address = next::find_first(name)?;
    // SAFETY: callers give the type that the sanitizers' header declares.
    Some(unsafe {
        core::mem::transmute::<usize, extern "C" fn() -> T>(address)
    }())
}

fn default_suppressions() -> Option<&'static CStr> {
    let text = program_hook::<*const c_char>(b"__lsan_default_suppressions")?;
    // SAFETY: the hook gives a constant C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// The blocks that no root leads to.
pub struct Unreached(Graph);

fn find_leaks() -> Unreached {
    let graph = sweep::survey(live_stack_after_main(), |survey| {
        let mut nodes = Vec::new();
        survey.for_each_live_block(|block| {
            nodes.push(Node {
                start: block.start,
                size: block.size,
                trace: block.allocated.trace,
                fate: Fate::Unknown,
            });
        });
        let (mut graph, ignored) = (Graph::new(nodes), IGNORED.lock());
        for index in 0..graph.nodes.len() {
            let Node { start, trace, .. } = graph.nodes[index];
            if ignored.get(&start) == Some(&trace) {
                graph.reach(start, Fate::Reachable);
            }
        }
        (survey.arguments()).for_each(|word| graph.reach(word, Fate::Reachable));
        survey.for_each_root(|range| graph.scan(range, Fate::Reachable))?;
        graph.flood(Fate::Reachable, &mut |block, visit| {
            survey.for_each_touched(block, visit);
        });
        graph.nodes.retain(|node| node.fate == Fate::Unknown);
        Some(graph)
    });
    Unreached(graph.unwrap_or_else(|| {
        let why = "a thread could not be stopped, or a mapping could not be found";
        os::say(format_args!("leaks were not looked for, since {why}"));
        Graph::new(Vec::new())
    }))
}

/// Once `main` has returned, the frames of `exit` hold only its stale words, which would hide leaks.
fn live_stack_after_main() -> Option<usize> {
    /// The most that the program's entry point puts on the stack.
    const ENTRY_FRAME: usize = 64;
    let ours = [os::libc_address(), check as *const () as usize].map(Module::at);
    let outermost = trace::walk(Caller::here()).find(|it| !ours.contains(&Module::at(it.pc)))?;
    (outermost.sp.abs_diff(os::first_frame()) <= ENTRY_FRAME).then_some(outermost.sp)
}

impl Unreached {
    pub fn traces(&self) -> impl Iterator<Item = TraceId> {
        self.0.nodes.iter().map(|node| node.trace)
    }

    /// The leaks by allocation stack, direct and large ones first. What an excused block leads to
    /// is excused too.
    pub fn group(self, is_excused: impl Fn(TraceId) -> bool) -> Vec<(TraceId, Leak)> {
        let mut graph = self.0;
        let whole = &mut |block: Range<usize>, visit: &mut dyn FnMut(Range<usize>)| visit(block);
        for index in 0..graph.nodes.len() {
            let Node { start, trace, .. } = graph.nodes[index];
            if is_excused(trace) {
                graph.reach(start, Fate::Reachable);
            }
        }
        graph.flood(Fate::Reachable, whole);
        graph.classify(whole);
        graph.nodes.sort_unstable_by_key(|it| (it.fate, it.trace.0));
        let groups = (graph.nodes).chunk_by(|a, b| (a.fate, a.trace) == (b.fate, b.trace));
        let mut groups = Vec::from_iter(groups.map(|group| {
            let leak = Leak {
                direct: group[0].fate == Fate::Direct,
                bytes: group.iter().map(|node| node.size as u64).sum(),
                blocks: group.len() as u64,
            };
            (group[0].trace, leak)
        }));
        groups.sort_unstable_by_key(|(trace, leak)| (!leak.direct, !leak.bytes, trace.0));
        groups
    }
}
