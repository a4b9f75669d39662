// Checks and translated jumps disturb nothing: no register, no flag, and nothing below the stack pointer.
//@ build: gcc -O2
//@ build: gcc -O2 no-pie stripped
//@ bug carry_across_accesses flags_into_callee flags_out_of_callee: heap-buffer-overflow READ
//@ bug state_across_access state_across_indirect_jump: heap-buffer-overflow READ
//@ ok: state_under_signals thread_pointer_accesses fault_is_the_real_access
#include <signal.h>
#include <sys/time.h>

#include "x86_64.h"

static unsigned char *poisoned_words(size_t count) { return vector_block(8 * (count - bug), 1); }

FUNCTION(add_with_carry,
         "xor eax, eax; 1: adc rax, [rdi]; lea rdi, [rdi + 8]; dec rsi; jnz 1b; adc rax, 0")
SCENARIO(carry_across_accesses) { show(add_with_carry(poisoned_words(9), 9, NULL)); }

FUNCTION(use_carry, "mov rax, [rdi + 8]; adc rax, 0")
FUNCTION(pass_carry, "stc; call use_carry")
SCENARIO(flags_into_callee) { show(pass_carry(poisoned_words(2), 0, NULL)); }

FUNCTION(return_carry, "stc; mov rax, [rdi + 8]")
FUNCTION(receive_carry, "call return_carry; adc rax, 0")
SCENARIO(flags_out_of_callee) { show(receive_carry(poisoned_words(2), 0, NULL)); }

#define SAVED "rbx, rbp, r12, r13, r14, r15"
#define FREE "rax, rcx, rsi, r8, r9, r10, r11, " SAVED
#define WORDS "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16"

// Fills the registers, the red zone and the flags (from rsi), runs `code`, and hashes them all.
#define KEEPS_STATE(name, code)                                                              \
    FUNCTION(name,                                                                           \
             ".irp r, " SAVED "; push \\r; .cfi_adjust_cfa_offset 8; .endr\n"                \
             "push rsi; popfq\n"                                                             \
             ".irp n, " WORDS "; mov qword ptr [rsp - 8 * \\n], \\n; .endr\n"                \
             "mov eax, 1; .irp r, " FREE "; lea \\r, [rax + rax * 2]; mov rax, \\r; .endr\n" \
             "movq xmm0, rcx; movq xmm15, r8\n" code "\n"                                    \
             "lea rsp, [rsp - 128]; pushfq; pop rdi; lea rsp, [rsp + 128]\n"                 \
             "cld; and edi, 0xCD5\n"                                                         \
             ".irp r, " FREE "; imul rdi, rdi, 31; add rdi, \\r; .endr\n"                    \
             ".irp n, " WORDS "; imul rdi, rdi, 31; add rdi, [rsp - 8 * \\n]; .endr\n"       \
             "paddq xmm0, xmm15; movq rax, xmm0; add rax, rdi\n"                             \
             ".irp r, r15, r14, r13, r12, rbp, rbx; pop \\r; .cfi_adjust_cfa_offset -8; .endr")

KEEPS_STATE(across_access, "mov rdx, [rdi + 8]")

// The target depends on an argument, so no analysis can resolve the jump.
KEEPS_STATE(across_jump, "lea rbx, [rip + 1f]; lea rdx, [rdx + rbx]; mov ebx, 5; jmp rdx\n"
                         "1: ud2; mov rdx, [rdi + 8]")
#define PAST_UD2 ((void *)2)

// None, each alone (carry, parity, adjust, zero, sign, direction, overflow), and all.
static const long flag_sets[] = {0, 0x1, 0x4, 0x10, 0x40, 0x80, 0x400, 0x800, 0xCD5};

SCENARIO(state_across_access) {
    for (size_t i = 0; i < COUNT(flag_sets); i++)
        show(across_access(poisoned_words(2), flag_sets[i], NULL));
}

SCENARIO(state_across_indirect_jump) {
    for (size_t i = 0; i < COUNT(flag_sets); i++)
        show(across_jump(poisoned_words(2), flag_sets[i], PAST_UD2));
}

static volatile int ticks;
static unsigned char *handler_words;

static void on_tick(int number) {
    across_jump(handler_words, number & 1, PAST_UD2);
    ticks++;
}

// A signal frame overwrites whatever was spilled below the red zone without moving the stack pointer.
SCENARIO(state_under_signals) {
    unsigned char *words = handler_words = poisoned_words(2);
    long expected = across_jump(words, 0x881, PAST_UD2);
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    while (ticks < 2000) CHECK(across_jump(words, 0x881, PAST_UD2) == expected);
}

FUNCTION(read_thread_relative,
         "sub rdi, qword ptr fs:0; mov rax, fs:[rdi]; add fs:[rdi + rsi * 8], rax")

SCENARIO(thread_pointer_accesses) {
    static __thread unsigned long words[2] = {0xF5F5F5F5F5F5F5F5, 0xF5F5F5F5F5F5F5F5};
    show(read_thread_relative(words, 1, NULL));
    show(words[1]);
}

// Emulates `mov [rdi], rsi` as a hypervisor or a collector might, and steps over it.
static void skip_store(int number, siginfo_t *info, void *context) {
    enum { WAS_WRITE = 2 };
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(number == SIGSEGV && info->si_addr == (void *)registers[REG_RDI]);
    CHECK(registers[REG_ERR] & WAS_WRITE);
    CHECK(memcmp((void *)registers[REG_RIP], "\x48\x89\x37", 3) == 0);
    registers[REG_RAX] = registers[REG_RSI];
    registers[REG_RIP] += 3;
}

FUNCTION(store_then_add, "xor eax, eax; stc; mov [rdi], rsi; adc rax, 0")
FUNCTION(store_with_dead_flags, "xor eax, eax; stc; mov [rdi], rsi; add rax, 1")

SCENARIO(fault_is_the_real_access) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = skip_store, .sa_flags = SA_SIGINFO},
              NULL);
    show(store_then_add(page_end(), 41, NULL));
    show(store_with_dead_flags(page_end(), 41, NULL));
}
