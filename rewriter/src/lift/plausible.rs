//! Decides whether an address that the program merely mentions is a function's start.
//!
//! A wrong yes would put a jump into data, so every path from the address must look like
//! compiled code that keeps the calling convention. One byte of data can pass for a return or a
//! trap, so some path must also leave in the ordinary way, and do something that a copy would check.

use std::collections::HashSet;

use weavec_arch::{Address, Architecture, Decode, Flow, Operation, RegisterSet, Role};

use super::body::stays_in_reach;
use crate::program::Program;

/// No table of data passes for this many instructions.
const CONVINCING: usize = 200;

#[derive(Clone, Copy)]
struct Path {
    address: Address,
    defined: RegisterSet,
    /// How far the stack pointer has moved, while that is known.
    stack: Option<i64>,
}

pub fn is_function<A: Architecture>(
    program: &Program,
    start: Address,
    decoder: &mut impl Decode,
) -> bool {
    let sp = A::CONVENTION.stack_pointer;
    let mut seen = HashSet::new();
    let (mut leaves, mut matters) = (false, false);
    let mut paths = vec![Path {
        address: start,
        defined: A::CONVENTION.arguments,
        stack: Some(0),
    }];
    while let Some(Path {
        address,
        defined,
        stack,
    }) = paths.pop()
    {
        if seen.len() == CONVINCING {
            return true;
        }
        // A jump may leave for an import's stub.
        let is_outside = !program.code.contains(address) && program.extent.contains(&address);
        if is_outside || !seen.insert(address) {
            // A loop that never ends is as ordinary as a return.
            leaves = true;
            continue;
        }
        let Some(instruction) = decoder.decode(address) else {
            return false;
        };
        let needed = instruction
            .access
            .map_or(RegisterSet::EMPTY, |access| access.operand.registers())
            | instruction.reads & RegisterSet::FLAGS;
        let is_wild = instruction
            .flow
            .target()
            .is_some_and(|to| !program.extent.contains(&to));
        if instruction.role == Role::Unusual
            || !defined.includes(needed)
            || is_wild
            || !stays_in_reach(program, &instruction)
            || instruction.flow == Flow::Return && stack.is_some_and(|moved| moved != 0)
        {
            return false;
        }
        let calls = instruction.flow.is_call();
        let jumps = matches!(instruction.flow, Flow::Jump(_) | Flow::IndirectJump);
        leaves |= calls || matches!(instruction.flow, Flow::Return | Flow::IndirectJump);
        matters |= calls || jumps || instruction.access.is_some();
        if calls {
            // It may not return, so what follows proves nothing.
            continue;
        }
        let stack = match instruction.operation {
            Operation::Push(_) => stack.map(|moved| moved - 8),
            Operation::Pop(to) if to != Some(sp) => stack.map(|moved| moved + 8),
            Operation::Writeback { base, by } if base == sp => {
                stack.map(|moved| moved + i64::from(by))
            }
            Operation::Compute { to, value } if to == sp && value.registers() == sp.into() => {
                stack.map(|moved| moved + i64::from(value.displacement))
            }
            _ => stack.filter(|_| !instruction.changes.contains(sp)),
        };
        let next = instruction.flow.continues().then(|| instruction.end());
        let defined = defined | instruction.changes;
        let successors = instruction.flow.target().into_iter().chain(next);
        paths.extend(successors.map(|address| Path {
            address,
            defined,
            stack,
        }));
    }
    leaves && matters
}
