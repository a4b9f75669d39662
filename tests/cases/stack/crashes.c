//@ build: common -fstack-protector-strong
//@ build: gcc -O0 -fstack-protector-all -fstack-clash-protection
//@ bug canary: stack-smashing "canary"
//@   symbols: "in __stack_chk_fail" "in read_unchecked"
//@ bug exhausted exhausted_by_large_frames after_own_stack_is_disabled: stack-overflow "thread T0"
//@ bug exhausted_on_thread: stack-overflow "thread T1"
//@ ok: own_handler own_handler_on_thread no_signal_stack_shows handler_without_own_stack
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "case.h"

// The kernel writes it, so that no check sees the overflow.
static NOINLINE void read_unchecked(int fd, size_t size) {
    char buffer[24];
#ifdef __x86_64__
    long result = SYS_read;
    __asm__ volatile("syscall" : "+a"(result) : "D"(fd), "S"(buffer), "d"(size) : "rcx", "r11", "memory");
#else
    __asm__ volatile("mov w0, %w0; mov x1, %1; mov x2, %2; mov x8, %3; svc 0"
                     :
                     : "r"(fd), "r"(buffer), "r"(size), "i"(SYS_read)
                     : "x0", "x1", "x2", "x8", "memory");
#endif
}

SCENARIO(canary) {
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], filled(200), 200) == 200);
    read_unchecked(ends[0], bug ? 200 : 24);
}

static NOINLINE long descend(long levels) { return levels ? opaque(descend(opaque(levels - 1))) + 1 : 0; }

static NOINLINE long descend_in_strides(long levels) {
    char buffer[3000];
    memset(opaque(&buffer[0]), 1, sizeof buffer);
    return levels ? opaque(descend_in_strides(levels - 1)) + opaque(&buffer[0])[9] : 0;
}

static void on_thread(void *(*routine)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *recurse(void *unused) {
    show(descend(bug ? LONG_MAX : 100));
    return unused;
}

SCENARIO(exhausted) { recurse(NULL); }
SCENARIO(exhausted_on_thread) { on_thread(recurse); }
SCENARIO(exhausted_by_large_frames) { show(descend_in_strides(bug ? LONG_MAX : 100)); }

static void set_signal_stack(void) {
    stack_t stack = {.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB}, old;
    CHECK(sigaltstack(&stack, &old) == 0 && old.ss_flags == SS_DISABLE);
    CHECK(sigaltstack(NULL, &old) == 0 && old.ss_sp == stack.ss_sp);
}

SCENARIO(after_own_stack_is_disabled) {
    set_signal_stack();
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    recurse(NULL);
}

static sigjmp_buf escape;
static void jump_out(int signal) { siglongjmp(escape, signal); }

static void *survive(void *unused) {
    set_signal_stack();
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_ONSTACK}, NULL) == 0);
    if (!sigsetjmp(escape, 1)) descend_in_strides(LONG_MAX);
    if (!sigsetjmp(escape, 1)) descend(LONG_MAX);
    show(descend_in_strides(100));
    return unused;
}

SCENARIO(own_handler) { survive(NULL); }
SCENARIO(own_handler_on_thread) { on_thread(survive); }

SCENARIO(no_signal_stack_shows) {
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0);
    printf("%p %d %zu\n", stack.ss_sp, stack.ss_flags, stack.ss_size);
}

static void work_hard(int signal) { show(descend_in_strides(100) + signal); }

SCENARIO(handler_without_own_stack) {
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work_hard, .sa_flags = SA_ONSTACK}, NULL) == 0);
    raise(SIGUSR1);
}
