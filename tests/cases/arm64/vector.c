// NEON and SVE accesses stop at a block's end, and lanes that are switched off touch nothing.
//@ build: gcc -O2 -march=armv8.2-a+sve
//@ bug lane: heap-buffer-overflow "READ of size 4"
//@ bug replicate half_register: heap-buffer-overflow "READ of size 8"
//@ bug whole indexed by_register: heap-buffer-overflow "READ of size 16"
//@ bug pair two_registers: heap-buffer-overflow "READ of size 32"
//@ bug four_interleaved: heap-buffer-overflow "READ of size 64"
//@ bug three_interleaved three_lanes: heap-buffer-overflow READ
//@ bug store_lane: heap-buffer-overflow "WRITE of size 2"
//@ bug store_whole: heap-buffer-overflow "WRITE of size 16"
//@ bug store_pair: heap-buffer-overflow "WRITE of size 32"
//@ bug store_four store_three: heap-buffer-overflow WRITE
//@ bug sve_bytes sve_indexed sve_widening: heap-buffer-overflow READ
//@ bug sve_replicate sve_gather sve_gather_words sve_gather_pointers: heap-buffer-overflow READ
//@ bug sve_store sve_narrowing: heap-buffer-overflow WRITE
//@ bug sve_scatter sve_scatter_signed: heap-buffer-overflow WRITE
//@ ok: sve_no_lanes sve_first_fault
#include "arm64.h"

#define SUM "; addv b0, v0.16b; fmov w3, s0"
#define THREES "movi v0.16b, 3; movi v1.16b, 4; movi v2.16b, 5; movi v3.16b, 6; "

ACCESS(lane, 4, THREES "ld1 {v0.s}[2], [x0]" SUM)
ACCESS(three_lanes, 6, THREES "ld3 {v0.h-v2.h}[1], [x0]" SUM)
ACCESS(replicate, 8, "ld1r {v0.2d}, [x0]" SUM)
ACCESS(half_register, 8, "ld1 {v0.8b}, [x0]" SUM)
ACCESS(whole, 16, "ldr q0, [x0]" SUM)
ACCESS(indexed, 16, "sub x0, x0, 48; ldr q0, [x0, x1, lsl 4]" SUM)
ACCESS(by_register, 16, "ld1 {v0.16b}, [x0], x1" SUM)
ACCESS(pair, 32, "ldp q1, q0, [x0], 32" SUM)
ACCESS(two_registers, 32, "ld1 {v31.4s, v0.4s}, [x0], 32" SUM)
ACCESS(three_interleaved, 48, "ld3 {v0.16b-v2.16b}, [x0]" SUM)
ACCESS(four_interleaved, 64, "ld4 {v0.4s-v3.4s}, [x0], 64" SUM)
ACCESS(store_lane, 2, THREES "st1 {v0.h}[7], [x0]")
ACCESS(store_whole, 16, THREES "str q0, [x0]")
ACCESS(store_pair, 32, THREES "stp q0, q1, [x0]")
ACCESS(store_three, 24, THREES "st3 {v0.8b-v2.8b}, [x0]")
ACCESS(store_four, 64, THREES "st1 {v0.2d-v3.2d}, [x0], x1")

// Only the first lanes are on, so the vector itself always reaches past the block.
#define SVE_SUM "; ptrue p1.b; uaddv d0, p1, z0.b; fmov x3, d0"

ACCESS(sve_bytes, 3, "whilelo p0.b, xzr, x1; ld1b z0.b, p0/z, [x0]" SVE_SUM)
ACCESS(sve_indexed, 12, "ptrue p0.s, vl3; sub x0, x0, 12; ld1w z0.s, p0/z, [x0, x1, lsl 2]" SVE_SUM)
ACCESS(sve_widening, 3, "ptrue p0.s, vl3; addvl x0, x0, -1; ld1b z0.s, p0/z, [x0, 4, mul vl]" SVE_SUM)
ACCESS(sve_replicate, 4, "ptrue p0.s; ld1rw z0.s, p0/z, [x0]" SVE_SUM)
ACCESS(sve_gather, 24, "ptrue p0.d, vl2; index z1.d, 0, 2; ld1d z0.d, p0/z, [x0, z1.d, lsl 3]" SVE_SUM)
ACCESS(sve_gather_words, 14, "ptrue p0.s, vl3; index z1.s, 0, 3; ld1h z0.s, p0/z, [x0, z1.s, uxtw 1]" SVE_SUM)
ACCESS(sve_gather_pointers, 20, "ptrue p0.d, vl2; index z1.d, x0, 8; ld1w z0.d, p0/z, [z1.d, 8]" SVE_SUM)
ACCESS(sve_scatter_signed, 4, "ptrue p0.s, vl4; index z1.s, -9, 1; add x0, x0, 9; st1b z1.s, p0, [x0, z1.s, sxtw]")
ACCESS(sve_store, 5, "ptrue p0.b, vl5; index z0.b, 1, 1; st1b z0.b, p0, [x0]")
ACCESS(sve_narrowing, 6, "ptrue p0.s, vl3; index z0.s, 1, 1; st1h z0.s, p0, [x0]")
ACCESS(sve_scatter, 24, "ptrue p0.d, vl2; index z1.d, 0, 2; st1d z1.d, p0, [x0, z1.d, lsl 3]")

FUNCTION(no_lanes, "pfalse p0.b; ld1b z0.b, p0/z, [x0]; st1b z0.b, p0, [x0]; ld1rb z0.b, p0/z, [x0];"
                   "ld1b z0.d, p0/z, [x0, z0.d]; mov x0, x1")

SCENARIO(sve_no_lanes) {
    show(no_lanes(filled(8) + 8, 3, NULL));
    show(no_lanes(page_end(), 3, NULL));
}

// As `strlen` does, it reads ahead on purpose.
FUNCTION(first_byte, "setffr; ptrue p0.b; ldff1b z0.b, p0/z, [x0]; umov w0, v0.b[0]")

SCENARIO(sve_first_fault) {
    show(first_byte(filled(5) + 4, 0, NULL));
    show(first_byte(page_end() - 1, 0, NULL));
}
