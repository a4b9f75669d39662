//! A report's text, in AddressSanitizer's layout. Users' scripts parse it.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter, Write};
use core::ops::Range;

use super::error::{Action, Error, Fault, Kind, Operation};
use super::symbols::{Frame, Name, Place, Symbols};
use super::{control, frames, suppressions};
use crate::heap::{Block, Event};
use crate::trace::Caller;
use crate::{globals, images, os, stack, thread};

/// `site` is the return address in `stack` that a suppression would name, if one can.
pub fn print(error: &Error<'_>, caller: &Caller, stack: &[usize], site: Option<usize>) {
    // The heading goes out first, in case the process is killed while reading large debug files.
    super::hooks::remember(error, caller);
    control::write(Heading { error, caller }.to_string().as_bytes());
    let history = error.block.as_ref().map(history).unwrap_or_default();
    let past = history.iter().flat_map(|(_, _, stack)| stack);
    let position = match (error.kind, error.action) {
        (Kind::StackBufferOverflow, Action::Access(access)) => {
            stack::describe(access.address, error.address, *caller)
        }
        _ => None,
    };
    let owner = position.as_ref().map(|position| position.pc);
    let body = Body {
        position,
        error,
        stack,
        site,
        symbols: Symbols::resolve(past.chain(stack).copied().chain(owner)),
        history,
    };
    control::write(body.to_string().as_bytes());
}

pub fn print_stack(stack: &[usize]) {
    let symbols = Symbols::resolve(stack.iter().copied());
    let text = fmt::from_fn(|out| write_stack(out, stack, &symbols));
    control::write(text.to_string().as_bytes());
}

/// Says where an address lies in the heap.
pub fn print_address(address: usize) {
    let block = crate::heap::describe(address);
    let position = fmt::from_fn(|out| match &block {
        Some(block) => write_position(out, address, block),
        None => writeln!(out, "{address:#014x} is in no heap block"),
    });
    control::write(position.to_string().as_bytes());
    for (verb, thread, stack) in block.as_ref().map(history).unwrap_or_default() {
        control::write(alloc::format!("{verb} by thread T{thread} here:\n").as_bytes());
        print_stack(&stack);
    }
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

struct Heading<'a> {
    error: &'a Error<'a>,
    caller: &'a Caller,
}

impl Display for Heading<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Error { kind, address, .. } = *self.error;
        let Caller { pc, sp, fp, .. } = *self.caller;
        let pc = images::original(pc.wrapping_sub(1));
        let thread = thread::number();
        write!(out, "=={}==ERROR: WeaveC: {}", os::pid(), kind.name())?;
        writeln!(
            out,
            " on address {address:#014x} at pc {pc:#014x} bp {fp:#014x} sp {sp:#014x}"
        )?;
        match self.error.action {
            Action::Access(access) => {
                let verb = if access.store { "WRITE" } else { "READ" };
                write!(
                    out,
                    "{verb} of size {} at {:#014x}",
                    access.size, access.address
                )
            }
            Action::PastObject(access, object_size) => write!(
                out,
                "WRITE of size {} at {:#014x}, past the end of a {object_size}-byte object,",
                access.size, access.address
            ),
            Action::Overlap([(a, a_end), (b, b_end)]) => write!(
                out,
                "memory ranges [{a:#014x},{a_end:#014x}) and [{b:#014x},{b_end:#014x}) overlap in"
            ),
            Action::Release => write!(out, "RELEASE of {address:#014x}"),
            Action::Mismatch {
                allocated_by,
                released_by,
            } => write!(
                out,
                "RELEASE ({allocated_by} vs {released_by}) of {address:#014x}"
            ),
            Action::EarlierWrite => write!(
                out,
                "WRITE of unknown size at {address:#014x} by unchecked code, found later in"
            ),
            Action::Smash => write!(out, "WRITE over a stack protector's canary, found later in"),
            Action::Fault(fault) => match fault.operation {
                Some(Operation::Read) => write!(out, "READ of unknown size at {address:#014x}"),
                Some(Operation::Write) => write!(out, "WRITE of unknown size at {address:#014x}"),
                Some(Operation::Execute) => write!(out, "JUMP to {address:#014x}"),
                None => write!(out, "ACCESS to an unknown address"),
            },
        }?;
        writeln!(out, " thread T{thread}")?;
        match self.error.action {
            Action::Fault(fault) if self.error.block.is_none() => hint(out, fault, address),
            _ => Ok(()),
        }
    }
}

fn hint(out: &mut Formatter<'_>, fault: Fault, address: usize) -> fmt::Result {
    let hint = match fault.operation {
        _ if fault.signal == libc::SIGBUS => "the signal was SIGBUS, as from a truncated file",
        None if fault.poisoned_register => "a register holds bytes of a freed block or a redzone",
        None => return Ok(()),
        Some(_) if address < os::PAGE => "the address points to the zero page",
        Some(Operation::Execute) => "the address holds no code",
        Some(_) => return Ok(()),
    };
    writeln!(out, "Hint: {hint}.")
}

struct Body<'a> {
    error: &'a Error<'a>,
    stack: &'a [usize],
    site: Option<usize>,
    history: History,
    position: Option<stack::Position>,
    symbols: Symbols,
}

impl Display for Body<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Error { kind, address, .. } = *self.error;
        write_stack(out, self.stack, &self.symbols)?;
        if let Some(position) = &self.position {
            frames::write_position(out, address, position, &self.symbols)?;
        }
        if let Some(global) = &self.error.global {
            write_global(out, address, global)?;
        }
        match (&self.error.block, self.error.action) {
            _ if self.position.is_some() || self.error.global.is_some() => {}
            (Some(block), _) => write_position(out, address, block)?,
            (
                None,
                Action::Fault(_) | Action::Smash | Action::PastObject(..) | Action::Overlap(_),
            ) => {}
            (None, _) => writeln!(out, "{address:#014x} is in no heap block\n")?,
        }
        for (verb, thread, stack) in &self.history {
            writeln!(out, "{verb} by thread T{thread} here:")?;
            write_stack(out, stack, &self.symbols)?;
        }

        let culprit = usize::from(kind == Kind::StackSmashing).min(self.stack.len() - 1);
        let site = self.symbols.frame(self.site.unwrap_or(self.stack[culprit]));
        if let Some(line) = self.site.and_then(|_| suppressions::line_for(kind, site)) {
            writeln!(
                out,
                "To suppress this, add to the WEAVEC_RT_SUPPRESSIONS file:"
            )?;
            writeln!(out, "    {line}\n")?;
        }
        write!(out, "SUMMARY: WeaveC: {}", kind.name())?;
        let place = &site.places[0];
        match &place.source {
            Some(source) => write!(out, " {}", Printable(source))?,
            None => write_module(out, site)?,
        }
        write_function(out, place)?;
        writeln!(out)
    }
}

fn write_stack(out: &mut Formatter<'_>, stack: &[usize], symbols: &Symbols) -> fmt::Result {
    let frames = stack.iter().map(|pc| symbols.frame(*pc));
    let places = frames.flat_map(|frame| frame.places.iter().map(move |place| (frame, place)));
    for (number, (frame, place)) in places.enumerate() {
        write!(out, "    #{number} {:#x}", frame.address)?;
        write_function(out, place)?;
        if let Some(source) = &place.source {
            write!(out, " {}", Printable(source))?;
        }
        write_module(out, frame)?;
        writeln!(out)?;
    }
    if stack.is_empty() {
        writeln!(out, "    <empty stack>")?;
    }
    writeln!(out)
}

pub fn write_function(out: &mut Formatter<'_>, place: &Place) -> fmt::Result {
    (place.function.iter()).try_for_each(|name| write!(out, " in {}", Printable(&name.full)))
}

pub fn write_module(out: &mut Formatter<'_>, frame: &Frame) -> fmt::Result {
    match &frame.module {
        Some((path, offset)) => write!(out, " ({}+{offset:#x})", Printable(path)),
        None => write!(out, " (<unknown module>)"),
    }
}

fn write_position(out: &mut Formatter<'_>, address: usize, block: &Block) -> fmt::Result {
    let Block { start, size, .. } = *block;
    write_distance(out, address, &(start..start + size), "region")
}

fn write_global(
    out: &mut Formatter<'_>,
    address: usize,
    global: &globals::Variable,
) -> fmt::Result {
    let name = Name::new(global.name).full;
    let what = format_args!("global variable '{}'", Printable(&name));
    write_distance(out, address, &global.extent, what)?;
    writeln!(out)
}

pub fn write_distance(
    out: &mut Formatter<'_>,
    address: usize,
    object: &Range<usize>,
    what: impl Display,
) -> fmt::Result {
    let (Range { start, end }, size) = (object.clone(), object.len());
    let (distance, relation) = match address {
        _ if address < start => (start - address, "before"),
        _ if address < end => (address - start, "inside of"),
        _ => (address - end, "after"),
    };
    write!(
        out,
        "{address:#014x} is located {distance} bytes {relation} "
    )?;
    writeln!(out, "{size}-byte {what} [{start:#014x},{end:#014x})")
}

/// Text from a file or a user, with its control characters escaped.
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for character in self.0.chars() {
            match character.is_control() {
                true => write!(text, "{}", character.escape_default())?,
                false => text.push(character),
            }
        }
        out.write_str(&text)
    }
}
