//! The shadow test in assembly.

/// Tests `rsi` bytes at `rdi`, changing `rax`, `rcx`, `rdx` and the flags.
///
/// It goes to the local label `8`, which must follow it, if they are addressable, and to `9` if
/// `first_bad` has to decide. It needs the operand `view = sym shadow::VIEW`.
macro_rules! test_access {
    () => {
        "
        cmp qword ptr [rip + {view} + 24], 0
        je 77f
        call weavec_test_marks
        jnz 9f
        77:
        mov rax, rdi
        sub rax, [rip + {view}]
        cmp rax, [rip + {view} + 8]
        jae 8f
        shr rax, 14
        mov rcx, [rip + {view} + 16]
        mov rcx, [rcx + rax * 8]        # the span
        test rcx, rcx
        jz 9f
        mov rax, rdi
        sub rax, [rcx]                  # the offset from its first slot
        jb 9f
        lea rdx, [rax + rsi]
        cmp rdx, [rcx + 8]
        ja 9f
        imul rax, [rcx + 16]
        cmp qword ptr [rcx + 24], 0
        je 8f                           # a live large block
        shr rax, 40                     # the slot's index
        push rax
        .cfi_adjust_cfa_offset 8
        imul rax, [rcx + 24]
        sub rdx, rax                    # where the access ends in the slot
        pop rax
        .cfi_adjust_cfa_offset -8
        lea rax, [rax + rax * 2]
        mov eax, [rcx + rax * 4 + 192]  # the slot's state
        test eax, 0x100000
        jz 9f
        and eax, 0x3ffff
        cmp rdx, rax
        ja 9f
        "
    };
}
pub(crate) use test_access;

// Sets the zero flag if none of the `rsi` bytes at `rdi` is marked, and they share a leaf. It has a
// plain name so that `test_access!` needs no operand for it. Changes `rax`, `rcx` and `rdx`.
core::arch::global_asm!(
    crate::os::hidden_function!(weavec_test_marks),
    "
    .cfi_startproc
    lea rax, [rdi + rsi - 1]
    xor rax, rdi
    shr rax, 16
    jnz 4f
    mov rax, rdi
    shr rax, 32
    cmp eax, 0x7fff
    ja 4f
    mov rdx, [rip + {view} + 24]
    mov rdx, [rdx + rax * 8]        # the directory
    test rdx, rdx
    jz 4f
    mov eax, edi
    shr eax, 16
    mov rdx, [rdx + rax * 8]        # the leaf
    test rdx, rdx
    jz 4f
    movzx eax, di
    shr eax, 5
    lea rdx, [rdx + rax * 8]        # the first word
    lea ecx, [rdi + rdi]
    and ecx, 63
    mov rax, [rdx]
    shr rax, cl
    shl rax, cl
    lea rcx, [rcx + rsi * 2]        # the bit after the last
    2:
    sub rcx, 64
    jbe 3f
    test rax, rax
    jnz 4f
    add rdx, 8
    mov rax, [rdx]
    jmp 2b
    3:
    neg ecx
    shl rax, cl
    test rax, rax
    4:
    ret
    .cfi_endproc
    ",
    view = sym super::VIEW,
);

const _: () = assert!(crate::os::ADDRESS_BITS == 47);
