//! Keeps the paths that a program gives to `dlopen` true, now that its files have moved.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char};

use weavec_loader::paths::{self, FORMER_ORIGIN_TAG, ORIGIN};

use crate::linking::copies::{identity, path_to_open};
use crate::linking::stand_in::guarded_plugin;
use crate::module::Module;
use crate::next::Symbol;
use crate::os::keeping_errno;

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
        let copy = keeping_errno(|| guarded_plugin(meant, caller));
        path = copy.unwrap_or_else(|| path_to_open(meant)).as_ptr();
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
    let own = module.real_path();
    let folder = own.to_bytes().rsplitn(2, |&byte| byte == b'/').nth(1);
    if identity(&from(folder.unwrap_or(b"."))?).is_some() {
        return None;
    }
    // It must outlast the call, which does not return here.
    Some(alloc::boxed::Box::leak(
        from(former.to_bytes())?.into_boxed_c_str(),
    ))
}
