// Masked, gathered and scattered accesses count only in the lanes that are enabled.
//@ build: gcc -O2 stripped
//@ bug sse_masked_store: heap-buffer-overflow WRITE
//@ bug avx_masked_load gather_dwords gather_qwords gather_absolute: heap-buffer-overflow READ
//@   needs: avx2
//@ bug avx_masked_store: heap-buffer-overflow WRITE
//@   needs: avx2
//@ bug avx512_load_bytes avx512_operand avx512_expand avx512_widen avx512_gather: heap-buffer-overflow READ
//@   needs: avx512bw
//@ bug avx512_store_bytes avx512_store_qwords avx512_compress avx512_scatter: heap-buffer-overflow WRITE
//@   needs: avx512bw
//@ ok: avx512_leading_lanes_off
//@   needs: avx512bw
#include "x86_64.h"

typedef long (*access_t)(const volatile void *, long, const void *);

// The mask comes as bits in rsi, and as a vector at [rdx].
static long with_lanes(access_t access, const void *address, size_t lane_size, size_t lanes) {
    unsigned char mask[64] = {0};
    memset(mask, 0xFF, lanes * lane_size);
    return access(address, (1 << lanes) - 1, mask);
}

static void access_last_lanes(access_t access, size_t lane_size) {
    size_t size = 8 + 3 * lane_size;
    for (int is_poisoned = 0; is_poisoned < 2; is_poisoned++) {
        unsigned char *block = vector_block(size, is_poisoned);
        show(with_lanes(access, block + 8, lane_size, 3 + bug));
        show(with_lanes(access, block + size, lane_size, 0));
        show(checksum(block, size));
        free(block);
    }
}

// Disabled lanes do not fault, so neither may their check.
#define MASKED(name, lane_size, code)                                              \
    FUNCTION(access_##name, "xor eax, eax; " code "; vzeroupper")                  \
    SCENARIO(name) {                                                               \
        access_last_lanes(access_##name, lane_size);                               \
        show(with_lanes(access_##name, page_end() - 3 * lane_size, lane_size, 3)); \
        show(with_lanes(access_##name, NULL, lane_size, 0));                       \
    }

FUNCTION(store_selected_bytes, "movdqu xmm1, [rdx]; maskmovdqu xmm1, xmm1; sfence; xor eax, eax")
SCENARIO(sse_masked_store) { access_last_lanes(store_selected_bytes, 1); }

#define MASK256 "vmovdqu ymm1, [rdx]; "
#define MASK512 "kmovq k1, rsi; vpternlogd zmm0, zmm0, zmm0, 255; "
#define RESULT "; vmovq rax, xmm0"

MASKED(avx_masked_load, 4, MASK256 "vmaskmovps ymm0, ymm1, [rdi]" RESULT)
MASKED(avx_masked_store, 8, MASK256 "vpmaskmovq [rdi], ymm1, ymm1")
MASKED(avx512_load_bytes, 1, MASK512 "vmovdqu8 zmm0{k1}{z}, [rdi]" RESULT)
MASKED(avx512_operand, 4, MASK512 "vpaddd zmm0{k1}, zmm0, [rdi]" RESULT)
MASKED(avx512_widen, 2, MASK512 "vpmovzxwq zmm0{k1}, [rdi]" RESULT)
MASKED(avx512_store_bytes, 1, MASK512 "vmovdqu8 [rdi]{k1}, zmm0; kmovq rax, k1")
MASKED(avx512_store_qwords, 8, MASK512 "vmovdqu64 [rdi]{k1}, zmm0")

// These touch as many leading elements as there are bits set, wherever the bits are.
MASKED(avx512_expand, 4,
       "shl esi, 9; " MASK512 "vpexpandd zmm0{k1}, [rdi]; vextracti32x4 xmm0, zmm0, 2" RESULT)
MASKED(avx512_compress, 4, "shl esi, 9; " MASK512 "vpcompressd [rdi]{k1}, zmm0")

SCENARIO(avx512_leading_lanes_off) {
    unsigned char *block = vector_block(8, 1);
    access_avx512_store_bytes(block - 40, 0xFFL << 40, NULL);
    show(checksum(block, 8));
}

// Lane 1 is disabled and wild. Lane 2 names the block's last element or, as the bug, the next.
static void access_by_index(access_t access, size_t lane_size) {
    for (int is_poisoned = 0; is_poisoned < 2; is_poisoned++) {
        unsigned char *block = vector_block(20 * lane_size, is_poisoned);
        struct {
            int32_t indices[16];
            unsigned char mask[32];
        } lanes = {{-10, INT32_MAX, 9 + bug, 0, 10, 11, 12, 13}, {0}};
        memset(lanes.mask, 0xFF, 4 * lane_size);
        memset(lanes.mask + lane_size, 0, lane_size);
        show(access(block + 10 * lane_size, 0xD, &lanes));
        show(checksum(block, 20 * lane_size));
    }
}

#define INDEXED(name, lane_size, code)           \
    FUNCTION(access_##name, code "; vzeroupper") \
    SCENARIO(name) { access_by_index(access_##name, lane_size); }

#define LANES256 "vmovdqu ymm2, [rdx]; vmovdqu ymm1, [rdx + 64]; vpxor xmm0, xmm0, xmm0; "
#define LANES512 "vmovdqu32 zmm18, [rdx]; " MASK512

INDEXED(gather_dwords, 4, LANES256 "vpgatherdd ymm0, [rdi + ymm2 * 4], ymm1" RESULT)
INDEXED(gather_qwords, 8,
        LANES256 "sub rdi, 24; vgatherdpd ymm0, [rdi + xmm2 * 8 + 24], ymm1" RESULT)
INDEXED(gather_absolute, 8,
        LANES256
        "vpmovsxdq ymm2, xmm2; vpsllq ymm2, ymm2, 3; vmovq xmm3, rdi; vpbroadcastq ymm3, xmm3\n"
        "vpaddq ymm2, ymm2, ymm3; vpgatherqq ymm0, [ymm2 * 1], ymm1" RESULT)
INDEXED(avx512_gather, 4, LANES512 "vpgatherdd zmm0{k1}, [rdi + zmm18 * 4]" RESULT)
INDEXED(avx512_scatter, 4, LANES512 "vpscatterdd [rdi + zmm18 * 4]{k1}, zmm0; kmovq rax, k1")
