//! Guards prebuilt programs and libraries. A [`Job`] takes its files through the `pipeline`.

mod allocators;
mod analyse;
mod debug;
mod elf;
mod emit;
mod error;
mod exclude;
mod files;
mod format;
mod frames;
mod globals;
mod job;
mod libraries;
mod lift;
mod macho;
mod options;
mod outcome;
mod pipeline;
mod plan;
mod program;
mod progress;
mod record;
mod runtime;
mod staging;
mod summary;
mod tree;
mod unwind;

pub use error::{Error, Result, shown};
pub use exclude::Exclusion;
pub use files::SET_ID;
pub use format::is_binary;
pub use job::Job;
pub use libraries::{Host, Loaded, StandIn, Store, stand_in};
pub use options::{Checks, Options};
pub use outcome::Outcome;
pub use progress::Progress;
pub use record::{Coverage, inspect};
pub use staging::abandon_output;
pub use summary::Summary;

use format::{Format, Setting, ensure_supported, guard};
use pipeline::{Guarded, guard_image};

const RUNTIME_PREFIX: &str = "libweavec-rt-";
