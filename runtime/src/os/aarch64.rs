//! The parts of the OS layer that need AArch64 instructions.

use core::arch::{asm, naked_asm};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::framed::{Body, run_body};
use super::private::Zone;
use super::{Local, memory};

/// The bytes under the stack pointer that a function may use.
pub const RED_ZONE: usize = 0;
/// How far under the stack pointer a function may write without moving it first.
pub const LONGEST_PUSH: usize = 1024;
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

/// A pointer without the bits that the processor ignores.
#[inline(always)]
pub fn untagged(pointer: usize) -> usize {
    pointer & (usize::MAX >> 8)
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

pub(super) fn private_zone() -> Zone {
    let end = user_space_end();
    if end > Zone::WIDE.start {
        return Zone::WIDE;
    }
    // Between the middle and the PIE image, which lies two thirds of the way up.
    Zone {
        start: end / 2,
        random_bits: (end / 256 / super::HUGE_PAGE).ilog2(),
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
pub fn thread_pointer() -> usize {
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

/// Stores (`stp`) or loads (`ldp`) the 160 bytes of callee-saved registers at the stack pointer.
macro_rules! callee_saved {
    ($pair:ident) => {
        $crate::os::pairs!($pair; x29 x30 0, x19 x20 16, x21 x22 32, x23 x24 48, x25 x26 64,
            x27 x28 80, d8 d9 96, d10 d11 112, d12 d13 128, d14 d15 144)
    };
}

/// Stores (`stp`) or loads (`ldp`) pairs of registers, at offsets from the stack pointer.
macro_rules! pairs {
    ($pair:ident; $($first:ident $second:ident $offset:literal),*) => {
        concat!($(stringify!($pair $first, $second), ", [sp, ", $offset, "]\n"),*)
    };
}
pub(crate) use {callee_saved, pairs};

/// Pushes the callee-saved registers, stores the stack pointer in `sp`, and runs `body`.
#[unsafe(naked)]
pub(super) extern "C" fn call_framed(body: &mut Body, sp: *mut usize) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "sub sp, sp, 160",
        ".cfi_def_cfa_offset 160",
        callee_saved!(stp),
        ".cfi_rel_offset x29, 0",
        ".cfi_rel_offset x30, 8",
        "mov x29, sp",
        "str x29, [x1]",
        "bl {run_body}",
        "mov w0, 1",
        "b {leave_frame}",
        ".cfi_endproc",
        run_body = sym run_body,
        leave_frame = sym leave_frame,
    )
}

/// The end of [`call_framed`].
#[unsafe(naked)]
unsafe extern "C" fn leave_frame() {
    naked_asm!(callee_saved!(ldp), "add sp, sp, 160", "ret")
}

/// Makes a signal handler return `false` from the [`call_framed`] that stored `sp`.
pub(super) fn abandon_frame(context: &mut libc::ucontext_t, sp: usize) {
    let machine = &mut context.uc_mcontext;
    machine.sp = sp as u64;
    machine.pc = leave_frame as *const () as u64;
    machine.regs[0] = 0;
}

/// Makes instructions that were just written visible to every processor's fetches.
///
/// # Safety
/// The range is readable.
pub unsafe fn publish_code(code: Range<usize>) {
    // SAFETY: cache maintenance changes no data.
    unsafe {
        for word in code.clone().step_by(4) {
            asm!("dc cvau, {}", in(reg) word, options(nostack));
        }
        asm!("dsb ish", options(nostack));
        for word in code.step_by(4) {
            asm!("ic ivau, {}", in(reg) word, options(nostack));
        }
        asm!("dsb ish", "isb", options(nostack));
    }
}

/// `None` if it cannot be read.
pub fn instruction_at(pc: usize) -> Option<u32> {
    let mut bytes = [0; 4];
    super::read(pc, &mut bytes).then(|| u32::from_le_bytes(bytes))
}

/// Whether a fault came of using a pointer that was read from poison, perhaps with an offset added.
pub fn follows_poisoned_pointer(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    // The top byte does not survive a jump, nor always reach the handler.
    let poison = usize::from_ne_bytes([weavec_loader::abi::POISON; 8]);
    let is_poison = |value: usize| untagged(value ^ poison) >> 32 == 0;
    let machine = &context.uc_mcontext;
    // An emulator may give no address at all for one that is so far out.
    let base = || (machine.regs).get(instruction_at(machine.pc as usize)? as usize >> 5 & 31);
    // SAFETY: a fault has an address.
    match unsafe { info.si_addr() } as usize {
        _ if is_poison(machine.pc as usize) => true,
        0 => base().is_some_and(|base| is_poison(*base as usize)),
        address => is_poison(address),
    }
}
