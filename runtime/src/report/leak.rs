//! Reports of leaks.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::ToString;
use alloc::vec::Vec;
use core::ffi::CStr;

use weavec_reports::{Report, text};

use super::error::Kind;
use super::session::Session;
use super::symbols::Symbols;
use super::{control, suppressions};
use crate::leaks::Unreached;
use crate::module::Module;
use crate::os;
use crate::trace::TraceId;

/// Reports the leaks that neither the user's rules nor the program's suppress, and says whether
/// there were any.
pub fn leaks(unreached: Unreached, program_rules: Option<&CStr>) -> bool {
    let (mut unreached, mut found) = (Some(unreached), false);
    Session::begin()
        .run(&mut || found = (unreached.take()).is_some_and(|it| print(it, program_rules)));
    found
}

fn print(unreached: Unreached, program_rules: Option<&CStr>) -> bool {
    let ids = BTreeSet::from_iter(unreached.traces().map(|trace| trace.0));
    let stacks = BTreeMap::from_iter(ids.iter().map(|&id| (id, TraceId(id).frames())));
    let symbols = Symbols::resolve(stacks.values().flatten().copied());
    let program_rules = program_rules.unwrap_or_default().to_string_lossy();
    let program_rules = suppressions::usable("__lsan_default_suppressions", &program_rules);
    let rules = control::get().suppressions.iter().chain(&program_rules);
    // Blocks come from a few wrappers such as `xmalloc`, so a rule may name any of the callers.
    let is_named =
        |pc: &usize| (rules.clone()).any(|it| it.matches(Kind::MemoryLeak, symbols.frame(*pc)));
    let is_excused = |id: &u32| TraceId(*id).is_exempt() || stacks[id].iter().any(is_named);
    let excused = BTreeSet::from_iter(ids.into_iter().filter(is_excused));

    let groups = unreached.group(|trace| excused.contains(&trace.0));
    let allocators = [os::libc_address(), leaks as *const () as usize].map(Module::at);
    for &(trace, leak) in &groups {
        let (stack, kind) = (&stacks[&trace.0], Kind::MemoryLeak);
        let site = (stack.iter()).position(|pc| !allocators.contains(&Module::at(*pc)));
        let mut report = Report {
            heading: Vec::from([kind.name().into(), leak.to_string()]),
            leak: Some(leak),
            suppression: site.and_then(|it| suppressions::line_for(kind, symbols.frame(stack[it]))),
            ..Report::new(kind.name(), os::pid())
        };
        symbols.set_stack(&mut report, stack, site.unwrap_or(0));
        control::write(text::heading(&report));
        control::finish(report);
        control::write("\n");
    }
    if !groups.is_empty() {
        let bytes: u64 = groups.iter().map(|(_, leak)| leak.bytes).sum();
        let blocks: u64 = groups.iter().map(|(_, leak)| leak.blocks).sum();
        let pid = os::pid();
        control::write(format_args!(
            "=={pid}==WeaveC: {bytes} byte(s) leaked in {blocks} allocation(s)\n"
        ));
    }
    !groups.is_empty()
}
