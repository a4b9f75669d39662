//! Calls that arrive before the runtime is relocated, from the IFUNC resolver of a library that
//! does not depend on it. Nothing here may call another file or follow a pointer in a static.

use libc::{AT_PHDR, AT_PHENT, AT_PHNUM, Elf64_Phdr, PT_DYNAMIC, PT_PHDR};
use object::elf::DT_DEBUG;

use super::tables::Tables;
use crate::module::LinkMap;

#[inline]
pub fn is_relocated() -> bool {
    static ITSELF: Anchor = Anchor(&ITSELF);
    struct Anchor(&'static Anchor);
    // SAFETY: it is read as a number, since it may not be a pointer yet.
    let stored = unsafe { (&raw const ITSELF.0).cast::<usize>().read_volatile() };
    stored == (&raw const ITSELF).addr()
}

/// The definition behind the runtime's export that holds `pc`.
///
/// # Safety
/// `stack` is an aligned address on the first thread's stack.
#[cold]
pub unsafe fn definition_behind(pc: usize, stack: *const usize) -> Option<usize> {
    // SAFETY: as the caller promises.
    let mut file = unsafe { program(stack) }?;
    let ours = loop {
        file = file.next()?;
        if let Some(entry) = Tables(file).exports().find(|entry| entry.holds(pc)) {
            break entry;
        }
    };
    let name = ours.name_without_calls();
    loop {
        file = file.next()?;
        if let Some(theirs) = Tables(file).export(name) {
            return Some(theirs.address());
        }
    }
}

/// The first link map, by way of the kernel's auxiliary vector and the debugger's entry.
///
/// # Safety
/// As for [`definition_behind`].
unsafe fn program(mut stack: *const usize) -> Option<&'static LinkMap> {
    let keys = [AT_PHDR, AT_PHENT, AT_PHNUM].map(|key| key as usize);
    // SAFETY: the vector lies above every frame, and describes the program's own tables.
    unsafe {
        while *stack != keys[0]
            || *stack.add(2) != keys[1]
            || *stack.add(3) != size_of::<Elf64_Phdr>()
            || *stack.add(4) != keys[2]
        {
            stack = stack.add(1);
        }
        let (start, count) = (*stack.add(1), *stack.add(5));
        let headers = core::slice::from_raw_parts(start as *const Elf64_Phdr, count);
        let place = |kind| Some(headers.iter().find(|it| it.p_type == kind)?.p_vaddr as usize);
        let bias = start.wrapping_sub(place(PT_PHDR)?);
        let mut entry = bias.wrapping_add(place(PT_DYNAMIC)?) as *const [usize; 2];
        while (*entry)[0] != DT_DEBUG.0 as usize {
            entry = ((*entry)[0] != 0).then(|| entry.add(1))?;
        }
        // `struct r_debug` has its version, and then the list.
        (*((*entry)[1] as *const *const LinkMap).add(1)).as_ref()
    }
}
