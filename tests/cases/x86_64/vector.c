// MMX, SSE, AVX and AVX-512 accesses are checked at their real width.
//@ build: gcc -O2 stripped
//@ bug sse_insert_byte: heap-buffer-overflow "READ of size 1"
//@ bug sse_scalar sse_widen: heap-buffer-overflow "READ of size 4"
//@ bug mmx_load sse_high_half: heap-buffer-overflow "READ of size 8"
//@ bug sse_load sse_aligned_operand: heap-buffer-overflow "READ of size 16"
//@ bug sse_extract_word: heap-buffer-overflow "WRITE of size 2"
//@ bug sse_store sse_non_temporal sse_aligned_store_past_end: heap-buffer-overflow "WRITE of size 16"
//@ bug sse_aligned_load_past_end: heap-buffer-overflow "READ of size 16"
//@ bug avx_load avx_aligned_load avx_operand: heap-buffer-overflow "READ of size 32"
//@   needs: avx2
//@ bug avx_broadcast: heap-buffer-overflow "READ of size 4"
//@   needs: avx2
//@ bug avx_low_halves: heap-buffer-overflow "READ of size 8"
//@   needs: avx2
//@ bug avx_store avx_store_over_redzone: heap-buffer-overflow "WRITE of size 32"
//@   needs: avx2
//@ bug avx_extract: heap-buffer-overflow "WRITE of size 16"
//@   needs: avx2
//@ bug avx512_load avx512_scaled_displacement: heap-buffer-overflow "READ of size 64"
//@   needs: avx512f
//@ bug avx512_broadcast_operand: heap-buffer-overflow "READ of size 4"
//@   needs: avx512f
//@ bug avx512_store avx512_store_over_redzone: heap-buffer-overflow "WRITE of size 64"
//@   needs: avx512f
//@ bug avx512_narrowing_store: heap-buffer-overflow "WRITE of size 16"
//@   needs: avx512f
#include "x86_64.h"

#define ONES "pcmpeqb xmm0, xmm0; "
#define RESULT "; movq rax, xmm0"

ACCESS(mmx_load, 8, "movq mm0, [rdi]; movq rax, mm0; emms")
ACCESS(sse_scalar, 4, "movss xmm0, [rdi]" RESULT)
ACCESS(sse_insert_byte, 1, ONES "pinsrb xmm0, [rdi], 1" RESULT)
ACCESS(sse_widen, 4, "pmovzxbd xmm0, [rdi]" RESULT)
ACCESS(sse_high_half, 8, ONES "movhps xmm0, [rdi]; psrldq xmm0, 4" RESULT)
ACCESS(sse_load, 16, "movdqu xmm0, [rdi]" RESULT)
ACCESS(sse_extract_word, 2, ONES "pextrw [rdi], xmm0, 1")
ACCESS(sse_store, 16, ONES "movups [rdi], xmm0")
ALIGNED_ACCESS(sse_aligned_operand, 16, ONES "paddd xmm0, [rdi]" RESULT)
ALIGNED_ACCESS(sse_non_temporal, 16, ONES "movntdq [rdi], xmm0; sfence")

// An aligned load may run past the end if it starts inside. A store may not.
FUNCTION(load_aligned, "movdqa xmm0, [rdi]; pextrb eax, xmm0, 0")
FUNCTION(store_aligned, ONES "movdqa [rdi], xmm0")
SCENARIO(sse_aligned_load_past_end) { show(load_aligned(vector_block(17 - bug, 0) + 16, 0, NULL)); }
SCENARIO(sse_aligned_store_past_end) { store_aligned(vector_block(32 - bug, 0) + 16, 0, NULL); }

#define ONES256 "vpcmpeqb ymm0, ymm0, ymm0; "
#define RESULT256 "; vextracti128 xmm0, ymm0, 1; vmovq rax, xmm0; vzeroupper"

ACCESS(avx_load, 32, "vmovdqu ymm0, [rdi]" RESULT256)
ALIGNED_ACCESS(avx_aligned_load, 32, "vmovdqa ymm0, [rdi]" RESULT256)
ACCESS(avx_operand, 32, ONES256 "vpaddd ymm0, ymm0, [rdi]" RESULT256)
ACCESS(avx_broadcast, 4, "vbroadcastss ymm0, dword ptr [rdi]" RESULT256)
ACCESS(avx_store, 32, ONES256 "vmovdqu [rdi], ymm0; vzeroupper")
ACCESS(avx_extract, 16, ONES256 "vextracti128 [rdi], ymm0, 1; vzeroupper")

// The last 8 bytes of these loads are discarded, and may lie past the end.
FUNCTION(low_halves, "vmovddup ymm0, [rdi]; vpunpcklbw ymm0, ymm0, [rdi]" RESULT256)
SCENARIO(avx_low_halves) { show(low_halves(vector_block(bug ? 8 : 32, 0) + 8, 0, NULL)); }

#define ONES512 "vpternlogd zmm20, zmm20, zmm20, 255; "
#define RESULT512 "; vextracti32x4 xmm0, zmm20, 3; vmovq rax, xmm0"

ACCESS(avx512_load, 64, "vmovdqu64 zmm20, [rdi]" RESULT512)
ACCESS(avx512_scaled_displacement, 64, "sub rdi, 192; vmovdqu64 zmm20, [rdi + 192]" RESULT512)
ACCESS(avx512_broadcast_operand, 4, ONES512 "vpaddd zmm20, zmm20, dword ptr [rdi]{1to16}" RESULT512)
ACCESS(avx512_store, 64, ONES512 "vmovdqu64 [rdi], zmm20")
ACCESS(avx512_narrowing_store, 16, ONES512 "vpmovdb [rdi], zmm20")

// The store's first and last bytes can both be addressable, in different blocks.
static void store_among_small_blocks(long (*store)(const volatile void *, long, const void *),
                                     size_t width) {
    unsigned char *blocks[32];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(bug ? 16 : 8 + width);
    store(blocks[16] + 8, 0, NULL);
}

SCENARIO(avx_store_over_redzone) { store_among_small_blocks(access_avx_store, 32); }
SCENARIO(avx512_store_over_redzone) { store_among_small_blocks(access_avx512_store, 64); }
