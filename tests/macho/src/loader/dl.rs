//! The calls of libSystem that concern images.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use super::images::{self, Image};
use super::start;

const EVERY_IMAGE: isize = -2;

/// A relative name is looked for as if the program had asked.
pub unsafe extern "C" fn dlopen(name: *const c_char, _mode: c_int) -> Option<&'static Image> {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let path = images::loaded()[0].find_file(&name).ok()?;
    Some(images::open(&path).unwrap_or_else(|error| start::fail(&format!("{error:#}"))))
}

pub unsafe extern "C" fn dlsym(handle: *const Image, name: *const c_char) -> usize {
    // SAFETY: the caller passes a C string.
    let name = format!("_{}", unsafe { CStr::from_ptr(name) }.to_string_lossy());
    let address = match handle as isize {
        EVERY_IMAGE => images::find_anywhere(&name),
        // SAFETY: any other handle came from `dlopen`.
        _ => unsafe { &*handle }.export(&name),
    };
    address.unwrap_or(0)
}

pub unsafe extern "C" fn dlclose(image: &Image) -> c_int {
    // SAFETY: as the caller promises.
    -c_int::from(unsafe { image.close() }.is_err())
}

/// It knows only exported names.
pub extern "C" fn dladdr(address: usize, info: &mut libc::Dl_info) -> c_int {
    let Some(image) = images::holding(address) else {
        return 0;
    };
    let exports = (image.exports.keys()).filter_map(|name| Some((image.export(name)?, &name[1..])));
    let (start, name) = exports
        .filter(|it| it.0 <= address)
        .max()
        .unwrap_or_default();
    let text = |bytes: &[u8]| CString::new(bytes).unwrap_or_default().into_raw();
    *info = libc::Dl_info {
        dli_fname: text(image.path.as_os_str().as_bytes()),
        dli_fbase: image.header() as _,
        dli_sname: text(name.as_bytes()),
        dli_saddr: start as _,
    };
    1
}

/// `owner` may be any address in an image.
pub unsafe extern "C" fn __cxa_atexit(function: usize, argument: usize, owner: usize) -> c_int {
    let owner = images::holding(owner).map_or(0, Image::header);
    // SAFETY: the function and its argument are the caller's.
    unsafe { images::__cxa_atexit(function, argument, owner) }
}
