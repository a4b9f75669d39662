// Compilers load both arms of a selection, so a load that only feeds a cmov counts only when chosen.
//@ build: gcc -O2 stripped
//@ bug memory_operand loaded_source loaded_destination flags_set_first: heap-buffer-overflow READ
//@ bug also_used_elsewhere: heap-buffer-overflow READ
#include "x86_64.h"

// The block holds two words, and rsi chooses the third.
#define SELECT(name, code)                                 \
    FUNCTION(select_##name, code)                          \
    SCENARIO(name) {                                       \
        show(select_##name(filled(16), bug, NULL));        \
        show(select_##name(vector_block(24, 1), 1, NULL)); \
    }

SELECT(memory_operand, "mov rax, [rdi + 8]; test esi, esi; cmovne rax, [rdi + 16]")
SELECT(loaded_source,
       "mov rax, [rdi + 8]; mov rcx, [rdi + 16]; test esi, esi; cmovne rax, rcx; xor ecx, ecx")
SELECT(loaded_destination, "mov rax, [rdi + 16]; test esi, esi; cmove rax, [rdi + 8]")
SELECT(flags_set_first,
       "cmp esi, 1; mov ecx, [rdi + 16]; mov eax, [rdi + 8]; cmove eax, ecx; xor ecx, ecx")

FUNCTION(select_and_add,
         "mov rcx, [rdi + 16]; xor eax, eax; test esi, esi; cmovne rax, rcx; add rax, rcx")
SCENARIO(also_used_elsewhere) { show(select_and_add(filled(bug ? 16 : 24), 0, NULL)); }
