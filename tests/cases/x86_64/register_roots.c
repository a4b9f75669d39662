// A pointer that lives only in another thread's register keeps its released block out of use.
//@ build: gcc -O2 stripped
//@ peak-mib: 256
//@ bug use_general use_sse use_red_zone use_saved_while_blocked: heap-use-after-free READ
//@ bug free_general free_sse free_red_zone free_saved_while_blocked: double-free
//@ bug use_avx: heap-use-after-free READ
//@   needs: avx2
//@ bug free_avx: double-free
//@   needs: avx2
//@ bug use_avx512: heap-use-after-free READ
//@   needs: avx512f
//@ bug free_avx512: double-free
//@   needs: avx512f
//@ bug use_unstoppable: heap-use-after-free READ
//@   peak-mib: 2048
//@   notes: WeaveC
//@ bug free_unstoppable: double-free
//@   peak-mib: 2048
//@   notes: WeaveC
#include "roots.h"
#include "x86_64.h"

// `keep` moves the pointer out of rsi, and `fetch` brings it back in rax.
#define HELD_IN(name, keep, wait, fetch)                                                     \
    FUNCTION(hold_in_##name, "not rsi; " keep "; xor esi, esi; mov dword ptr [rdi], 1\n"     \
                             "1: " wait "; cmp dword ptr [rdx], 0; je 1b; " fetch)           \
    static void *hold_##name(void *unused) {                                                 \
        return (void)unused, (void *)hold_in_##name(&is_held, disguised_victim, &is_wanted); \
    }                                                                                        \
    THREAD_ROOT(name, hold_##name)

HELD_IN(general, "mov r11, rsi", "pause", "mov rax, r11")
HELD_IN(red_zone, "mov [rsp - 128], rsi", "pause", "mov rax, [rsp - 128]")
HELD_IN(sse, "pinsrq xmm9, rsi, 1", "pause", "pextrq rax, xmm9, 1")
HELD_IN(avx, "vmovq xmm0, rsi; vinserti128 ymm9, ymm9, xmm0, 1; vpxor xmm0, xmm0, xmm0", "pause",
        "vextracti128 xmm0, ymm9, 1; vmovq rax, xmm0; vzeroupper")
HELD_IN(avx512, "vmovq xmm0, rsi; vinserti32x4 zmm29, zmm29, xmm0, 3; vpxor xmm0, xmm0, xmm0",
        "pause", "vextracti32x4 xmm0, zmm29, 3; vmovq rax, xmm0")
HELD_IN(saved_while_blocked, "push r15; push rbx; push rbx; mov r15, rsi; mov rbx, rdx",
        "mov edi, 20000; call usleep@PLT; mov rdx, rbx", "mov rax, r15; pop rbx; pop rbx; pop r15")

// This thread blocks every signal by a bare system call, so no sweep can see its registers.
HELD_IN(unstoppable,
        "mov r8, rsi; mov r9, rdi; push rdx; push -1\n"
        "mov eax, 14; xor edi, edi; mov rsi, rsp; xor edx, edx; mov r10d, 8; syscall\n"
        "pop rax; pop rdx; mov rdi, r9",
        "pause", "mov rax, r8")
