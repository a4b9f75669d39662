// Code built for a wide stack boundary, as x264 is, realigns only where it is entered.
//@ build: gcc -O2 stripped -mpreferred-stack-boundary=6
//@ build: gcc -O2 -g -mpreferred-stack-boundary=5
//@ build: clang -O2 stripped -mstack-alignment=64
//@ bug stays_aligned: stack-buffer-overflow WRITE
#include <stdint.h>

#include "case.h"

static NOINLINE void fill(unsigned char *bytes, size_t size) {
    show((uintptr_t)opaque(bytes) % 32);
    for (size_t i = 0; i < size; i++) ((volatile unsigned char *)bytes)[i] = 1;
}

static NOINLINE void leaf(void) {
    _Alignas(32) unsigned char bytes[192];
    *(volatile uintptr_t *)opaque(bytes) = (uintptr_t)opaque(bytes) % 32;
    if (*(volatile uintptr_t *)bytes) __builtin_trap();
}

static NOINLINE void descend(int depth) {
    _Alignas(32) unsigned char bytes[64];
    fill(bytes, opaque(sizeof bytes + (bug && !depth ? 64 : 0)));
    depth ? descend(depth - 1) : leaf();
    show(checksum(bytes, sizeof bytes));
}

// Enters `descend(3)` on a boundary of 64 bytes.
SCENARIO(stays_aligned) {
    __asm__ volatile("mov %%rsp, %%rbx; and $-64, %%rsp; mov $3, %%edi; call *%0; mov %%rbx, %%rsp"
                     :
                     : "r"(descend)
                     : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
}
