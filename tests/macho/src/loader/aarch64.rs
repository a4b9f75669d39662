//! arm64, where Apple passes every variadic argument on the stack, and a `va_list` is a pointer.

use std::arch::naked_asm;

pub const CPU: u32 = weavec_test_macho::file::ARM64;
pub const ELF_MACHINE: u16 = libc::EM_AARCH64;
pub const RETURN_ADDRESS: gimli::Register = gimli::AArch64::X30;

/// Each row has a variadic function, its `va_list` form, and the number of arguments before those.
macro_rules! formatting {
    ($($variadic:ident $listed:ident $fixed:literal,)*) => {
        /// A function that must be adapted to Apple's calling convention.
        pub fn adapted(name: &str) -> Option<usize> {
            $({
                unsafe extern "C" {
                    fn $listed(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize;
                }
                unsafe extern "C" fn listed(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                    let mut arguments = [a, b, c, d, e, f];
                    // Linux's `va_list`, with no registers left in it.
                    let mut list = [arguments[$fixed], 0, 0, 0];
                    arguments[$fixed] = list.as_mut_ptr() as usize;
                    let [a, b, c, d, e, f] = arguments;
                    // SAFETY: the arguments are the caller's, and a function ignores extra ones.
                    unsafe { $listed(a, b, c, d, e, f) }
                }
                #[unsafe(naked)]
                extern "C" fn variadic() {
                    naked_asm!(concat!("mov x", $fixed, ", sp"), "b {}", sym listed)
                }
                match name {
                    stringify!($variadic) => return Some(variadic as *const () as usize),
                    stringify!($listed) => return Some(listed as *const () as usize),
                    _ => {}
                }
            })*
            // Apple's `long double` is `double`.
            (name == "strtold").then(|| super::host::find("strtod"))?
        }
    };
}

formatting! {
    printf vprintf 1,
    fprintf vfprintf 2,
    sprintf vsprintf 2,
    asprintf vasprintf 2,
    snprintf vsnprintf 3,
    swprintf vswprintf 3,
    sscanf vsscanf 2,
    __sprintf_chk __vsprintf_chk 4,
    __snprintf_chk __vsnprintf_chk 5,
}

/// Takes a descriptor in `x0`, and changes only that, `x16`, `x17` and the flags.
#[unsafe(naked)]
pub extern "C" fn find_thread_local() {
    naked_asm!(
        ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,30",
        "str x\\n, [sp, #-16]!",
        ".endr",
        "sub sp, sp, #512",
        "mov x16, sp",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "str q\\n, [x16], #16",
        ".endr",
        "bl {}",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "ldr q\\n, [sp], #16",
        ".endr",
        ".irp n, 30,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1",
        "ldr x\\n, [sp], #16",
        ".endr",
        "ret",
        sym super::thread_locals::address_of,
    )
}

/// Changes no register.
#[unsafe(naked)]
pub extern "C" fn do_nothing() {
    naked_asm!("ret")
}
