//! What the user may choose.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Exclusion, Progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Checks {
    /// Look for the poison byte inline, and ask the shadow only where it is found
    Filter,
    /// Ask the shadow at every access: much slower, but never reads the memory being checked
    Shadow,
    /// Move the code without checks or a runtime, to tell a rewriting fault from a checking fault
    None,
}

impl Checks {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Also guard the libraries that it needs, into a folder beside the output
    #[arg(long)]
    pub with_libs: bool,

    /// The root folder of the system that it runs on, where --with-libs looks for its libraries
    #[arg(long, value_name = "FOLDER", requires = "with_libs")]
    pub sysroot: Option<PathBuf>,

    /// Leave code unchecked: a function's name or glob, 0xSTART-0xEND, or a library's name
    #[arg(long = "exclude", value_name = "PATTERN")]
    pub exclusions: Vec<Exclusion>,

    /// How accesses are checked [default: shadow for a file that poisons memory through ASan's
    /// interface, otherwise filter]
    #[arg(long, value_enum)]
    pub checks: Option<Checks>,

    /// Keep the checks that were proven needless, and report `weavec.proven` if one of them fails
    #[arg(long)]
    pub verify: bool,

    /// Where its symbols and DWARF are [default: in the file, or found by build id or debug link]
    #[arg(long, value_name = "FILE")]
    pub debug_file: Option<PathBuf>,

    /// Put a separate debug file's symbols and DWARF in the output, for gdb
    #[arg(long)]
    pub embed_debug: bool,

    /// The runtime to write beside it [default: the one built in for its architecture]
    #[arg(long, value_name = "FILE")]
    pub runtime: Option<PathBuf>,

    /// The absolute folder that the runtime will be installed in [default: with the output]
    #[arg(long, value_name = "FOLDER", value_parser = absolute_folder)]
    pub runtime_dir: Option<PathBuf>,

    /// Whether the output is only for a cache, and needs no source lines for a debugger.
    #[arg(skip)]
    pub is_temporary: bool,

    #[arg(skip)]
    pub progress: Arc<Progress>,
}

fn absolute_folder(text: &str) -> Result<PathBuf, &'static str> {
    let is_plain = text.starts_with('/') && !text.contains('$');
    (is_plain.then(|| text.into())).ok_or("expected an absolute path without `$`")
}
