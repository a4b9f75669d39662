//! The user's choices about reports, and where reports go.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::{CStr, c_int};
use core::fmt::Display;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use weavec_reports::{Printable, Report, json, text};

use super::suppressions::{self, Rule};
use super::system;
use crate::os::{self, File};
use crate::{options, process};

const MAX_SUPPRESSIONS_SIZE: usize = 16 << 20;

/// It holds copies, since a program may overwrite its environment or leave its folder.
pub struct Control {
    pub keep_going: bool,
    pub exit_code: Option<c_int>,
    pub suppressions: Vec<Rule>,
    text: Log,
    json: Log,
}

enum Log {
    Nowhere,
    Output,
    Errors,
    /// Each process adds its id to this path.
    Files(Vec<u8>),
    /// All processes append to this file.
    File(Vec<u8>),
}

static DEFAULTS: Control = Control {
    keep_going: false,
    exit_code: None,
    suppressions: Vec::new(),
    text: Log::Errors,
    json: Log::Nowhere,
};

/// Null while the defaults hold, which keeps a plain start-up from allocating.
static CHOSEN: AtomicPtr<Control> = AtomicPtr::new(ptr::null_mut());

pub fn init() {
    super::outcome::init();
    let options = options::get();
    let paths = options.log.or(options.json).or(options.suppressions);
    if !options.keep_going && options.exit_code.is_none() && paths.is_none() {
        return;
    }
    let control = Control {
        keep_going: options.keep_going,
        exit_code: options.exit_code.map(c_int::from),
        suppressions: (options.suppressions.map(read_suppressions)).unwrap_or_default(),
        text: (options.log).map_or(Log::Errors, |path| Log::named(path, Log::Files)),
        json: (options.json).map_or(Log::Nowhere, |path| Log::named(path, Log::File)),
    };
    CHOSEN.store(Box::leak(Box::new(control)), Ordering::Release);
}

pub fn get() -> &'static Control {
    // SAFETY: it is null or leaked.
    unsafe { CHOSEN.load(Ordering::Acquire).as_ref() }.unwrap_or(&DEFAULTS)
}

fn read_suppressions(path: &CStr) -> Vec<Rule> {
    let path_text = path.to_string_lossy();
    let name = Printable(&path_text);
    let mut buffer = vec![0; MAX_SUPPRESSIONS_SIZE];
    let Some(bytes) = File::open(path).and_then(|file| file.read(&mut buffer)) else {
        os::say(format_args!("cannot read the suppression file {name}"));
        return Vec::new();
    };
    if bytes.len() == MAX_SUPPRESSIONS_SIZE {
        os::say(format_args!("the suppression file {name} is too large"));
        return Vec::new();
    }
    if bytes.contains(&0) {
        os::say(format_args!(
            "the suppression file {name} is not text in UTF-8"
        ));
        return Vec::new();
    }
    suppressions::usable(&path_text, &String::from_utf8_lossy(bytes))
}

/// Writes part of a report's text.
pub fn write(text: impl Display) {
    get().text.append(&text.to_string());
}

/// Writes a report whose heading has gone out.
pub fn finish(mut report: Report) {
    let log = &get().json;
    if !matches!(log, Log::Nowhere) {
        report.program = Some(os::program_path().to_string_lossy().into());
        log.append(&json::line(&report));
    }
    write(text::body(&report));
}

impl Log {
    fn named(name: &CStr, in_file: fn(Vec<u8>) -> Self) -> Self {
        match name.to_bytes() {
            b"stderr" | b"/dev/stderr" => Self::Errors,
            b"stdout" | b"/dev/stdout" => Self::Output,
            b"/dev/null" => Self::Nowhere,
            path => in_file(system::absolute(path)),
        }
    }

    /// In one write, so that processes that share a file do not mix their lines.
    fn append(&self, text: &str) {
        let path = match self {
            Self::Nowhere => return,
            Self::Output => return os::write_all(libc::STDOUT_FILENO, text.as_bytes()),
            Self::Errors => return os::write_all(process::error_stream(), text.as_bytes()),
            Self::Files(prefix) => [prefix, format!(".{}", os::pid()).as_bytes()].concat(),
            Self::File(path) => path.clone(),
        };
        let path = CString::new(path).unwrap_or_default();
        let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT | libc::O_NOFOLLOW;
        match File::open_with(&path, flags) {
            Some(file) => os::write_all(file.descriptor(), text.as_bytes()),
            None => {
                let path = path.to_string_lossy();
                os::say(format_args!("cannot write to {}", Printable(&path)));
                Self::Errors.append(text);
            }
        }
    }
}
