// At -Oz Clang moves repeated instructions into functions that still name their caller's locals.
//@ build: clang -Oz
//@ build: clang -Oz stripped
//@ ok: shared_frames
//@ ok: stores_for_caller
#include "arm64.h"

static NOINLINE void mix(char *small, char *large, long *sum, int by) {
    memset(small, by, 24);
    memset(large, by + 1, 40);
    *opaque(sum) += by;
}

#define USER(n)                                      \
    static NOINLINE long user_##n(int by) {          \
        char small[24], large[40];                   \
        long sum = n;                                \
        mix(small, large, &sum, by);                 \
        sum += checksum(opaque(large + n), 40 - n);  \
        mix(small, large, &sum, by);                 \
        return sum * n + checksum(small + n, 4 + n); \
    }
USER(1)
USER(2)
USER(3)
USER(4)

SCENARIO(shared_frames) {
    for (int by = 0; by < opaque(3); by++) show(user_1(by) + user_2(by) + user_3(by) + user_4(by));
}

// Nothing in the lender's own code shows that its word at `sp` is shared.
FUNCTION(borrower, "str x1, [sp]")
FUNCTION(takes_address, "str xzr, [x0]")
FUNCTION(lender,
         "sub sp, sp, 48; .cfi_def_cfa_offset 48; stp x29, x30, [sp, 32]; add x29, sp, 32\n"
         ".cfi_def_cfa x29, 16; .cfi_offset x30, -8; .cfi_offset x29, -16\n"
         "mov x0, sp; bl takes_address; bl borrower; ldr x0, [sp]\n"
         ".cfi_def_cfa sp, 48; ldp x29, x30, [sp, 32]; add sp, sp, 48\n"
         ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30")

SCENARIO(stores_for_caller) { show(lender(NULL, 7, NULL)); }
