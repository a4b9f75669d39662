//! What is particular to Linux on AArch64.

use core::arch::asm;
use core::mem::offset_of;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::memory;
use crate::os::private::Zone;
use crate::os::{self, Local, PAGE, Registers};

/// The bytes under the stack pointer that a function may use.
pub const RED_ZONE: usize = 0;
/// The most that glibc gives the static thread-local data of a library that is opened late.
pub(super) const LOCAL_ALIGNMENT: usize = 16;
/// The width of any address that the kernel hands out unasked.
pub const ADDRESS_BITS: u32 = 48;

/// The first value that any thread finds, which is never 0.
#[inline]
fn remembered(cell: &AtomicUsize, find: fn() -> usize) -> usize {
    if cell.load(Relaxed) == 0 {
        let _ = cell.compare_exchange(0, find(), Relaxed, Relaxed);
    }
    cell.load(Relaxed)
}

/// 4, 16 or 64 KiB.
#[inline]
pub fn page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: it only reads the auxiliary vector.
    remembered(&SIZE, || unsafe { libc::getauxval(libc::AT_PAGESZ) } as _)
}

/// The kernel's configuration decides it, and the first stack lies at the top.
pub(super) fn user_space_end() -> usize {
    static END: AtomicUsize = AtomicUsize::new(0);
    remembered(&END, || {
        let end = super::first_frame().next_power_of_two();
        // An emulator puts the stack lower.
        let exists = |page| memory::map_vacant(page, page_size(), libc::PROT_NONE).is_ok();
        let probe = Zone::WIDE.start - super::tid() as usize * page_size();
        // SAFETY: the mapping was just made.
        match end < probe && exists(probe) && unsafe { memory::unmap_at(probe, page_size()) } {
            true => probe.next_power_of_two(),
            false => end,
        }
    })
}

pub(in crate::os) fn private_zone() -> Zone {
    let end = user_space_end();
    if end > Zone::WIDE.start {
        return Zone::WIDE;
    }
    // Between the middle and the PIE image, which lies two thirds of the way up.
    Zone {
        start: end / 2,
        random_bits: (end / 256 / os::HUGE_PAGE).ilog2(),
        largest_claim: end / 8,
    }
}

/// The calling thread's words. `Local` is not `Sync`, so the reference stays on its thread.
#[inline(always)]
pub fn local() -> &'static Local {
    let offset: usize;
    // SAFETY: this is the initial-exec TLS sequence, and all zeroes are a valid `Local`.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:weavec_local",
            "ldr {0}, [{0}, :gottprel_lo12:weavec_local]",
            out(reg) offset,
            options(pure, nomem, nostack, preserves_flags),
        );
        &*(thread_pointer().wrapping_add(offset) as *const Local)
    }
}

/// Thread-local variables lie just above it.
#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack)) };
    pointer
}

/// # Safety
/// The system call must be sound with these arguments.
#[inline]
pub(super) unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel's calling convention; the rest is up to the caller.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") arguments[0] as isize => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            in("x4") arguments[4], in("x5") arguments[5],
            options(nostack),
        );
    }
    result
}

/// Where the thread-local variables of the first images lie.
pub fn thread_locals() -> Range<usize> {
    let start = thread_pointer();
    // The first thread's are followed by their table, and then by the loader's other records.
    // SAFETY: the thread's control block starts with the table's address.
    let table = unsafe { *(start as *const usize) };
    start..start + table.wrapping_sub(start).min(PAGE)
}

/// The operand of `adrp` for the `sym` operand `$symbol`.
macro_rules! page_of {
    ($symbol:ident) => {
        concat!("{", stringify!($symbol), "}")
    };
}

/// The offset that goes with [`page_of!`].
macro_rules! offset_in_page {
    ($symbol:ident) => {
        concat!(":lo12:{", stringify!($symbol), "}")
    };
}

/// Puts the address of the thread's [`Local`] in `$into`, and changes `$scratch`. Where a thread
/// can be without one, it goes to `$missing`.
macro_rules! find_local {
    ($into:ident, $scratch:ident, $missing:literal) => {
        concat!(
            concat!("adrp ", stringify!($into), ", :gottprel:weavec_local\n"),
            concat!(
                "ldr ",
                stringify!($into),
                ", [",
                stringify!($into),
                ", :gottprel_lo12:weavec_local]\n"
            ),
            concat!("mrs ", stringify!($scratch), ", tpidr_el0\n"),
            concat!("add ", stringify!($into, $into, $scratch), "\n"),
        )
    };
}
pub(crate) use {find_local, offset_in_page, page_of};

const REGISTERS_AT: usize = offset_of!(libc::ucontext_t, uc_mcontext.regs);

/// The address of a context's [`Registers`].
pub(in crate::os) fn registers_in(context: *const libc::ucontext_t) -> *const Registers {
    context.wrapping_byte_add(REGISTERS_AT).cast()
}

/// The address of the [`Registers`] in the signal frame at `sp`.
pub fn signal_registers(sp: usize, _read: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    Some(sp.wrapping_add(size_of::<libc::siginfo_t>() + REGISTERS_AT))
}

/// The kernel's signal return has no table, and is known by its instructions.
pub fn is_signal_return(address: usize) -> bool {
    const MOV_X8_RT_SIGRETURN: u32 = 0xD280_1168;
    const SVC_0: u32 = 0xD400_0001;
    let is = |offset, word| os::instruction_at(address.wrapping_add(offset)) == Some(word);
    is(0, MOV_X8_RT_SIGRETURN) && is(4, SVC_0)
}

/// Where a signal handler returns to. Debuggers and unwinders know these instructions.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn return_from_signal() {
    core::arch::naked_asm!("mov x8, {number}", "svc 0", number = const libc::SYS_rt_sigreturn)
}
