//! Looks ahead for a use of the status flags, across function boundaries.

use weavec_arch::{Address, Flow, Instruction, RegisterSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlagUse {
    Dead,
    /// They reach a return unchanged.
    Returned,
    Undecided,
    Read,
}

/// What becomes of the flags as they are at `start`.
pub fn flag_use_from(
    start: Address,
    mut fetch: impl FnMut(Address) -> Option<Instruction>,
) -> FlagUse {
    const BUDGET: usize = 256;
    let mut result = FlagUse::Dead;
    let mut branches = Vec::new();
    let mut path = Some((start, RegisterSet::FLAGS));
    for _ in 0..BUDGET {
        let Some((address, unchanged)) = path.take().or_else(|| branches.pop()) else {
            return result;
        };
        let Some(instruction) = fetch(address) else {
            continue;
        };
        if instruction.reads.intersects(unchanged) {
            return FlagUse::Read;
        }
        let unchanged = unchanged - instruction.overwrites;
        match instruction.flow {
            _ if unchanged == RegisterSet::EMPTY => {}
            Flow::Next => path = Some((instruction.end(), unchanged)),
            Flow::Jump(target) => path = Some((target, unchanged)),
            Flow::Branch(target) => {
                branches.push((target, unchanged));
                path = Some((instruction.end(), unchanged));
            }
            Flow::Return => result = FlagUse::Returned,
            Flow::Call(_) | Flow::IndirectCall | Flow::IndirectJump | Flow::Trap => {}
        }
    }
    FlagUse::Undecided
}
