//! Finding images that carry a C++ library of their own.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether some image has a C++ interface and uses `malloc` or `free`, yet names no operator
/// `new` or `delete`.
pub fn some_image_hides_its_operators() -> bool {
    static SEEN: AtomicBool = AtomicBool::new(false);
    extern "C" fn visit(image: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic loader describes an image that stays mapped during the call.
        unsafe { symbol_names(&*image) }
            .is_some_and(hides_operators)
            .into()
    }
    // SAFETY: the callback needs no data.
    let search = || unsafe { libc::dl_iterate_phdr(Some(visit), core::ptr::null_mut()) } != 0;
    let seen = SEEN.load(Relaxed) || search();
    SEEN.fetch_or(seen, Relaxed);
    seen
}

fn hides_operators(names: &[u8]) -> bool {
    let has = |prefix: &str| {
        names
            .split(|&byte| byte == 0)
            .any(|name| name.starts_with(prefix.as_bytes()))
    };
    has("_Z")
        && (has("malloc") || has("free"))
        && !["_Znw", "_Zna", "_Zdl", "_Zda"].into_iter().any(has)
}

/// The dynamic string table.
///
/// # Safety
/// The image is mapped.
unsafe fn symbol_names(image: &libc::dl_phdr_info) -> Option<&[u8]> {
    const DT_STRTAB: usize = 5;
    const DT_STRSZ: usize = 10;
    // SAFETY: these are the image's own tables, at the addresses and lengths that it gives.
    unsafe {
        let headers = core::slice::from_raw_parts(image.dlpi_phdr, image.dlpi_phnum.into());
        let dynamic = headers
            .iter()
            .find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let entries = core::slice::from_raw_parts(
            (image.dlpi_addr + dynamic.p_vaddr) as *const [usize; 2],
            dynamic.p_memsz as usize / size_of::<[usize; 2]>(),
        );
        let value = |tag| Some(entries.iter().find(|entry| entry[0] == tag)?[1]);
        // The dynamic loader has added the bias, unless the section is read-only.
        let (start, bias) = (value(DT_STRTAB)?, image.dlpi_addr as usize);
        let start = if start < bias { start + bias } else { start };
        Some(core::slice::from_raw_parts(
            start as *const u8,
            value(DT_STRSZ)?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::hides_operators;

    #[test]
    fn only_cxx_without_operators_hides_them() {
        assert!(hides_operators(b"\0free\0_Z2rmPi\0"));
        assert!(!hides_operators(b"\0free\0_Z2rmPi\0_Znwm\0"));
        assert!(!hides_operators(b"\0free\0inflate\0"));
    }
}
