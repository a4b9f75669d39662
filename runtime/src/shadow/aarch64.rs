//! The shadow test in assembly.

/// Tests `x1` bytes at `x0`, changing `x2` to `x5`, `x30` and the flags.
///
/// It goes to the local label `8`, which must follow it, if they are addressable, and to `9` if
/// `first_bad` has to decide. It needs the operand `view = sym shadow::VIEW`.
macro_rules! test_access {
    () => {
        concat!(
            $crate::os::address_of!(x5, view),
            "
        ldr x2, [x5, 24]
        cbz x2, 77f
        bl weavec_test_marks
        cbnz x2, 9f
        77:
        add x3, x5, 8
        ldar x3, [x3]                   // the length, which publishes the base and the table
        ldr x2, [x5]
        sub x2, x0, x2
        cmp x2, x3
        b.hs 8f
        lsr x2, x2, 14
        ldr x5, [x5, 16]
        ldr x5, [x5, x2, lsl 3]         // the span, on which every later load depends
        cbz x5, 9f
        ldp x2, x4, [x5]
        subs x2, x0, x2                 // the offset from its first slot
        b.lo 9f
        add x3, x2, x1
        cmp x3, x4
        b.hi 9f
        ldp x4, x30, [x5, 16]
        cbz x30, 8f                     // a live large block
        mul x2, x2, x4
        lsr x2, x2, 40                  // the slot's index
        msub x3, x2, x30, x3            // where the access ends in the slot
        add x2, x2, x2, lsl 1
        add x5, x5, x2, lsl 2
        ldr w2, [x5, 192]               // the slot's state
        tbz w2, 20, 9f
        and w2, w2, 0x3ffff
        cmp x3, x2
        b.hi 9f
        "
        )
    };
}
pub(crate) use test_access;

// Turns the marks' root in `x2` into 0 if none of the `x1` bytes at `x0` is marked, and they share
// a leaf. It has a plain name so that `test_access!` needs no operand for it. Changes `x3` and `x4`.
core::arch::global_asm!(
    crate::os::hidden_function!(weavec_test_marks),
    "
    .cfi_startproc
    add x3, x0, x1
    sub x3, x3, 1
    eor x3, x3, x0
    lsr x3, x3, 16
    orr x3, x3, x0, lsr {address_bits}
    cbnz x3, 4f
    lsr x3, x0, 32
    ldr x2, [x2, x3, lsl 3]         // the directory
    cbz x2, 4f
    lsr w3, w0, 16
    ldr x2, [x2, x3, lsl 3]         // the leaf
    cbz x2, 4f
    ubfx x3, x0, 5, 11
    add x3, x2, x3, lsl 3           // the first word
    ubfiz x4, x0, 1, 5
    ldr x2, [x3]
    lsr x2, x2, x4
    lsl x2, x2, x4
    add x4, x4, x1, lsl 1           // the bit after the last
    2:
    subs x4, x4, 64
    b.ls 3f
    cbnz x2, 4f
    ldr x2, [x3, 8]!
    b 2b
    3:
    neg x4, x4
    lsl x2, x2, x4
    4:
    ret
    .cfi_endproc
    ",
    address_bits = const crate::os::ADDRESS_BITS,
);
