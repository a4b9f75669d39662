//! Keeps the paths that a program gives to `dlopen` true, now that its files have moved.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;

use weavec_loader::paths::{self, FORMER_ORIGIN_TAG, ORIGIN, ORIGINAL_TAG};

use crate::module::Module;
use crate::next::Symbol;
use crate::report::system;

pub static DLOPEN: Symbol = Symbol::new("dlopen\0", None);

#[repr(C)]
pub struct Call {
    path: *const c_char,
    function: usize,
}

/// # Safety
/// `path` is null or a C string.
pub unsafe extern "C" fn before_dlopen(mut path: *const c_char, caller: usize) -> Call {
    super::start();
    crate::linking::before_opening();
    if !path.is_null() {
        // SAFETY: as the caller promises.
        let asked = unsafe { CStr::from_ptr(path) };
        let meant = in_former_origin(asked, caller).unwrap_or(asked);
        path = loaded_copy(meant).unwrap_or(meant).as_ptr();
    }
    Call {
        path,
        function: DLOPEN.address(),
    }
}

/// Where a path from `$ORIGIN` led before the caller moved, if it leads nowhere now.
fn in_former_origin(path: &CStr, caller: usize) -> Option<&'static CStr> {
    let module = Module::at(caller).filter(|_| path.to_bytes().contains(&b'$'))?;
    let former = module.dynamic_text(FORMER_ORIGIN_TAG)?;
    let from = |folder| CString::new(paths::expand(path.to_bytes(), &[(ORIGIN, folder)])).ok();
    let own = (module.library_path()).map_or_else(system::program_path, Into::into);
    let folder = own.to_bytes().rsplitn(2, |&byte| byte == b'/').nth(1);
    if identity(&from(folder.unwrap_or(b"."))?).is_some() {
        return None;
    }
    // It must outlast the call, which does not return here.
    Some(alloc::boxed::Box::leak(
        from(former.to_bytes())?.into_boxed_c_str(),
    ))
}

/// The loaded library that stands in for the file at `path`. With both, there would be two states.
fn loaded_copy(path: &CStr) -> Option<&'static CStr> {
    struct Search<'a> {
        path: &'a CStr,
        found: Option<&'static CStr>,
    }
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: libc passes its record, and the pointer that it was given.
        let (headers, search) = unsafe { ((*info).dlpi_phdr, &mut *search.cast::<Search>()) };
        let is_copy = |module: &Module| {
            let original = module.dynamic_text(ORIGINAL_TAG).and_then(identity);
            original.is_some_and(|original| Some(original) == identity(search.path))
        };
        search.found =
            (Module::at(headers as usize).filter(is_copy)).and_then(Module::library_path);
        search.found.is_some().into()
    }
    let mut search = Search { path, found: None };
    // A bare name is a soname, which a copy answers to.
    if path.to_bytes().contains(&b'/') {
        // SAFETY: `visit` expects this pointer.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    }
    search.found
}

fn identity(path: &CStr) -> Option<(u64, u64)> {
    let mut status = MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: the kernel fills `status`, for which zeroes are valid too.
    let (result, status) = unsafe {
        let (path, into) = (path.as_ptr(), status.as_mut_ptr());
        let result = libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path, into, 0);
        (result, status.assume_init())
    };
    (result == 0).then_some((status.st_dev, status.st_ino))
}
