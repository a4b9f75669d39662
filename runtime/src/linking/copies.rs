//! Guarded copies that stand in for libraries. With the original loaded too, there would be two
//! states.

use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;

use weavec_loader::paths::ORIGINAL_TAG;

use crate::module::Module;
use crate::os;

/// A file's device and inode.
type Identity = [u64; 2];

/// glibc's `struct link_map` is shorter than this.
const LINK_MAP_SIZE: usize = 2048;

/// The path to give to `dlopen`, so that what the program asks for is its copy if that is loaded.
pub fn path_to_open(asked: &CStr) -> &CStr {
    let mut found = asked;
    let is_path = asked.to_bytes().contains(&b'/');
    for_each_copy(&mut |module, path, [own, original]| {
        if !is_path {
            let is_own_name =
                path.to_bytes().rsplit(|&byte| byte == b'/').next() == Some(asked.to_bytes());
            let (from, to) = if is_own_name {
                (original, own)
            } else {
                (own, original)
            };
            change_identity(module, from, to);
        } else if identity(asked).is_some_and(|it| it == own || it == original) {
            found = path;
        }
    });
    found
}

/// Only the dynamic loader can tell where a bare name such as `libz.so` leads. It then compares the
/// file with those that it has loaded, so it is made to take the copy for the original.
fn change_identity(module: Module, from: Identity, to: Identity) {
    let record = core::ptr::from_ref(module.link_map()).addr();
    let _quiet = os::signal::Quiet::new();
    os::catch_fault(|| {
        let mut places = (record..record + LINK_MAP_SIZE).step_by(size_of::<u64>());
        // SAFETY: a fault is caught. The field has no public offset, but is known by its value.
        unsafe {
            let holds = |at: &usize| [from, to].contains(&(*at as *const Identity).read_volatile());
            (places.find(holds)).inspect(|&at| (at as *mut Identity).write_volatile(to));
        }
    });
}

/// Visits each loaded copy with its path, its own identity and its original's.
fn for_each_copy(visit: &mut dyn FnMut(Module, &'static CStr, [Identity; 2])) {
    for_each_module(&mut |module| {
        if let Some(original) = module.dynamic_text(ORIGINAL_TAG).and_then(identity)
            && let Some(path) = module.library_path()
            && let Some(own) = identity(path)
        {
            visit(module, path, [own, original]);
        }
    });
}

type Visitor<'a> = &'a mut dyn FnMut(Module);

pub(super) fn for_each_module(mut visit: Visitor<'_>) {
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: libc passes its record, and the pointer that it was given.
        let (headers, visit) = unsafe { ((*info).dlpi_phdr, &mut *visit.cast::<Visitor<'_>>()) };
        Module::at(headers as usize).into_iter().for_each(visit);
        0
    }
    // SAFETY: `each` expects this pointer.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

pub fn identity(path: &CStr) -> Option<Identity> {
    let mut status = MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: the kernel fills `status`, for which zeroes are valid too.
    let (result, status) = unsafe {
        let (path, into) = (path.as_ptr(), status.as_mut_ptr());
        let result = libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path, into, 0);
        (result, status.assume_init())
    };
    (result == 0).then_some([status.st_dev, status.st_ino])
}
