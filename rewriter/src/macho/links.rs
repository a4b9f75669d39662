//! How an image names the libraries that it needs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use object::macho::{self, LoadCommandType, RpathCommand};

use super::file::DAMAGED_COMMANDS;
use super::{Command, File, LE};
use crate::error::Result;
use crate::libraries::{DyldLinks, Links};
use crate::program::InstructionSet;

/// The commands that fixups count to name a library.
pub const LIBRARIES: [LoadCommandType; 4] = [
    macho::LC_LOAD_DYLIB,
    macho::LC_LOAD_WEAK_DYLIB,
    macho::LC_REEXPORT_DYLIB,
    macho::LC_LOAD_UPWARD_DYLIB,
];

/// The path in a command that names a library or a folder, and its offset there.
pub fn path_in<'a>(command: &Command<'a>) -> Result<(usize, &'a OsStr)> {
    // Every such command starts as this one does.
    let path = command
        .data::<RpathCommand<_>>()
        .or(Err(DAMAGED_COMMANDS))?
        .path;
    let at = Some(path.offset.get(LE) as usize)
        .filter(|&at| at >= size_of::<RpathCommand<object::LittleEndian>>());
    let text = command.string(LE, path).ok().map(OsStr::from_bytes);
    at.zip(text).ok_or(DAMAGED_COMMANDS)
}

/// Those of all the images in one file together, and the first one's instruction set.
pub fn of_images(images: &[File]) -> Result<(Links, InstructionSet)> {
    let (mut links, mut dyld) = (Links::default(), DyldLinks::default());
    for command in images.iter().flat_map(|it| &it.commands) {
        let add = |list: &mut Vec<OsString>| {
            let path = path_in(command)?.1.to_owned();
            list.extend((!list.contains(&path)).then_some(path));
            Result::<()>::Ok(())
        };
        match command.cmd() {
            macho::LC_ID_DYLIB => links.soname = Some(path_in(command)?.1.into()),
            macho::LC_RPATH => add(&mut dyld.rpaths)?,
            macho::LC_LOAD_WEAK_DYLIB => add(&mut links.needed).and(add(&mut dyld.optional))?,
            kind if LIBRARIES.contains(&kind) => add(&mut links.needed)?,
            _ => {}
        }
    }
    dyld.instruction_sets = images.iter().map(|it| it.instruction_set).collect();
    links.is_executable = images[0].is_executable();
    links.dyld = Some(dyld);
    Ok((links, images[0].instruction_set))
}
