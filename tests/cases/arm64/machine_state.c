// A check changes no register, even when it goes all the way into the runtime.
//@ build: gcc -O2
//@ ok: general flags vectors float_status scalable
//@ ok: vectors_without_sve
//@   emulator: -cpu cortex-a53
#include "arm64.h"

#define GENERAL "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18"
#define HALF "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL HALF ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EACH(numbers, code) ".irp n, " numbers "\n" code "\n.endr\n"
#define SAVING_D8_TO_D15(code)                                                             \
    "sub sp, sp, 64; .cfi_def_cfa_offset 64\n"                                             \
    EACH("8,9,10,11,12,13,14,15", "str d\\n, [sp, 8 * (\\n - 8)]") code                    \
    EACH("8,9,10,11,12,13,14,15", "ldr d\\n, [sp, 8 * (\\n - 8)]") "add sp, sp, 64; .cfi_def_cfa_offset 0"

#define LOAD "ldr xzr, [x0]\n"

FUNCTION(keep_general, EACH(GENERAL, "mov x\\n, \\n") LOAD "mov x0, 0\n"
                       EACH(GENERAL, "add x0, x\\n, x0, lsl 3"))
FUNCTION(keep_flags, "lsl x1, x1, 28; msr nzcv, x1\n" LOAD "mrs x0, nzcv")
FUNCTION(keep_float_status, "msr fpsr, x1\n" LOAD "mrs x0, fpsr")
FUNCTION(keep_vectors,
         SAVING_D8_TO_D15(EACH(ALL, "movi v\\n\\().16b, \\n + 1") LOAD "mov x0, 0\n"
                          EACH(ALL, "mov x1, v\\n\\().d[1]; add x0, x1, x0, lsl 1")))
FUNCTION(keep_scalable,
         ".arch_extension sve\n" SAVING_D8_TO_D15("ptrue p0.b, vl7; wrffr p0.b\n" EACH(ALL, "index z\\n\\().b, \\n - 16, 1")
                          EACH(HALF, "mov x1, \\n + 9; whilelo p\\n\\().b, xzr, x1") LOAD "mov x0, 0\n"
                          EACH(HALF, "lsl x0, x0, 1; incp x0, p\\n\\().b")
                          "rdffr p0.b; incp x0, p0.b; ptrue p0.b\n"
                          EACH(ALL, "uaddv d0, p0, z\\n\\().b; fmov x1, d0; add x0, x1, x0, lsl 1")))

// Data that looks like poison: in the heap the quick test passes it, and on a stack only unwinding.
static void on_poison(long (*run)(const volatile void *, long, const void *), long argument) {
    unsigned char frame[64];
    memset(frame, POISON, sizeof frame);
    show(run(vector_block(64, 1), argument, NULL));
    show(run(opaque(frame + 24), argument, NULL));
}

SCENARIO(general) { on_poison(keep_general, 0); }
SCENARIO(vectors) { on_poison(keep_vectors, 0); }
SCENARIO(vectors_without_sve) { on_poison(keep_vectors, 0); }
SCENARIO(scalable) { on_poison(keep_scalable, 0); }
SCENARIO(float_status) { on_poison(keep_float_status, 0x15); }

SCENARIO(flags) {
    for (long flags = 0; flags < 16; flags++) on_poison(keep_flags, flags);
}
