//! Finds the parts in whose frames other code works, so that those must stay as they are.
//!
//! Compilers outline repeated instructions into functions that still name their caller's locals.

use rayon::prelude::*;
use weavec_arch::{Address, Architecture, Instruction, Operation};

use super::{Lifted, Part};

/// Outlining is repeated only a few times.
const DEEPEST: usize = 8;

/// How one part treats the frame that it is called from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Borrowing {
    #[default]
    Never,
    /// It has no frame pointer, so what it calls may reach through it.
    Transparent,
    Borrows,
}

impl Borrowing {
    pub fn of<A: Architecture>(code: &[Instruction]) -> Self {
        // Only where a call pushes nothing can compilers outline such code.
        if A::CONVENTION.entry_stack_depth != 0 || has_frame_pointer::<A>(code) {
            Self::Never
        } else if names_callers_frame::<A>(code) {
            Self::Borrows
        } else {
            Self::Transparent
        }
    }
}

pub fn find(lifted: &Lifted) -> Vec<bool> {
    let uses = |part: &Part, borrows: &[bool]| {
        let is_function = |&to: &Address| {
            let other = lifted.part_at(to).map(|other| &lifted.parts[other]);
            other.is_some_and(|other| lifted.callable_entries(other).binary_search(&to).is_ok())
        };
        // So may a subroutine within some assembly.
        let is_subroutine = |to: &Address| lifted.part_at(*to).is_some() && !is_function(to);
        let survey = &part.survey;
        let tail_calls = survey.foreign_jumps.iter().filter(|to| is_function(to));
        let callees = survey.calls.iter().chain(tail_calls);
        survey.calls.iter().any(is_subroutine)
            || callees
                .filter_map(|&to| lifted.part_at(to))
                .any(|callee| borrows[callee])
    };
    let kinds = || {
        lifted
            .parts
            .iter()
            .map(|part| (part, part.survey.borrowing))
    };
    let mut borrows = Vec::from_iter(kinds().map(|(_, kind)| kind == Borrowing::Borrows));
    for _ in 0..DEEPEST {
        let more = Vec::from_iter(kinds().map(|(part, kind)| match kind {
            Borrowing::Transparent => uses(part, &borrows),
            _ => kind == Borrowing::Borrows,
        }));
        if more == borrows {
            break;
        }
        borrows = more;
    }
    lifted
        .parts
        .par_iter()
        .map(|part| uses(part, &borrows))
        .collect()
}

pub fn has_frame_pointer<A: Architecture>(code: &[Instruction]) -> bool {
    code.iter().any(|it| {
        matches!(it.operation, Operation::Compute { to, value }
            if to == A::CONVENTION.frame_pointer && value.base == Some(A::CONVENTION.stack_pointer))
    })
}

/// Whether a function without a frame pointer uses the stack above its own, or another's frame
/// pointer.
fn names_callers_frame<A: Architecture>(code: &[Instruction]) -> bool {
    let (sp, fp) = (A::CONVENTION.stack_pointer, A::CONVENTION.frame_pointer);
    let mut depth = 0;
    code.iter().any(|it| {
        let operand = match it.operation {
            Operation::Writeback { base, by } if base == sp => {
                depth += i64::from(-by).max(0);
                return false;
            }
            Operation::Compute { to, value } if to == sp => {
                depth += (-i64::from(value.displacement)).max(0);
                return false;
            }
            Operation::Compute { value, .. } => Some(value),
            _ => it.access.map(|access| access.operand),
        };
        operand.is_some_and(|it| {
            it.base == Some(fp) || it.base == Some(sp) && i64::from(it.displacement) >= depth
        })
    })
}
