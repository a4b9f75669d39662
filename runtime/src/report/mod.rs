//! Error reports, and what happens after them.
//!
//! Each function here returns only if the error is suppressed or the mode says to go on.

mod control;
mod damage;
mod error;
pub mod hooks;
mod leak;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod outcome;
mod record;
mod session;
mod sites;
mod suppressions;
mod symbols;
pub mod system;

use alloc::vec::Vec;
use core::ops::Range;

use crate::check::Access;
use crate::module::Module;
use crate::trace::{self, Caller};
use crate::{globals, images, process, shadow, stack};
pub use control::init;
pub use damage::{MAX_REPAIR, damaged, expect_damage, restore_poison};
pub use error::Kind;
use error::{Action, Error, Operation};
pub use leak::leaks;
pub use outcome::{failure, stop_for_leaks};
use session::Session;
use sites::Site;
pub use sites::Verdict;
use symbols::Symbols;
pub use weavec_reports::Printable;

/// Guarded code at `caller` is about to make `access`, of which `bad` is the first bad byte.
pub fn bad_access(access: Access, bad: usize, caller: &Caller) -> Verdict {
    let is_proven = images::at(caller.pc).is_some_and(|image| image.is_proven(caller.pc - 1));
    // A proof rests on earlier checks having passed.
    if is_proven && sites::any() {
        return Verdict::Suppressed;
    }
    if let Some(mirror) = globals::Mirror::of(caller.pc - 1) {
        return bad_mirrored_access(&mirror, access, bad, caller);
    }
    let kind = match is_proven {
        true => Kind::Proven,
        false => Kind::of_touching(bad),
    };
    let site = Site::at(caller.pc, kind);
    (site.recall())
        .unwrap_or_else(|| raise(&Error::new(kind, Action::Access(access), bad), caller, site))
}

fn bad_mirrored_access(
    mirror: &globals::Mirror,
    checked: Access,
    bad: usize,
    caller: &Caller,
) -> Verdict {
    let (kind, bad) = (Kind::GlobalBufferOverflow, mirror.real(bad));
    let Some(global) = mirror.overrun_by(bad) else {
        return Verdict::Suppressed;
    };
    let site = Site::at(caller.pc, kind);
    site.recall().unwrap_or_else(|| {
        let address = mirror.real(checked.address);
        let mut error = Error::new(kind, Action::Access(Access { address, ..checked }), bad);
        error.global = Some(global);
        raise(&error, caller, site)
    })
}

/// The library call at `caller` makes `access`, of which `bad` is the first bad byte.
pub fn bad_range(access: Access, bad: usize, caller: &Caller) -> Verdict {
    raise_in_call(Kind::of_touching(bad), Action::Access(access), bad, caller)
}

/// The fortified call at `caller` writes addressable memory beyond `object`.
pub fn intra_object(access: Access, object: Range<usize>, caller: &Caller) {
    let action = Action::PastObject(access, object.len());
    raise_in_call(Kind::IntraObjectOverflow, action, object.end, caller);
}

pub fn overlap(kind: Kind, to: Range<usize>, from: Range<usize>, caller: &Caller) {
    let action = Action::Overlap([(to.start, to.end), (from.start, from.end)]);
    raise_in_call(kind, action, to.start.max(from.start), caller);
}

pub fn double_free(address: usize, caller: &Caller) {
    raise_in_call(Kind::DoubleFree, Action::Release, address, caller);
}

pub fn invalid_free(address: usize, caller: &Caller) {
    raise_in_call(Kind::InvalidFree, Action::Release, address, caller);
}

pub fn mismatch(address: usize, allocated_by: &str, released_by: &str, caller: &Caller) {
    let action = Action::Mismatch {
        allocated_by,
        released_by,
    };
    raise_in_call(Kind::AllocDeallocMismatch, action, address, caller);
}

/// The heap found, during `caller`, that the byte at `address` no longer holds poison.
pub fn damaged_poison(address: usize, caller: &Caller) {
    // Nothing tells a write by excluded code from any other that was not checked.
    if !damage::is_expected(address) && !images::any_excluded_writer() {
        raise_in_call(
            Kind::of_touching(address),
            Action::EarlierWrite,
            address,
            caller,
        );
    }
}

/// A crash that the program does not handle.
pub fn fault(info: &libc::siginfo_t, context: &libc::ucontext_t) -> ! {
    let fault = machine::describe_fault(info, context);
    // SAFETY: the kernel gives every fault an address field.
    let address = crate::os::untagged(unsafe { info.si_addr() } as usize);
    let address = fault.operation.map_or(0, |_| address);
    let mut error = Error::new(Kind::of_touching(address), Action::Fault(fault), address);
    // Large blocks are made inaccessible instead of being poisoned.
    if error.block.is_none() || shadow::first_bad(address, 1).is_none() {
        error.kind = Kind::MemoryFault;
    }
    let caller = Caller::interrupted(context);
    if fault.signal == libc::SIGSEGV
        && matches!(fault.operation, Some(Operation::Read | Operation::Write))
        && stack::is_exhausted(address, caller.sp)
    {
        (error.kind, error.block) = (Kind::StackOverflow, None);
    }
    let session = Session::begin();
    session.run(&mut || {
        // After a jump to nowhere, only the return address says where it came from.
        let stack = match fault.operation {
            Some(Operation::Execute) => {
                let outer = machine::caller_at_entry(caller).into_iter();
                Vec::from_iter([caller.pc].into_iter().chain(outer.flat_map(unwind)))
            }
            _ => unwind(caller),
        };
        record::print(&error, &caller, &stack, None);
    });
    outcome::stop()
}

/// The function that called `caller` found its stack protector's canary overwritten.
pub fn smashed_stack(caller: &Caller) -> ! {
    process::start();
    let error = Error::new(Kind::StackSmashing, Action::Smash, caller.sp);
    let session = Session::begin();
    session.run(&mut || record::print(&error, caller, &unwind(*caller), None));
    outcome::stop()
}

/// At the program's request.
pub fn print_stack(caller: &Caller) {
    Session::begin().run(&mut || record::print_stack(&unwind(*caller)));
}

/// Says, at the program's request, what lies at an address.
pub fn print_address(address: usize) {
    Session::begin().run(&mut || record::print_address(address));
}

/// For an error found in a function of the runtime that the program called.
fn raise_in_call(kind: Kind, action: Action<'_>, address: usize, caller: &Caller) -> Verdict {
    let site = Site::called(trace::capture(caller), kind);
    (site.recall()).unwrap_or_else(|| raise(&Error::new(kind, action, address), caller, site))
}

/// `alias` is a cheap name for the error's site, under which a repeat can be recalled at once.
fn raise(error: &Error<'_>, caller: &Caller, alias: Site) -> Verdict {
    system::keeping_errno(|| {
        // An error in another library's constructor must follow the options too.
        process::start();
        let session = Session::begin();
        let mut verdict = Verdict::Suppressed;
        session.run(&mut || verdict = judge(error, caller));
        if verdict != Verdict::Suppressed && !control::get().keep_going {
            outcome::stop();
        }
        alias.remember(verdict);
        verdict
    })
}

/// Prints the error unless its site is suppressed or was reported before.
fn judge(error: &Error<'_>, caller: &Caller) -> Verdict {
    let stack = unwind(*caller);
    let runtime = Module::at(judge as *const () as usize);
    let outside = stack.iter().copied().find(|pc| Module::at(*pc) != runtime);
    let pc = outside.unwrap_or(caller.pc);
    let original = images::original(pc - 1);
    let site = Site::original(original, error.kind);
    if let Some(verdict) = site.recall() {
        return verdict;
    }
    let rules = &control::get().suppressions;
    let suppressed = !rules.is_empty() && {
        let symbols = Symbols::resolve([pc]);
        (rules.iter()).any(|rule| rule.matches(error.kind, symbols.frame(pc)))
    };
    let is_scan = error.kind == Kind::GlobalBufferOverflow && globals::is_scanner(original);
    let verdict = if suppressed || is_scan || images::is_excluded(original) {
        Verdict::Suppressed
    } else {
        outcome::fail_at_exit();
        record::print(error, caller, &stack, Some(pc));
        Verdict::Reported { repeats: 0 }
    };
    site.remember(verdict);
    verdict
}

fn unwind(innermost: Caller) -> Vec<usize> {
    trace::walk(innermost).map(|frame| frame.pc).collect()
}
