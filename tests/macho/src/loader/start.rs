//! Loads the program and calls its `main`.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::images;

/// What `main` and every initialiser are called with.
#[derive(Clone, Copy)]
struct Arguments {
    count: c_int,
    values: usize,
    environment: usize,
}

static ARGUMENTS: OnceLock<Arguments> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, values: *const *const c_char, environment: usize) -> c_int {
    let values = values.wrapping_add(1);
    ARGUMENTS.get_or_init(|| Arguments {
        count: count - 1,
        values: values as usize,
        environment,
    });
    // SAFETY: the array holds C strings, and ends with a null pointer.
    let path = (count > 1).then(|| unsafe { CStr::from_ptr(*values) });
    match load(path) {
        // SAFETY: that is the program's `main`.
        Ok(entry) => unsafe { call(entry) },
        Err(error) => fail(&format!("{error:#}")),
    }
}

fn load(path: Option<&CStr>) -> Result<usize> {
    let path = path.context("usage: macho-loader PROGRAM ARGUMENT…")?;
    let program = images::open(path.to_str()?.as_ref())?;
    Ok(program.locate(program.file.main()?))
}

/// # Safety
/// `function` is an initialiser or `main`.
pub unsafe fn call(function: usize) -> c_int {
    type Function = unsafe extern "C" fn(c_int, usize, usize, *const usize) -> c_int;
    static NO_APPLE_STRINGS: usize = 0;
    let with = ARGUMENTS.wait();
    // SAFETY: both kinds take these arguments, or fewer.
    unsafe {
        let function = std::mem::transmute::<usize, Function>(function);
        function(with.count, with.values, with.environment, &NO_APPLE_STRINGS)
    }
}

pub fn fail(message: &str) -> ! {
    eprintln!("macho-loader: {message}");
    // SAFETY: it ends the process.
    unsafe { libc::_exit(127) }
}
