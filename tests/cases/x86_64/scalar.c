// Integer, atomic and x87 accesses stop when their last byte is one past the end.
//@ build: gcc -O2
//@ build: gcc -O2 no-pie stripped
//@ bug load1 compare1 translate: heap-buffer-overflow "READ of size 1"
//@ bug load2 x87_load_control: heap-buffer-overflow "READ of size 2"
//@ bug load4 sign_extend multiply x87_load4: heap-buffer-overflow "READ of size 4"
//@ bug load8 divide push_memory into_own_base x87_add8: heap-buffer-overflow "READ of size 8"
//@ bug scaled_index index_only negative_displacement far_displacement: heap-buffer-overflow "READ of size 8"
//@ bug base_rbp base_r12 base_r13: heap-buffer-overflow "READ of size 8"
//@ bug store1 set_on_condition: heap-buffer-overflow "WRITE of size 1"
//@ bug store2 x87_store_control: heap-buffer-overflow "WRITE of size 2"
//@ bug store4 non_temporal: heap-buffer-overflow "WRITE of size 4"
//@ bug store8 pop_memory x87_store_integer: heap-buffer-overflow "WRITE of size 8"
//@ bug x87_load10: heap-buffer-overflow "READ of size 10"
//@ bug x87_store10: heap-buffer-overflow "WRITE of size 10"
//@ bug save_state: heap-buffer-overflow WRITE
//@ bug add_to_memory shift_memory exchange locked_add: heap-buffer-overflow "of size 4"
//@ bug fetch_add compare_exchange compare_exchange8: heap-buffer-overflow "of size 8"
//@ bug compare_exchange16: heap-buffer-overflow "of size 16"
//@ bug bit_far_from_base second_field after_pointer_moves: heap-buffer-overflow READ
//@ bug call_through_memory jump_through_memory: heap-buffer-overflow "READ of size 8"
//@ bug same_address_after_free: heap-use-after-free READ
//@ bug byte_swapped: heap-buffer-overflow "READ of size 4"
//@   needs: movbe
//@ ok: no_access
#include "x86_64.h"

ACCESS(load1, 1, "movzx eax, byte ptr [rdi]")
ACCESS(load2, 2, "mov ax, [rdi]")
ACCESS(load4, 4, "mov eax, [rdi]")
ACCESS(load8, 8, "mov rax, [rdi]")
ACCESS(compare1, 1, "cmp byte ptr [rdi], 9; seta al")
ACCESS(sign_extend, 4, "movsxd rax, dword ptr [rdi]")
ACCESS(multiply, 4, "imul eax, [rdi], 3")
ACCESS(divide, 8, "mov rax, -1; xor edx, edx; div qword ptr [rdi]")
ACCESS(byte_swapped, 4, "movbe eax, [rdi]")
ACCESS(translate, 1, "xchg rbx, rdi; sub rbx, 77; xlatb; mov rbx, rdi")
ACCESS(push_memory, 8, "push qword ptr [rdi]; pop rax")
ACCESS(into_own_base, 8, "mov rdi, [rdi]; mov rax, rdi")

ACCESS(scaled_index, 8, "sub rdi, 40; mov rax, [rdi + rsi * 8 + 16]")
ACCESS(index_only, 8, "mov rax, [rdi * 1]")
ACCESS(negative_displacement, 8, "add rdi, 128; mov rax, [rdi - 128]")
ACCESS(far_displacement, 8, "sub rdi, 0x7ffffffc; mov rax, [rdi + 0x7ffffffc]")
ACCESS(base_rbp, 8, "xchg rbp, rdi; mov rax, [rbp]; mov rbp, rdi")
ACCESS(base_r12, 8, "xchg r12, rdi; mov rax, [r12]; mov r12, rdi")
ACCESS(base_r13, 8, "xchg r13, rdi; mov rax, [r13]; mov r13, rdi")

ACCESS(store1, 1, "mov [rdi], ah")
ACCESS(store2, 2, "mov word ptr [rdi], 0x1234")
ACCESS(store4, 4, "mov [rdi], eax")
ACCESS(store8, 8, "mov qword ptr [rdi], -5")
ACCESS(set_on_condition, 1, "cmp esi, 3; sete byte ptr [rdi]")
ACCESS(non_temporal, 4, "movnti [rdi], eax; sfence")
ACCESS(pop_memory, 8, "push rax; pop qword ptr [rdi]")
ACCESS(add_to_memory, 4, "add [rdi], eax")
ACCESS(shift_memory, 4, "stc; rcl dword ptr [rdi], 1; setc al")

ACCESS(exchange, 4, "xchg [rdi], eax")
ACCESS(locked_add, 4, "lock add [rdi], esi")
ACCESS(fetch_add, 8, "lock xadd [rdi], rax")
ACCESS(compare_exchange, 8, "lock cmpxchg [rdi], rsi")
ACCESS(compare_exchange8, 8, "lock cmpxchg8b [rdi]")
ALIGNED_ACCESS(compare_exchange16, 16, "lock cmpxchg16b [rdi]")

#define POP_X87 "fstp qword ptr [rsp - 8]; mov rax, [rsp - 8]"
ACCESS(x87_load4, 4, "fld dword ptr [rdi]; " POP_X87)
ACCESS(x87_add8, 8, "fldpi; fadd qword ptr [rdi]; " POP_X87)
ACCESS(x87_load10, 10, "fld tbyte ptr [rdi]; " POP_X87)
ACCESS(x87_store10, 10, "fldpi; fstp tbyte ptr [rdi]")
ACCESS(x87_store_integer, 8, "fldpi; fistp qword ptr [rdi]")
ACCESS(x87_store_control, 2, "fnstcw [rdi]")
ACCESS(x87_load_control, 2, "fldcw [rdi]; fninit")

FUNCTION(save_to, "fxsave [rdi]")
SCENARIO(save_state) { save_to(vector_block(bug ? 400 : 512, 1), 0, NULL); }

// The bit number selects a word far beyond the operand.
ACCESS(bit_far_from_base, 8, "sub rdi, 256; mov ecx, 256 * 8; bt [rdi], rcx; setc al")

// Checks that are merged or dropped as redundant must lose nothing.
ACCESS(second_field, 8, "mov rax, [rdi - 16]; add rax, [rdi - 8]; add rax, [rdi]")
ACCESS(after_pointer_moves, 8, "sub rdi, 8; mov rax, [rdi]; add rdi, 8; add rax, [rdi]")

FUNCTION(read_around_call, "push rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
                           "mov rbx, rdi; mov rax, [rbx]; call rdx; mov rax, [rbx]\n"
                           "pop rbx; .cfi_def_cfa_offset 8")

static void release_as_bug(void *block) { free(bug ? block : NULL); }
SCENARIO(same_address_after_free) { show(read_around_call(filled(8), 0, release_as_bug)); }

FUNCTION(call_through, "push rax; call [rdi + rsi * 8]; pop rcx")
FUNCTION(jump_through, "jmp [rdi + rsi * 8]")

static void *table_of_one(void) {
    int (**table)(void) = malloc(sizeof *table);
    *table = getpagesize;
    return table;
}

SCENARIO(call_through_memory) { show((int)call_through(table_of_one(), bug, NULL)); }
SCENARIO(jump_through_memory) { show((int)jump_through(table_of_one(), bug, NULL)); }

FUNCTION(only_name,
         "lea rax, [rdi + 8]; nop dword ptr [rdi]; prefetcht0 [rdi]; prefetchw [rdi]; sub rax, rdi")

SCENARIO(no_access) {
    show(only_name(filled(16) + 16, 0, NULL));
    show(only_name(NULL, 0, NULL));
}
