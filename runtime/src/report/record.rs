//! Puts an error into the words and fields of a report.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;
use core::ops::Range;

use weavec_reports::{Access, Address, Report, text};

use super::error::{Action, Error, Fault, Kind, Operation};
use super::symbols::{Name, Symbols};
use super::{control, suppressions};
use crate::heap::{Block, Event};
use crate::stack::{Object, Position};
use crate::trace::Caller;
use crate::{images, os, stack, thread};

/// `site` is the return address in `stack` that a suppression would name, if one can.
pub fn print(error: &Error<'_>, caller: &Caller, stack: &[usize], site: Option<usize>) {
    super::hooks::remember(error, caller);
    let mut report = Report {
        thread: Some(thread::number()),
        address: Some(Address(error.address as u64)),
        access: access(error.action),
        heading: heading(error, caller),
        ..Report::new(error.kind.name(), os::pid())
    };
    // The heading goes out first, in case the process is killed while reading large debug files.
    control::write(text::heading(&report));
    let position = match (error.kind, error.action) {
        (Kind::StackBufferOverflow, Action::Access(access)) => {
            stack::describe(access.address, error.address, *caller)
        }
        _ => None,
    };
    let history = error.block.as_ref().map(history).unwrap_or_default();
    let owner = position.as_ref().map(|position| position.pc);
    let symbols = Symbols::resolve(frames_of(&history).chain(stack.to_vec()).chain(owner));
    let culprit = match site {
        Some(site) => stack.iter().position(|pc| *pc == site).unwrap_or(0),
        None => usize::from(error.kind == Kind::StackSmashing).min(stack.len() - 1),
    };
    symbols.set_stack(&mut report, stack, culprit);
    report.position = match position {
        Some(position) => in_frame(error.address, &position, &symbols),
        None => Vec::from_iter(beside_object(error)),
    };
    report.history = events(&history, &symbols);
    report.suppression = site.and_then(|pc| suppressions::line_for(error.kind, symbols.frame(pc)));
    control::finish(report);
}

pub fn print_stack(stack: &[usize]) {
    let symbols = Symbols::resolve(stack.iter().copied());
    control::write(text::stack(&symbols.stack(stack)));
}

/// Says where an address lies in the heap.
pub fn print_address(address: usize) {
    let block = crate::heap::describe(address);
    let history = block.as_ref().map(history).unwrap_or_default();
    control::write(text::whereabouts(&Report {
        position: [in_heap(address, block.as_ref())].into(),
        history: events(&history, &Symbols::resolve(frames_of(&history))),
        ..Report::default()
    }));
}

/// What was done to a block, by which thread and where; the latest first.
type History = Vec<(&'static str, u32, Vec<usize>)>;

fn history(block: &Block) -> History {
    let entry = |verb, event: &Event| (verb, event.thread, event.trace.frames());
    match &block.released {
        None => [entry("allocated", &block.allocated)].into(),
        Some(released) => [
            entry("freed", released),
            entry("previously allocated", &block.allocated),
        ]
        .into(),
    }
}

fn frames_of(history: &History) -> impl Iterator<Item = usize> {
    history.iter().flat_map(|(_, _, stack)| stack).copied()
}

fn events(history: &History, symbols: &Symbols) -> Vec<weavec_reports::Event> {
    let event = |(verb, thread, stack): &(&str, u32, Vec<usize>)| weavec_reports::Event {
        action: verb.to_string(),
        thread: *thread,
        stack: symbols.stack(stack),
    };
    history.iter().map(event).collect()
}

fn access(action: Action<'_>) -> Option<Access> {
    let (write, size) = match action {
        Action::Access(access) | Action::PastObject(access, _) => {
            (access.store, Some(access.size as u64))
        }
        Action::EarlierWrite | Action::Smash => (true, None),
        Action::Fault(fault) => match fault.operation? {
            Operation::Execute => return None,
            operation => (operation == Operation::Write, None),
        },
        Action::Overlap(_) | Action::Release | Action::Mismatch { .. } => return None,
    };
    Some(Access { write, size })
}

fn heading(error: &Error<'_>, caller: &Caller) -> Vec<String> {
    let (kind, address) = (error.kind.name(), error.address);
    let Caller { pc, sp, fp, .. } = *caller;
    let pc = images::original(pc.wrapping_sub(1));
    let hint = match error.action {
        Action::Fault(fault) if error.block.is_none() => hint(fault, address),
        _ => None,
    };
    let lines = [
        format!("{kind} on address {address:#014x} at pc {pc:#014x} bp {fp:#014x} sp {sp:#014x}"),
        format!("{} thread T{}", deed(error), thread::number()),
    ];
    Vec::from_iter((lines.into_iter()).chain(hint.map(|hint| format!("Hint: {hint}."))))
}

fn deed(error: &Error<'_>) -> String {
    let address = error.address;
    match error.action {
        Action::Access(access) => {
            let verb = if access.store { "WRITE" } else { "READ" };
            format!("{verb} of size {} at {:#014x}", access.size, access.address)
        }
        Action::PastObject(access, object_size) => format!(
            "WRITE of size {} at {:#014x}, past the end of a {object_size}-byte object,",
            access.size, access.address
        ),
        Action::Overlap([(a, a_end), (b, b_end)]) => format!(
            "memory ranges [{a:#014x},{a_end:#014x}) and [{b:#014x},{b_end:#014x}) overlap in"
        ),
        Action::Release => format!("RELEASE of {address:#014x}"),
        Action::Mismatch {
            allocated_by,
            released_by,
        } => format!("RELEASE ({allocated_by} vs {released_by}) of {address:#014x}"),
        Action::EarlierWrite => {
            format!("WRITE of unknown size at {address:#014x} by unchecked code, found later in")
        }
        Action::Smash => "WRITE over a stack protector's canary, found later in".into(),
        Action::Fault(fault) => match fault.operation {
            Some(Operation::Read) => format!("READ of unknown size at {address:#014x}"),
            Some(Operation::Write) => format!("WRITE of unknown size at {address:#014x}"),
            Some(Operation::Execute) => format!("JUMP to {address:#014x}"),
            None => "ACCESS to an unknown address".into(),
        },
    }
}

fn hint(fault: Fault, address: usize) -> Option<&'static str> {
    Some(match fault.operation {
        _ if fault.signal == libc::SIGBUS => "the signal was SIGBUS, as from a truncated file",
        None if fault.poisoned_register => "a register holds bytes of a freed block or a redzone",
        Some(_) if address < os::PAGE => "the address points to the zero page",
        Some(Operation::Execute) => "the address holds no code",
        _ => return None,
    })
}

fn beside_object(error: &Error<'_>) -> Option<String> {
    if let Some(global) = &error.global {
        let what = format_args!("global variable '{}'", Name::new(global.name).full);
        return Some(distance(error.address, &global.extent, what));
    }
    let may_be_anywhere = matches!(
        error.action,
        Action::Fault(_) | Action::Smash | Action::PastObject(..) | Action::Overlap(_)
    );
    (error.block.is_some() || !may_be_anywhere)
        .then(|| in_heap(error.address, error.block.as_ref()))
}

fn in_heap(address: usize, block: Option<&Block>) -> String {
    match block {
        Some(&Block { start, size, .. }) => distance(address, &(start..start + size), "region"),
        None => format!("{address:#014x} is in no heap block"),
    }
}

fn in_frame(address: usize, position: &Position, symbols: &Symbols) -> Vec<String> {
    let mut owner = None;
    let object = match &position.object {
        Some(Object::Variable {
            bytes,
            name,
            function,
        }) => {
            let (name, function) = (
                String::from_utf8_lossy(name),
                String::from_utf8_lossy(function),
            );
            owner = (!function.is_empty()).then(|| format!("declared in {function}"));
            distance(address, bytes, format_args!("variable '{name}'"))
        }
        Some(Object::Allocation(bytes)) => {
            distance(address, bytes, "alloca or variable-length array")
        }
        Some(Object::Locals(bytes)) => distance(address, bytes, "region of locals"),
        None => format!("{address:#014x} is located in a redzone"),
    };
    let frame = symbols.stack(&[position.pc]).pop().map(|frame| {
        let (function, module) = (frame.in_function(), frame.in_module());
        format!("in the frame at {}{function} {module}", frame.address)
    });
    [object].into_iter().chain(owner).chain(frame).collect()
}

fn distance(address: usize, object: &Range<usize>, what: impl Display) -> String {
    let (Range { start, end }, size) = (object.clone(), object.len());
    let (distance, relation) = match address {
        _ if address < start => (start - address, "before"),
        _ if address < end => (address - start, "inside of"),
        _ => (address - end, "after"),
    };
    format!(
        "{address:#014x} is located {distance} bytes {relation} \
         {size}-byte {what} [{start:#014x},{end:#014x})"
    )
}
