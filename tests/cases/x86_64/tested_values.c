// Loads whose poison is sought in a register stop when their last byte is one past the end, and
// give the same results on data that only looks like poison. Writing `ecx` makes it a scratch.
//@ build: gcc -O2
//@ bug byte_into_base byte_compared byte_beside_high_byte: heap-buffer-overflow "READ of size 1"
//@ bug half_by_high_byte half_as_index half_in_range signed_half_in_range: heap-buffer-overflow "READ of size 2"
//@ bug half_compared: heap-buffer-overflow "READ of size 2"
//@ bug counter count_into_base count_compared hash hash_without_scratch: heap-buffer-overflow "READ of size 4"
//@ bug count_updated: heap-buffer-overflow "READ of size 4"
//@ bug pointer pointer_into_base pointer_into_index pointer_compared: heap-buffer-overflow "READ of size 8"
//@ bug carry_survives: heap-buffer-overflow "READ of size 4"
#include "x86_64.h"

#define FREE_ECX "; mov ecx, 0"

ACCESS(byte_into_base, 1, "movzx edi, byte ptr [rdi]; mov eax, edi" FREE_ECX)
ACCESS(byte_compared, 1, "cmp sil, [rdi]; setb al" FREE_ECX)
ACCESS(byte_beside_high_byte, 1, "add ah, [rdi]; mov r8d, 0")

ACCESS(half_by_high_byte, 2, "movsx eax, word ptr [rdi]")
ACCESS(half_as_index, 2, "movzx esi, word ptr [rdi]; add esi, 1; add eax, esi")
ACCESS(half_in_range, 2, "movzx esi, word ptr [rdi]; xor eax, esi" FREE_ECX)
ACCESS(signed_half_in_range, 2, "movsx rsi, word ptr [rdi]; xor rax, rsi" FREE_ECX)
ACCESS(half_compared, 2, "cmp word ptr [rdi], 300; setl al" FREE_ECX)

ACCESS(counter, 4, "mov eax, [rdi]; sub eax, 1")
ACCESS(count_into_base, 4, "mov edi, [rdi]; inc edi; add eax, edi" FREE_ECX)
ACCESS(count_compared, 4, "cmp dword ptr [rdi], -2; setl al" FREE_ECX)
ACCESS(count_updated, 4, "mov eax, [rdi]; add eax, 1; mov [rdi], eax")
ACCESS(hash, 4, "mov esi, [rdi]; xor eax, esi" FREE_ECX)
ACCESS(hash_without_scratch, 4, "mov esi, [rdi]; xor eax, esi")
ACCESS(carry_survives, 4, "cmp esi, 9; mov esi, [rdi]; adc eax, esi" FREE_ECX)

ACCESS(pointer, 8, "mov rax, [rdi]; add rax, 8")
ACCESS(pointer_into_base, 8, "mov rdi, [rdi]; add rdi, 8; add rax, rdi" FREE_ECX)
ACCESS(pointer_into_index, 8, "sub rdi, 24; mov rsi, [rdi + rsi * 8]; inc rsi; add rax, rsi" FREE_ECX)
ACCESS(pointer_compared, 8, "cmp qword ptr [rdi], 0; setl al" FREE_ECX)
