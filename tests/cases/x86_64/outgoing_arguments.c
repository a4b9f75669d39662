// A stack argument stays at the stack pointer, though a local is addressed from there.
//@ build: gcc -O2 stripped
//@ ok: split_address index_above_zero
#include "x86_64.h"

long seventh(long a, long b, long c, long d, long e, long f, long g) {
    return a + b + c + d + e + f + g;
}

// Keeps 42 in a local at rsp+16, loads it into rdi as `load` says, and passes 7 on the stack.
#define CALLER(name, load)                                                                      \
    ASSEMBLY(".globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc\n"        \
             "sub rsp, 40; .cfi_adjust_cfa_offset 40; mov qword ptr [rsp + 16], 42\n" load "\n" \
             "xor esi, esi; xor edx, edx; xor ecx, ecx; xor r8d, r8d; xor r9d, r9d\n"           \
             "mov qword ptr [rsp], 7; call seventh\n"                                           \
             "add rsp, 40; .cfi_adjust_cfa_offset -40; ret; .cfi_endproc")                      \
    long name(long);

CALLER(call_after_split, "lea rax, [rsp + rdi]; add rax, 16; mov rdi, [rax]")
CALLER(call_after_index, "mov rdi, [rsp + rdi * 8]")

SCENARIO(split_address) { CHECK(call_after_split(0) == 49); }
SCENARIO(index_above_zero) { CHECK(call_after_index(2) == 49); }
