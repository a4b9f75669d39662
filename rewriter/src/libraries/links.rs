//! How a file names the libraries that it needs, and changes to that.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::program::InstructionSet;

/// Folders separated by colons, which may hold `$ORIGIN` and its kin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SearchPath {
    /// Searched before `LD_LIBRARY_PATH`, also for what the file's libraries need.
    Rpath(OsString),
    /// Searched after `LD_LIBRARY_PATH`, in place of every `Rpath`.
    Runpath(OsString),
}

/// What the dynamic loader reads to find a file's libraries.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub is_executable: bool,
    pub interpreter: Option<OsString>,
    pub soname: Option<OsString>,
    pub needed: Vec<OsString>,
    pub search_path: Option<SearchPath>,
    pub shuns_default_folders: bool,
    pub calls_dlopen: bool,
    /// Whether it may pass `$ORIGIN` to `dlopen`.
    pub opens_by_origin: bool,
    /// `None` unless it is a Mach-O file.
    pub dyld: Option<DyldLinks>,
}

#[derive(Clone, Debug, Default)]
pub struct DyldLinks {
    pub instruction_sets: Vec<InstructionSet>,
    /// The folders that `@rpath` stands for.
    pub rpaths: Vec<OsString>,
    /// The libraries that it can do without.
    pub optional: Vec<OsString>,
}

#[derive(Clone, Debug, Default)]
pub struct LinkChanges {
    /// Libraries to load too: on ELF, ahead of those that the file names.
    pub first_needed: Vec<OsString>,
    /// New names for libraries that the file names.
    pub renamed: BTreeMap<OsString, OsString>,
    pub soname: Option<OsString>,
    pub search_path: Option<SearchPath>,
    /// For each relative folder that `@rpath` stands for, the one to search next: its old place.
    pub former_rpaths: BTreeMap<OsString, OsString>,
    /// For the runtime: what `$ORIGIN` used to stand for.
    pub former_origin: Option<OsString>,
    /// For the runtime: the library that this one is loaded in place of.
    pub original: Option<OsString>,
    /// For the runtime: the path that the file is to seem to have.
    pub stands_in_for: Option<OsString>,
    /// Text to keep among the names.
    pub record: String,
}
