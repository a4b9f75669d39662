//! A report's text, in AddressSanitizer's layout. Users' scripts parse it.

#[cfg(feature = "std")]
mod parse;
#[cfg(feature = "std")]
mod rename;
#[cfg(all(test, feature = "std"))]
mod tests;

use alloc::collections::BTreeSet;
use alloc::string::String;
use core::fmt::{self, Display, Formatter};

use crate::{Frame, Printable, Report};
#[cfg(feature = "std")]
pub use parse::parse;
#[cfg(feature = "std")]
pub(crate) use {parse::parse_with_lines, rename::rename};

const SUPPRESS: &str = "To suppress this, add to the WEAVEC_RT_SUPPRESSIONS file:";
const BUILD_IDS: &str = "Build ids, for weavec-symbolize:";

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", heading(self), body(self))
    }
}

/// The part that needs no symbols.
pub fn heading(report: &Report) -> impl Display {
    fmt::from_fn(|out| {
        write!(out, "=={}==ERROR: WeaveC: ", report.pid)?;
        write_lines(out, &report.heading)
    })
}

pub fn body(report: &Report) -> impl Display {
    fmt::from_fn(|out| {
        write!(out, "{}{}", stack(&report.stack), whereabouts(report))?;
        write_build_ids(out, report)?;
        if let Some(line) = &report.suppression {
            writeln!(out, "{SUPPRESS}\n    {}\n", Printable(line))?;
        }
        writeln!(out, "SUMMARY: WeaveC: {}", report.summary())
    })
}

/// Where the address lies, and what was done to its block.
pub fn whereabouts(report: &Report) -> impl Display {
    fmt::from_fn(|out| {
        write_lines(out, &report.position)?;
        if report.history.is_empty() && !report.position.is_empty() {
            writeln!(out)?;
        }
        report.history.iter().try_for_each(|event| {
            let (action, thread) = (Printable(&event.action), event.thread);
            writeln!(out, "{action} by thread T{thread} here:")?;
            write!(out, "{}", stack(&event.stack))
        })
    })
}

pub fn stack(frames: &[Frame]) -> impl Display {
    fmt::from_fn(move |out| {
        for (number, frame) in frames.iter().enumerate() {
            writeln!(out, "    #{number} {}", frame_line(frame))?;
        }
        if frames.is_empty() {
            writeln!(out, "    <empty stack>")?;
        }
        writeln!(out)
    })
}

fn frame_line(frame: &Frame) -> impl Display {
    fmt::from_fn(|out| {
        write!(out, "{}{}", frame.address, frame.in_function())?;
        (frame.source.iter()).try_for_each(|source| write!(out, " {source}"))?;
        write!(out, " {}", frame.in_module())
    })
}

fn write_lines(out: &mut Formatter<'_>, lines: &[String]) -> fmt::Result {
    (lines.iter()).try_for_each(|line| writeln!(out, "{}", Printable(line)))
}

/// Only of the modules with nameless frames, which someone will want to look up.
fn write_build_ids(out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let nameless = report.stacks().flatten().filter(|it| it.function.is_none());
    let modules = nameless.filter_map(|it| it.build_id.as_ref().zip(it.module.as_ref()));
    let modules = BTreeSet::from_iter(modules);
    if modules.is_empty() {
        return Ok(());
    }
    writeln!(out, "{BUILD_IDS}")?;
    for (id, path) in modules {
        writeln!(out, "    {} {}", Printable(id), Printable(path))?;
    }
    writeln!(out)
}
