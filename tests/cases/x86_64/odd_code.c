// What hand-written assembly and JITs do, and compilers do not.
//@ build: gcc -O2
//@ build: gcc -O2 stripped
//@ build: gcc -O2 no-pie stripped no-unwind
//@ build: gcc -O2 stripped -fcf-protection -Wl,-z,ibtplt
//@ bug table_inside_function table_after_call jump_table_in_text: heap-buffer-overflow READ
//@ bug no_unwind_table falls_into_next short_branches jit_calls_back: heap-buffer-overflow READ
//@ ok: table_between_functions jump_over_prefix branch_into_entry shorter_than_a_jump
//@ ok: table_chosen_by_select tables_that_start_like_an_exit
//@ ok: own_address_by_call branch_target_marker restartable_sequence
#include <signal.h>
#include <sys/rseq.h>
#include <sys/time.h>

#include "sweep.h"
#include "x86_64.h"

// It decodes as a plausible function: push rbp; mov rbp, rsp; mov rax, [rdi]; pop rbp; ret.
#define TABLE \
    ".byte 0x55, 0x48, 0x89, 0xE5, 0x48, 0x8B, 0x07, 0x5D, 0xC3, 0x90, 0x90, 0x90, 0xE8, 1, 2, 3\n"
#define READ_PLANTED "movzx ecx, byte ptr [rdi]\n"

static const volatile void *planted(void) { return planted_block + PLANTED_SIZE - 1 + bug; }

FUNCTION(before_table, "lea rax, [rip + text_table]")
ASSEMBLY(".p2align 4; .globl text_table; text_table: " TABLE)
extern const char text_table[];
static const char *volatile pointer_to_table = text_table;

SCENARIO(table_between_functions) {
    show(checksum((void *)before_table(NULL, 0, NULL), 16));
    show(checksum(pointer_to_table, 16));
}

FUNCTION(from_either_table, "mov rax, rdi; lea rcx, [rip + 1f]; test esi, esi; cmovz rax, rcx;"
                            "mov rax, [rax]")
ASSEMBLY(".p2align 4; 1: " TABLE)
SCENARIO(table_chosen_by_select) { show(from_either_table(NULL, 0, NULL)); }

// The first is how a table of AES starts: push rcx; hlt. Nothing shows that these are read.
FUNCTION(nth_table, "lea rax, [rip + 1f]; lea rcx, [rip + 2f]; test esi, esi; cmovnz rax, rcx")
ASSEMBLY(".p2align 4; 1: .byte 0x51, 0xF4; " TABLE ".p2align 4; 2: .byte 0xC3; " TABLE)
SCENARIO(tables_that_start_like_an_exit) {
    for (int n = 0; n < 2; n++) show(checksum((void *)nth_table(NULL, n, NULL), 16));
}

FUNCTION(around_table, "lea rax, [rip + 1f]; jmp 2f; 1: " TABLE "2: " READ_PLANTED)
SCENARIO(table_inside_function) { show(checksum((void *)around_table(planted(), 0, NULL), 16)); }

FUNCTION(ends_in_table,
         READ_PLANTED "lea rax, [rip + 1f]; test esi, esi; jz 2f; call abort@PLT; 1: " TABLE "2:")
SCENARIO(table_after_call) { show(checksum((void *)ends_in_table(planted(), 0, NULL), 16)); }

FUNCTION(dispatch,
         "lea rcx, [rip + 1f]; movsx rax, word ptr [rcx + rsi * 2]; add rax, rcx; jmp rax\n"
         "2: mov eax, 10; ret\n"
         "3: movzx eax, byte ptr [rdi]; ret\n"
         "1: .short 2b - 1b, 3b - 1b")

SCENARIO(jump_table_in_text) {
    for (int i = 0; i < 2; i++) show(dispatch(planted(), i, NULL));
}

BARE_FUNCTION(bare, "push rbx; movzx eax, byte ptr [rdi]; pop rbx; ret")
SCENARIO(no_unwind_table) { show(bare(planted(), 0, NULL)); }

ASSEMBLY(
    ".globl first_half; .type first_half, @function\n"
    "first_half: .cfi_startproc; add rsi, 100; .cfi_endproc; .size first_half, . - first_half\n"
    "second_half: .cfi_startproc; " READ_PLANTED "lea rax, [rsi + rcx]; ret; .cfi_endproc")
long first_half(const volatile void *, long);
SCENARIO(falls_into_next) { show(first_half(planted(), 1)); }

// These have no long form, and checks push their targets out of reach.
FUNCTION(count_down, "xor eax, eax; mov rcx, rsi; jrcxz 2f\n"
                     "1: .rept 20; add al, [rdi]; xchg rdi, rdx; .endr; loop 1b; 2:")

SCENARIO(short_branches) {
    for (int count = 0; count < 3; count++)
        show(count_down(planted(), count, (const void *)planted()));
}

FUNCTION(maybe_locked, "test esi, esi; jz 1f + 1; 1: lock inc qword ptr [rdi]; mov rax, [rdi]")

SCENARIO(jump_over_prefix) {
    for (int i = 0; i < 4; i++) show(maybe_locked(vector_block(8, i / 2), i % 2, NULL));
}

// The second function is entered three bytes in, by code that nothing points to.
FUNCTION(entered_late, "inc rsi; lea rax, [rsi + 1000]")
ASSEMBLY("hidden_entry: jmp entered_late + 3")
FUNCTION(find_hidden_entry, "lea rax, [rip + entered_late]; add rax, hidden_entry - entered_late")

SCENARIO(branch_into_entry) {
    long (*hidden)(void *, long) = (void *)find_hidden_entry(NULL, 0, NULL);
    show(opaque(&entered_late)(NULL, 1, NULL));
    show(hidden(NULL, 1));
}

FUNCTION(one_byte, "")
FUNCTION(three_bytes, "mov eax, edi")
FUNCTION(four_bytes, "mov rax, [rdi]")
FUNCTION(neighbour, "lea eax, [rdi + 9]")

SCENARIO(shorter_than_a_jump) {
    join_thread(start_thread((void *)one_byte, NULL));
    show(join_thread(start_thread((void *)three_bytes, (void *)7)));
    show(join_thread(start_thread((void *)four_bytes, filled(8))));
    show(join_thread(start_thread((void *)neighbour, (void *)7)));
}

FUNCTION(locate_by_call, "call 1f; 1: pop rax; add rax, 2f - 1b; ret; 2: " TABLE)
SCENARIO(own_address_by_call) { show(checksum((void *)locate_by_call(NULL, 0, NULL), 16)); }

FUNCTION(marked, "endbr64; mov rax, rdi; add rax, 1000")

SCENARIO(branch_target_marker) {
    CHECK(memcmp(opaque((void *)marked), "\xF3\x0F\x1E\xFA", 4) == 0);
    show(join_thread(start_thread((void *)marked, (void *)1)));
}

// Spins in a critical section until [rdx] changes. The kernel must abort it at the signal that does so.
FUNCTION(
    spin_restartably,
    ".pushsection __rseq_cs, \"aw\"; .balign 32; 9: .long 0, 0; .quad 1f, 2f - 1f, 3f; .popsection\n"
    "lea rax, [rip + 9b]; mov [rdi], rax\n"
    "1: mov ecx, [rdx]; 4: cmp ecx, [rdx]; je 4b\n"
    "2: xor eax, eax; ret\n"
    ".byte 0x0F, 0xB9, 0x3D; .long 0x53053053; 3: mov eax, 1")

static volatile int ticks;
static void on_tick(int number) { ticks += number; }

SCENARIO(restartable_sequence) {
    CHECK(__rseq_size > 0);
    struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (int i = 0; i < 10; i++)
        CHECK(spin_restartably(&area->rseq_cs, 0, (const void *)&ticks) == 1);
}

static int called_from_jit(int value) { return value + PLANT(); }

SCENARIO(jit_calls_back) {
    // push rax; mov rax, rdi; mov edi, 5; call rax; inc eax; pop rcx; ret
    static const char code[] = "\x50\x48\x89\xF8\xBF\x05\0\0\0\xFF\xD0\xFF\xC0\x59\xC3";
    void *page = memcpy(memalign(4096, 4096), code, sizeof code);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    show(((int (*)(int (*)(int)))page)(called_from_jit));
}
