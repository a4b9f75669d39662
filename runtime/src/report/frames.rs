//! Where on a stack a bad byte lies, for a report.

use alloc::string::String;
use core::fmt::{self, Formatter};

use super::render::{Printable, write_distance, write_function, write_module};
use super::symbols::Symbols;
use crate::stack::{Object, Position};

pub fn write_position(
    out: &mut Formatter<'_>,
    address: usize,
    position: &Position,
    symbols: &Symbols,
) -> fmt::Result {
    let mut owner = None;
    match &position.object {
        Some(Object::Variable {
            bytes,
            name,
            function,
        }) => {
            let name = String::from_utf8_lossy(name);
            write_distance(
                out,
                address,
                bytes,
                format_args!("variable '{}'", Printable(&name)),
            )?;
            owner = Some(String::from_utf8_lossy(function)).filter(|name| !name.is_empty());
        }
        Some(Object::Allocation(bytes)) => {
            write_distance(out, address, bytes, "alloca or variable-length array")?;
        }
        Some(Object::Locals(bytes)) => write_distance(out, address, bytes, "region of locals")?,
        None => writeln!(out, "{address:#014x} is located in a redzone")?,
    }
    if let Some(owner) = owner {
        writeln!(out, "declared in {}", Printable(&owner))?;
    }
    let frame = symbols.frame(position.pc);
    write!(out, "in the frame at {:#x}", frame.address)?;
    (frame.places.last()).map_or(Ok(()), |place| write_function(out, place))?;
    write_module(out, frame)?;
    writeln!(out, "\n")
}
