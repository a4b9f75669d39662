// Every addressing form, pair and atomic stops when its last byte is past the end.
//@ build: gcc -O2 -march=armv8.4-a
//@ bug load1 sign_extend1: heap-buffer-overflow "READ of size 1"
//@ bug load2 sign_extend2: heap-buffer-overflow "READ of size 2"
//@ bug load4 sign_extend4 float4: heap-buffer-overflow "READ of size 4"
//@ bug load8 into_own_base into_zero unprivileged acquire acquire_pc acquire_unscaled: heap-buffer-overflow "READ of size 8"
//@ bug scaled far unscaled pre_index post_index: heap-buffer-overflow "READ of size 8"
//@ bug indexed shifted_index unsigned_index signed_index: heap-buffer-overflow "READ of size 8"
//@ bug base_x16 base_x17 base_x30 base_x29 index_x16 tagged: heap-buffer-overflow "READ of size 8"
//@ bug authenticated: heap-buffer-overflow "READ of size 8"
//@ bug pair4 pair_signed: heap-buffer-overflow "READ of size 8"
//@ bug pair8 pair_pre_index pair_post_index pair_non_temporal: heap-buffer-overflow "READ of size 16"
//@ bug store1: heap-buffer-overflow "WRITE of size 1"
//@ bug store2: heap-buffer-overflow "WRITE of size 2"
//@ bug store4: heap-buffer-overflow "WRITE of size 4"
//@ bug store8 store_pre_index store_post_index store_indexed store_tagged release: heap-buffer-overflow "WRITE of size 8"
//@ bug store_pair store_pair_pre_index: heap-buffer-overflow "WRITE of size 16"
//@ bug atomic_add swap compare_swap exclusive: heap-buffer-overflow "of size 8"
//@ bug atomic_byte: heap-buffer-overflow "of size 1"
//@ bug compare_swap_pair exclusive_pair: heap-buffer-overflow "of size 16"
//@ bug zero_line: heap-buffer-overflow WRITE
//@ ok: no_access
#include "arm64.h"

ACCESS(load1, 1, "ldrb w3, [x0]")
ACCESS(load2, 2, "ldrh w3, [x0]")
ACCESS(load4, 4, "ldr w3, [x0]")
ACCESS(load8, 8, "ldr x3, [x0]")
ACCESS(sign_extend1, 1, "ldrsb x3, [x0]")
ACCESS(sign_extend2, 2, "ldrsh w3, [x0]")
ACCESS(sign_extend4, 4, "ldrsw x3, [x0]")
ACCESS(float4, 4, "ldr s0, [x0]; fmov w3, s0")
ACCESS(into_own_base, 8, "ldr x0, [x0]; mov x3, x0")
ACCESS(into_zero, 8, "ldr xzr, [x0]")
ACCESS(unprivileged, 8, "ldtr x3, [x0]")
ALIGNED_ACCESS(acquire, 8, "ldar x3, [x0]")
ALIGNED_ACCESS(acquire_pc, 8, "ldapr x3, [x0]")
ALIGNED_ACCESS(acquire_unscaled, 8, "add x0, x0, 24; ldapur x3, [x0, -24]")

// A form with writeback adds how far its base moved to the result.
#define MOVED(code) "mov x4, x0; " code "; sub x4, x0, x4; add x3, x3, x4"

ACCESS(scaled, 8, "sub x0, x0, 40; ldr x3, [x0, 40]")
ACCESS(far, 8, "mov x4, 32760; sub x0, x0, x4; ldr x3, [x0, 32760]")
ACCESS(unscaled, 8, "add x0, x0, 256; ldur x3, [x0, -256]")
ACCESS(pre_index, 8, "sub x0, x0, 255; " MOVED("ldr x3, [x0, 255]!"))
ACCESS(post_index, 8, MOVED("ldr x3, [x0], 200"))
ACCESS(indexed, 8, "sub x0, x0, 3; ldr x3, [x0, x1]")
ACCESS(shifted_index, 8, "sub x0, x0, 24; ldr x3, [x0, x1, lsl 3]")
ACCESS(unsigned_index, 8, "sub x0, x0, 24; movk x1, 9, lsl 32; ldr x3, [x0, w1, uxtw 3]")
ACCESS(signed_index, 8, "add x0, x0, 24; neg w1, w1; ldr x3, [x0, w1, sxtw 3]")
ACCESS(base_x16, 8, "mov x16, x0; mov x0, 0; ldr x3, [x16]")
ACCESS(base_x17, 8, "mov x17, x0; mov x16, 5; ldr x3, [x17]; add x3, x3, x16")
ACCESS(base_x29, 8, "mov x4, x29; mov x29, x0; ldr x3, [x29]; mov x29, x4")
ACCESS(base_x30, 8, "mov x4, x30; .cfi_register x30, x4; mov x30, x0; ldr x3, [x30]; mov x30, x4")
ACCESS(index_x16, 8, "mov x16, x0; mov x0, 0; ldr x3, [x0, x16]")
ACCESS(tagged, 8, "movz x4, 0xAB00, lsl 48; orr x0, x0, x4; ldr x3, [x0]")
ACCESS(authenticated, 8, "add x0, x0, 4096; pacdza x0; ldraa x3, [x0, -4096]")

ACCESS(pair4, 8, "ldp w3, w4, [x0]; add x3, x3, x4")
ACCESS(pair_signed, 8, "ldpsw x3, x4, [x0]; add x3, x3, x4")
ACCESS(pair8, 16, "add x0, x0, 512; ldp x3, x0, [x0, -512]; add x3, x3, x0")
ACCESS(pair_pre_index, 16, "sub x0, x0, 504; " MOVED("ldp x5, x3, [x0, 504]!"))
ACCESS(pair_post_index, 16, MOVED("ldp x5, x3, [x0], 64"))
ACCESS(pair_non_temporal, 16, "ldnp x4, x3, [x0]")

ACCESS(store1, 1, "strb w3, [x0]")
ACCESS(store2, 2, "strh w3, [x0]")
ACCESS(store4, 4, "str wzr, [x0]")
ACCESS(store8, 8, "str x3, [x0]")
ACCESS(store_pre_index, 8, "add x0, x0, 16; " MOVED("str x1, [x0, -16]!"))
ACCESS(store_post_index, 8, MOVED("str x1, [x0], -16"))
ACCESS(store_indexed, 8, "sub x0, x0, 24; str x1, [x0, x1, lsl 3]")
ACCESS(store_tagged, 8, "orr x0, x0, 0xFF00000000000000; str x1, [x0]")
ACCESS(store_pair, 16, "stp x1, x3, [x0]")
ACCESS(store_pair_pre_index, 16, "add x0, x0, 32; " MOVED("stp x1, xzr, [x0, -32]!"))
ALIGNED_ACCESS(release, 8, "stlr x1, [x0]")

ALIGNED_ACCESS(atomic_add, 8, "ldaddal x1, x3, [x0]")
ALIGNED_ACCESS(atomic_byte, 1, "stsetb w1, [x0]")
ALIGNED_ACCESS(swap, 8, "swp x1, x3, [x0]")
ALIGNED_ACCESS(compare_swap, 8, "casal x3, x1, [x0]")
ALIGNED_ACCESS(compare_swap_pair, 16, "mov x2, 0; mov x4, 1; mov x5, 2; casp x2, x3, x4, x5, [x0]")
ALIGNED_ACCESS(exclusive, 8, "1: ldaxr x3, [x0]; add x3, x3, x1; stlxr w4, x3, [x0]; cbnz w4, 1b")
ALIGNED_ACCESS(exclusive_pair, 16, "1: ldxp x3, x5, [x0]; stxp w4, x5, x3, [x0]; cbnz w4, 1b")

FUNCTION(line_size, "mrs x0, dczid_el0; and x0, x0, 15; mov x1, 4; lsl x0, x1, x0")
FUNCTION(zero_line_at, "dc zva, x0")

// It clears the whole line that its address lies in.
SCENARIO(zero_line) {
    size_t size = line_size(NULL, 0, NULL);
    unsigned char *block = memset(memalign(size, size - bug), 1, size - bug);
    zero_line_at(block + 5, 0, NULL);
    show(checksum(block, size - 1));
}

FUNCTION(only_addresses, "prfm pldl1keep, [x0]; prfum pstl1strm, [x0, 1]; add x0, x1, 4")

SCENARIO(no_access) {
    show(only_addresses(filled(8) + 8, 3, NULL));
    show(only_addresses(page_end(), 3, NULL));
}
