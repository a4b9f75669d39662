//! The user's choices about reports, and where reports go.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::{CStr, c_int};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use super::render::Printable;
use super::suppressions::{self, Rule};
use super::system;
use crate::options;
use crate::os::{self, File};

const MAX_SUPPRESSIONS_SIZE: usize = 16 << 20;

/// It holds copies, since a program may overwrite its environment or leave its folder.
pub struct Control {
    pub keep_going: bool,
    pub exit_code: Option<c_int>,
    pub suppressions: Vec<Rule>,
    log: Log,
}

enum Log {
    Stream(c_int),
    /// Each process adds its id to this path.
    Files(Vec<u8>),
}

static DEFAULTS: Control = Control {
    keep_going: false,
    exit_code: None,
    suppressions: Vec::new(),
    log: Log::Stream(libc::STDERR_FILENO),
};

/// Null while the defaults hold, which keeps a plain start-up from allocating.
static CHOSEN: AtomicPtr<Control> = AtomicPtr::new(ptr::null_mut());

pub fn init() {
    super::outcome::init();
    let options = options::get();
    let paths = options.log.or(options.suppressions);
    if !options.keep_going && options.exit_code.is_none() && paths.is_none() {
        return;
    }
    let control = Control {
        keep_going: options.keep_going,
        exit_code: options.exit_code.map(c_int::from),
        suppressions: (options.suppressions.map(read_suppressions)).unwrap_or_default(),
        log: match options.log.map(CStr::to_bytes) {
            None | Some(b"stderr") => Log::Stream(libc::STDERR_FILENO),
            Some(b"stdout") => Log::Stream(libc::STDOUT_FILENO),
            Some(path) => Log::Files(system::absolute(path)),
        },
    };
    CHOSEN.store(Box::leak(Box::new(control)), Ordering::Release);
}

pub fn get() -> &'static Control {
    // SAFETY: it is null or leaked.
    unsafe { CHOSEN.load(Ordering::Acquire).as_ref() }.unwrap_or(&DEFAULTS)
}

/// What cannot be read is named and skipped, which can only make for more reports.
fn read_suppressions(path: &CStr) -> Vec<Rule> {
    let name = path.to_string_lossy();
    let name = Printable(&name);
    let mut buffer = vec![0; MAX_SUPPRESSIONS_SIZE];
    let Some(bytes) = File::open(path).and_then(|file| file.read(&mut buffer)) else {
        os::say(format_args!("cannot read the suppression file {name}"));
        return Vec::new();
    };
    if bytes.len() == MAX_SUPPRESSIONS_SIZE {
        os::say(format_args!("the suppression file {name} is too large"));
        return Vec::new();
    }
    let text = String::from_utf8_lossy(bytes);
    let usable = |(line, rule): (usize, Result<Rule, String>)| {
        rule.inspect_err(|why| os::say(format_args!("{name}:{line}: {}", Printable(why))))
            .ok()
    };
    suppressions::parse(&text).filter_map(usable).collect()
}

/// Writes part of a report.
pub fn write(text: &[u8]) {
    match &get().log {
        Log::Stream(fd) => os::write_all(*fd, text),
        Log::Files(prefix) => {
            let path = [prefix, format!(".{}", os::pid()).as_bytes()].concat();
            let path = CString::new(path).unwrap_or_default();
            let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT | libc::O_NOFOLLOW;
            let file = File::open_with(&path, flags);
            if file.is_none() {
                let path = path.to_string_lossy();
                os::say(format_args!("cannot write to {}", Printable(&path)));
            }
            os::write_all(
                file.as_ref().map_or(libc::STDERR_FILENO, File::descriptor),
                text,
            );
        }
    }
}
