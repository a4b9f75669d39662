//! Thread-local variables. Code reaches one by calling the function in its descriptor.

use std::ops::Range;

use anyhow::{Result, ensure};
use weavec_test_macho::file::holds;

use super::images::Image;

#[repr(C)]
pub struct Variable {
    /// Bound to `_tlv_bootstrap`, which here is the finished function.
    find: usize,
    template: Option<&'static Template>,
    offset: usize,
}

/// The initial values of an image's variables.
pub struct Template {
    bytes: Range<usize>,
    key: libc::pthread_key_t,
}

pub fn prepare(image: &Image) -> Result<()> {
    let parts = (image.sections(holds::THREAD_DATA)).chain(image.sections(holds::THREAD_ZEROES));
    let Some(bytes) = parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
        return Ok(());
    };
    let mut key = 0;
    // SAFETY: the key's values are blocks from `malloc`.
    let status = unsafe { libc::pthread_key_create(&mut key, Some(libc::free)) };
    ensure!(status == 0, "no key for thread-local variables");
    let template: &Template = Box::leak(Box::new(Template { bytes, key }));
    for section in image.sections(holds::THREAD_VARIABLES) {
        for place in section.step_by(size_of::<Variable>()) {
            // SAFETY: the section is writable, and holds descriptors.
            unsafe { (*(place as *mut Variable)).template = Some(template) };
        }
    }
    Ok(())
}

/// As in dyld, a thread's variables are a heap block that is made at their first use.
pub extern "C" fn address_of(variable: &Variable) -> usize {
    let Template { bytes, key } = variable.template.expect("its image has a template");
    // SAFETY: the template is mapped, and the block is as large.
    unsafe {
        let mut block = libc::pthread_getspecific(*key);
        if block.is_null() {
            block = libc::malloc(bytes.len());
            block.copy_from(bytes.start as _, bytes.len());
            libc::pthread_setspecific(*key, block);
        }
        block as usize + variable.offset
    }
}
