// Reports, and the stacks in them, from places where unwinding or reporting is hard.
//@ build: gcc -O2 -g
//@ build: gcc -O0 -g no-pie
//@ build: clang -O2 lld stripped
//@ bug through_wrappers: heap-use-after-free READ "freed by" "previously allocated by"
//@   symbols: "in peek" "freed by" "in drop" "in scenario_through_wrappers" "allocated by" "in wrapper" "in scenario_through_wrappers"
//@ bug deep_allocation: heap-buffer-overflow READ "allocated by"
//@   env: WEAVEC_RT_STACK_DEPTH=40
//@   symbols: "allocated by" "#31 " "in scenario_deep_allocation"
//@ bug realigned_frame: heap-buffer-overflow READ
//@   symbols: "in realigned" "in scenario_realigned_frame" "allocated by" "in realigned" "in scenario_realigned_frame"
//@ bug in_handler on_small_signal_stack: heap-buffer-overflow READ
//@   symbols: "in peek" "in on_signal" "in raise_and_return" "in main"
//@ bug on_small_thread_stack: heap-buffer-overflow "thread T1" "allocated by thread T0"
//@ bug in_coroutine: heap-buffer-overflow READ
//@   symbols: "in peek" "in coroutine" "allocated by" "in wrapper" "in coroutine"
//@ bug in_many_threads: heap-buffer-overflow READ "allocated by"
//@ bug abort_is_handled_and_blocked after_fork: heap-buffer-overflow READ
//@ bug stack_exhausted: stack-overflow
//@   symbols: "in descend" "in descend"
//@ bug call_through_null: memory-fault "JUMP to 0x000000000000"
//@   symbols: "#1 " "in scenario_call_through_null"
//@ bug pointer_from_freed_block: memory-fault "bytes of a freed block"
//@ ok: backtrace_is_original
#include "case.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("")

static NOINLINE int peek(volatile char *byte) { return *opaque(byte); }

static NOINLINE char *wrapper(size_t size) { return opaque(calloc(opaque(size), 1)); }

static NOINLINE void drop(void *block) {
    free(block);
    STAY();
}

static NOINLINE char *nested(int levels) {
    return opaque(levels ? nested(opaque(levels - 1)) : wrapper(8));
}

SCENARIO(through_wrappers) {
    char *block = nested(opaque(0));
    if (bug) drop(opaque(block));
    show(peek(block));
    STAY();
}

SCENARIO(deep_allocation) {
    show(peek(nested(opaque(30)) + 7 + bug));
    STAY();
}

static NOINLINE int realigned(size_t size) {
    _Alignas(64) char aligned[64];
    (void)opaque(aligned);
    (void)opaque((char *)alloca(size));
    return opaque(peek(wrapper(8) + 7 + bug));
}

SCENARIO(realigned_frame) {
    show(realigned(opaque(100)));
    STAY();
}

static void on_signal(int signal) {
    (void)opaque(signal + peek((char *)planted_block + PLANTED_SIZE - 1 + bug));
}

static NOINLINE void raise_and_return(int flags) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0);
}

// A stack that faults when it is overrun.
static char *fenced_stack(size_t size) {
    char *fence = mmap(NULL, MIB + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(fence + MIB / 2, size, PROT_READ | PROT_WRITE) == 0);
    return fence + MIB / 2;
}

SCENARIO(in_handler) { raise_and_return(opaque(0)); }

SCENARIO(on_small_signal_stack) {
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) / 4096 * 4096 + 8 * KIB;
    stack_t stack = {.ss_sp = fenced_stack(size), .ss_size = size};
    CHECK(sigaltstack(&stack, NULL) == 0);
    raise_and_return(opaque(SA_ONSTACK));
}

static pthread_barrier_t together;

static void *plant_together(void *unused) {
    pthread_barrier_wait(&together);
    (void)opaque(PLANT());
    return unused;
}

static void run_threads(unsigned count) {
    pthread_t threads[8];
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_barrier_init(&together, NULL, count) == 0);
    for (unsigned i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], &attributes, plant_together, NULL) == 0);
    for (unsigned i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

SCENARIO(on_small_thread_stack) { run_threads(1); }

SCENARIO(in_many_threads) { run_threads(8); }

static void coroutine(void) {
    // The frames of these allocations cross every page boundary that is near.
    for (size_t size = 16; size < 6 * KIB; size += 16) {
        (void)opaque((char *)alloca(opaque(16)));
        drop(wrapper(size));
    }
    show(peek(wrapper(8) + 7 + bug));
    STAY();
}

SCENARIO(in_coroutine) {
    static ucontext_t outer, inner;
    CHECK(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = fenced_stack(64 * KIB), .ss_size = 64 * KIB};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    CHECK(swapcontext(&outer, &inner) == 0);
}

SCENARIO(abort_is_handled_and_blocked) {
    sigset_t all;
    sigfillset(&all);
    CHECK(signal(SIGABRT, _exit) != SIG_ERR);
    CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    show(PLANT());
}

SCENARIO(after_fork) {
    int status;
    if (fork() == 0) _exit(PLANT());
    CHECK(wait(&status) > 0);
    if (WIFSIGNALED(status)) raise(WTERMSIG(status));
}

static NOINLINE long descend(long levels) {
    return levels ? opaque(descend(opaque(levels - 1))) + 1 : 0;
}

SCENARIO(stack_exhausted) {
    stack_t stack = {.ss_sp = fenced_stack(32 * KIB), .ss_size = 32 * KIB};
    CHECK(sigaltstack(&stack, NULL) == 0);
    show(descend(bug ? LONG_MAX : 100));
}

SCENARIO(call_through_null) {
    void (*volatile function)(long) = bug ? NULL : show;
    function(1);
    STAY();
}

SCENARIO(pointer_from_freed_block) {
    char **holder = (char **)wrapper(sizeof *holder);
    *holder = wrapper(1);
    if (bug) drop(opaque(holder));
    // The kernel's copy is no access of the program's.
    int ends[2];
    char *pointer;
    CHECK(pipe(ends) == 0 && syscall(SYS_write, ends[1], holder, sizeof pointer) > 0);
    CHECK(read(ends[0], &pointer, sizeof pointer) > 0);
    show(peek(pointer));
}

static NOINLINE void show_backtrace(int size) {
    void *frames[200];
    int count = backtrace(frames, size);
    show(count);
    for (int i = 0; i < count; i++) {
        Dl_info info;
        CHECK(dladdr(frames[i], &info));
        printf("%s %tx\n", info.dli_sname ?: "", (char *)frames[i] - (char *)info.dli_fbase);
    }
}

SCENARIO(backtrace_is_original) {
    show_backtrace(opaque(0));
    show_backtrace(opaque(2));
    show_backtrace(opaque(200));
    STAY();
}
