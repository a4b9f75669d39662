//! x86-64, where macOS and Linux call functions alike.

use std::arch::naked_asm;

pub const CPU: u32 = weavec_test_macho::file::X86_64;
pub const ELF_MACHINE: u16 = libc::EM_X86_64;
pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

/// A function that must be adapted to Apple's calling convention.
pub fn adapted(_name: &str) -> Option<usize> {
    None
}

/// Takes a descriptor in `rdi`, and keeps the integer registers but for that and `rax`.
#[unsafe(naked)]
pub extern "C" fn find_thread_local() {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        ".irp register, rcx, rdx, rsi, r8, r9, r10, r11, rdi",
        "push \\register",
        ".endr",
        "call {}",
        ".irp register, rdi, r11, r10, r9, r8, rsi, rdx, rcx",
        "pop \\register",
        ".endr",
        "pop rbp",
        "ret",
        sym super::thread_locals::address_of,
    )
}

/// Changes no register.
#[unsafe(naked)]
pub extern "C" fn do_nothing() {
    naked_asm!("ret")
}
