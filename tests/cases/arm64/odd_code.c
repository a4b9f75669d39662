// Code that depends on where it lies, or on what happens between two of its instructions.
//@ build: gcc -O2 -mbranch-protection=standard
//@ build: clang -O2 lld no-pie stripped
//@ bug literal_pool page_pair own_address byte_table short_branches: heap-buffer-overflow READ
//@ bug signed_return: heap-buffer-overflow READ
//@   symbols: "in scenario_"
//@ bug tagged_call: heap-buffer-overflow "WRITE of size 25"
//@ ok: contended_exclusives
#include "arm64.h"
#include "sweep.h"

#define PLANTED "ldrb w9, [x0]; "

static void run(long (*function)(const volatile void *, long, const void *), long argument) {
    show(function(planted_block + PLANTED_SIZE - 1 + bug, argument, NULL));
}

// The pool holds words that would decode as loads and branches.
FUNCTION(read_pool, PLANTED "ldr x0, 1f; ldrsw x1, 2f; ldr d0, 1f; fmov x2, d0; b 3f\n"
                    ".balign 8; 1: .quad 0x14000001F9400000; 2: .word 0xD65F03C0\n"
                    "3: add x0, x0, x1; add x0, x0, x2, lsr 1")
SCENARIO(literal_pool) { run(read_pool, 0); }

__attribute__((used)) static const long far_value = 1234;
FUNCTION(read_far_value, "adrp x1, far_value; " PLANTED "ldr x0, [x1, :lo12:far_value]")
SCENARIO(page_pair) { run(read_far_value, 0); }

FUNCTION(address_of_itself, "1: " PLANTED "adr x0, 1b; sub x0, x0, x1")
SCENARIO(own_address) { run(address_of_itself, (long)opaque(&address_of_itself)); }

// A byte counts instructions from a label, which no longer holds once checks lie between them.
FUNCTION(by_byte_table, "adrp x2, 9f; add x2, x2, :lo12:9f; ldrb w2, [x2, w1, uxtw]; adr x3, 1f\n"
                        "add x2, x3, w2, sxtb 2; br x2\n"
                        "1: bti j; mov x0, 10; ret\n"
                        "2: bti j; .rept 60; ldrb w9, [x0, -1]!; .endr; mov x0, x9; ret\n"
                        "3: bti j; " PLANTED "mov x0, x9\n"
                        ".pushsection .rodata; 9: .byte 0, (2b - 1b) / 4, (3b - 1b) / 4; .popsection")
SCENARIO(byte_table) {
    show(by_byte_table(NULL, 0, NULL));
    show(by_byte_table(filled(60) + 60, 1, NULL));
    run(by_byte_table, 2);
}

// Checks put the targets beyond the reach of `tbz`, in both directions.
FUNCTION(across_long_code, "mov x3, 0; 1: tbnz x1, 0, 2f; mov x4, x2\n"
                           ".rept 4000; ldr x4, [x4]; add x3, x3, 1; .endr\n"
                           "2: lsr x1, x1, 1; tbz x1, 1, 1b; " PLANTED "mov x0, x3")
SCENARIO(short_branches) {
    void **cycle = opaque(malloc(sizeof *cycle));
    *cycle = cycle;
    show(across_long_code(planted_block + PLANTED_SIZE - 1 + bug, 0x12, cycle));
}

FUNCTION(with_signed_return,
         "paciasp; .cfi_negate_ra_state; stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16\n"
         ".cfi_offset x29, -16; .cfi_offset x30, -8; " PLANTED "mov x0, x9\n"
         "ldp x29, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
         "autiasp; .cfi_negate_ra_state")
SCENARIO(signed_return) { show(with_signed_return(planted_block + PLANTED_SIZE - 1 + bug, 0, NULL)); }

SCENARIO(tagged_call) {
    uintptr_t tagged = (uintptr_t)planted_block | (uintptr_t)0x5A << 56;
    show(checksum(memset((void *)opaque(tagged), 1, PLANTED_SIZE + bug), PLANTED_SIZE));
}

// The counter's last byte is the poison byte, so every probe of it goes to the runtime.
FUNCTION(count_up, "1: ldaxr x3, [x0]; add x3, x3, 1; stlxr w4, x3, [x0]; cbnz w4, 1b\n"
                   "subs x1, x1, 1; b.ne 1b")

static void *count_many(void *counter) { return (void *)count_up(counter, 50000, NULL); }

SCENARIO(contended_exclusives) {
    uint64_t *counter = opaque(malloc(sizeof *counter));
    *counter = (uint64_t)POISON << 56;
    pthread_t other = start_thread(count_many, counter);
    count_many(counter);
    join_thread(other);
    show(*counter);
}
