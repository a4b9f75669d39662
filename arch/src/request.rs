//! What the rewriter asks an architecture to emit.

use std::ops::Range;

use weavec_loader::abi::{Entry, Verb};
use weavec_loader::address_map::RunKind;

use crate::buffer::{Label, Target};
use crate::{Address, Condition, Operand, Register};

/// An access as the runtime is asked about it. Accesses of one shape share a thunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub operand: Operand,
    pub size: u8,
    pub verb: Verb,
}

impl Shape {
    pub fn entry(&self) -> Entry {
        Entry::Access {
            verb: self.verb,
            size: self.size,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Check {
    /// The instruction that makes the access, which may lie a little before or after the check.
    pub origin: Address,
    pub shape: Shape,
    /// Set for a load that counts only if it is selected.
    pub only_if: Option<Condition>,
    pub filter: Filter,
    /// It was proven needless, and is there only to test the proof.
    pub is_proven: bool,
}

impl Check {
    pub(crate) fn run_kind(&self) -> RunKind {
        match self.is_proven {
            true => RunKind::ProvenProbe,
            false => RunKind::Probe,
        }
    }
}

/// Where a check looks for the poison byte before it asks the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Nowhere: it always asks.
    None,
    Memory,
    /// In the value that the instruction loads, where that is cheaper, and otherwise in memory.
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    /// 64-bit addresses.
    Absolute,
    /// Signed 32-bit distances from the table's start.
    Relative,
}

impl TableFormat {
    pub fn entry_size(self) -> u64 {
        match self {
            Self::Absolute => 8,
            Self::Relative => 4,
        }
    }
}

/// A load from `base + displacement + index * entry size` whose only use is to be jumped to.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    /// From here to the jump the instructions are consecutive. It may be the jump itself.
    pub load: Address,
    pub format: TableFormat,
    pub base: Option<Register>,
    pub displacement: i32,
    pub index: Register,
    /// The base's value, if the trace sets it.
    pub known_base: Option<Address>,
    /// How many values the index can take, if the trace limits it.
    pub known_count: Option<u32>,
    /// Left holding the target.
    pub target_register: Option<Register>,
    /// Left holding the table's entry, where that is not the target.
    pub entry_register: Option<Register>,
}

/// What is only guessed of a dispatch, and so tested each time it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DispatchGuard {
    pub base: Option<Address>,
    pub count: Option<u32>,
}

/// How a dispatch is to read a copy of its table.
#[derive(Clone, Copy, Debug)]
pub struct TableLoad {
    pub dispatch: Dispatch,
    pub original: Address,
    pub copy: Target,
    pub guard: DispatchGuard,
    /// Where to go if the guard fails.
    pub otherwise: Label,
}

/// Code that an image needs once.
#[derive(Clone, Debug)]
pub enum Routine {
    /// Serves [`crate::Assembler::translate_jump`], for targets within `code`.
    Translator {
        keeps_flags: bool,
        code: Range<Address>,
    },
    /// Tells the runtime of a library, and then runs the library's own initialiser.
    Load { initialiser: Option<Address> },
    /// Runs a library's own finaliser, and then tells the runtime.
    Unload { finaliser: Option<Address> },
}

/// The table that a [`Routine::Translator`] reads.
///
/// It starts with a `u32` for each page of original code: the offset of that page's leaf from the
/// table's start, or 0. A leaf is an `i32`, the distance from the leaf to a base in guarded code,
/// and a `u16` for each byte of the page: 0 for no copy, or else `distance from the base << 1`,
/// plus 1 if the flags and [`translation::SCRATCH`] are dead there.
pub mod translation {
    use crate::Register;

    pub const PAGE_SIZE: usize = 256;
    pub const SCRATCH: Register = Register(0);
}

/// One change to a frame that has redzones. None alters the flags that are live.
#[derive(Clone, Debug)]
pub enum FrameStep {
    Add {
        register: Register,
        amount: i32,
    },
    /// Fills each place, of the given length, with poison or with zeros.
    Fill {
        places: Vec<(Operand, u32)>,
        poison: bool,
    },
    /// Stores `register - less`.
    Store {
        at: Operand,
        register: Register,
        less: i32,
    },
    /// Calls [`Entry::Allocate`] or [`Entry::Release`] with `first - less`, where `first` is an
    /// address or, if `indirect`, the word there.
    Call {
        entry: Entry,
        first: Operand,
        indirect: bool,
        less: i32,
        allocations: Operand,
    },
}

/// An `alloca` or a variable-length array. Indices are into the trace that it was found in.
#[derive(Clone, Copy, Debug)]
pub struct StackAllocation {
    /// Takes `size` from `pointer`, which is the stack pointer or goes on to become it.
    pub subtraction: usize,
    pub pointer: Register,
    pub size: Register,
    /// The size is next negated, to reach the data from where the stack pointer was.
    pub is_negated: bool,
    /// Before this instruction the register holds the size asked for, plus the amount.
    pub request: Option<(usize, Register, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VaListField {
    StackArguments,
    SavedRegisters,
}
