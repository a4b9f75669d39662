// The runtime keeps SIGSEGV and SIGBUS, but a program's own faults reach its own handler.
//@ build: common
//@ ok: handler_reads_back handler_repairs_page handler_jumps_out bus_error stack_overflow
//@ ok: sent_signal handler_mask_and_flags
//@ bug one_shot_handler: memory-fault
//@ bug large_block_with_own_handler: heap-use-after-free READ
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "case.h"

static sigjmp_buf landing;
static char *volatile fault_address;
static volatile int fault_count, fault_code;

static void install(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGUSR2);
    CHECK(sigaction(number, &action, NULL) == 0);
}

static void note(int number, siginfo_t *info, void *context) {
    CHECK(number == info->si_signo && context);
    fault_address = info->si_addr;
    fault_code = info->si_code;
    fault_count++;
}

static void repair(int number, siginfo_t *info, void *context) {
    note(number, info, context);
    mprotect((void *)((uintptr_t)info->si_addr & -getpagesize()), 1, PROT_READ | PROT_WRITE);
}

static void jump_out(int number, siginfo_t *info, void *context) {
    note(number, info, context);
    siglongjmp(landing, 1);
}

static char *page(int protection) {
    return mmap(NULL, getpagesize(), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

SCENARIO(handler_reads_back) {
    struct sigaction old;
    CHECK(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
    CHECK(signal(SIGBUS, SIG_IGN) == SIG_DFL && signal(SIGBUS, SIG_DFL) == SIG_IGN);
    install(SIGSEGV, repair, SA_NODEFER);
    CHECK(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_sigaction == repair);
    CHECK(old.sa_flags & SA_NODEFER && !(old.sa_flags & SA_ONSTACK));
    CHECK(sigismember(&old.sa_mask, SIGUSR2));
}

// One fault for each access, at its first byte, as a collector's write barrier relies on.
SCENARIO(handler_repairs_page) {
    install(SIGSEGV, repair, 0);
    for (int i = 0; i < 3; i++) {
        volatile long *word = (long *)page(i == 2 ? PROT_READ : PROT_NONE) + 5;
        if (i == 0) show(*word);
        else *word = 7;
        CHECK(fault_count == i + 1 && fault_address == (char *)word && fault_code == SEGV_ACCERR);
    }
}

SCENARIO(handler_jumps_out) {
    install(SIGSEGV, jump_out, 0);
    while (fault_count < 3)
        if (!sigsetjmp(landing, 1)) show(*(volatile long *)opaque(16L));
    CHECK(fault_address == (char *)16 && fault_code == SEGV_MAPERR);
}

SCENARIO(bus_error) {
    int empty = open("empty", O_RDWR | O_CREAT, 0600);
    volatile int *beyond_end = mmap(NULL, 4096, PROT_READ, MAP_SHARED, empty, 0);
    install(SIGBUS, jump_out, 0);
    if (!sigsetjmp(landing, 1)) show(*beyond_end);
    CHECK(fault_address == (char *)beyond_end);
}

static NOINLINE long descend(long depth) { return depth ? opaque(descend(depth + 1)) + 1 : 0; }

SCENARIO(stack_overflow) {
    stack_t old, own = {.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB};
    CHECK(sigaltstack(&own, &old) == 0);
    install(SIGSEGV, jump_out, SA_ONSTACK);
    if (!sigsetjmp(landing, 1)) show(descend(opaque(1)));
    show(fault_count);
}

SCENARIO(sent_signal) {
    install(SIGSEGV, note, 0);
    raise(SIGSEGV);
    signal(SIGSEGV, SIG_IGN);
    raise(SIGSEGV);
    show(fault_count);
}

static void show_mask(int number, siginfo_t *info, void *context) {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("%d %d %d\n", sigismember(&mask, SIGSEGV), sigismember(&mask, SIGUSR2),
           sigismember(&mask, SIGUSR1));
    repair(number, info, context);
}

SCENARIO(handler_mask_and_flags) {
    install(SIGSEGV, show_mask, 0);
    show(*(volatile char *)page(PROT_NONE));
    install(SIGSEGV, show_mask, SA_NODEFER);
    show(*(volatile char *)page(PROT_NONE));
}

SCENARIO(one_shot_handler) {
    install(SIGSEGV, repair, SA_RESETHAND);
    for (int i = 0; i <= bug; i++) show(*(volatile char *)page(PROT_NONE));
}

SCENARIO(large_block_with_own_handler) {
    install(SIGSEGV, jump_out, 0);
    volatile char *block = opaque(calloc(32, MIB));
    if (bug) free(opaque((void *)block));
    if (!sigsetjmp(landing, 1)) show(block[MIB]);
}
