//@ build: frames
//@ ok: poison_as_data after_longjmp longjmp_among_allocas after_vfork after_cancellation
//@ ok: coroutines signal_handlers other_threads_locals
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "case.h"

static NOINLINE void rewrite_bytes(volatile unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) bytes[i] = POISON;
    for (size_t i = 0; i < size; i++) CHECK(bytes[i] == POISON);
}

// Touches, in every way, the stack that earlier frames used.
static NOINLINE void reuse_stack(void) {
    struct {
        unsigned char bytes[3000];
    } first, second;
    rewrite_bytes(first.bytes, sizeof first);
    memcpy(&second, &first, opaque(sizeof second));
    *opaque(&first) = *opaque(&second);
    size_t size = opaque((size_t)777);
    unsigned char sized[size];
    rewrite_bytes(memset(sized, 0, size), size);
    show(checksum(opaque(&first), sizeof first) + checksum(sized, size));
}

// Makes frames with redzones, of which `leave` may never let any return.
static NOINLINE void descend(int levels, void (*leave)(void)) {
    char fixed[24], *block = alloca(opaque(levels + 1));
    memset(opaque(&fixed[0]), levels, sizeof fixed), memset(opaque(block), levels, levels + 1);
    levels ? descend(levels - 1, leave) : leave();
    CHECK(opaque(&fixed[0])[23] == levels && opaque(block)[levels] == levels);
}

SCENARIO(poison_as_data) { descend(3, reuse_stack); }

static jmp_buf target;
static void jump(void) { longjmp(target, 1); }

SCENARIO(after_longjmp) {
    char kept[10] = "kept";
    if (!setjmp(target)) descend(20, jump);
    reuse_stack();
    puts(kept);
}

SCENARIO(longjmp_among_allocas) {
    unsigned char *volatile kept = memset(alloca(opaque(50)), 1, 50);
    for (volatile size_t size = 10; size < 3000; size *= 3) {
        if (!setjmp(target)) {
            rewrite_bytes(alloca(size), size), rewrite_bytes(alloca(size), size);
            descend(2, jump);
        }
        rewrite_bytes(alloca(5 * size), 5 * size);
        reuse_stack();
    }
    show(checksum(kept, 50));
}

static void end_child(void) { _exit(0); }

static NOINLINE void run_child(void) {
    if (vfork() == 0) descend(20, end_child);
}

SCENARIO(after_vfork) {
    run_child();
    CHECK(wait(NULL) > 0);
    reuse_stack();
}

static void cancel_self(void) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void clean_up(void *text) {
    reuse_stack();
    puts(text);
}

static void *be_cancelled(void *unused) {
    char text[] = "cleaned up";
    pthread_cleanup_push(clean_up, text);
    descend(20, cancel_self);
    pthread_cleanup_pop(0);
    return unused;
}

static void run_thread(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0 && pthread_join(thread, NULL) == 0);
}

SCENARIO(after_cancellation) {
    // The second thread gets the first one's stack.
    run_thread(be_cancelled, NULL), run_thread(be_cancelled, NULL);
}

static ucontext_t scheduler, coroutine;
static void yield(void) { swapcontext(&coroutine, &scheduler); }

static void generate(void) {
    for (;;) descend(10, yield), reuse_stack();
}

static NOINLINE void run_and_abandon(unsigned char *stack, size_t size) {
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&coroutine, generate, 0);
    for (int turn = 0; turn < 3; turn++) swapcontext(&scheduler, &coroutine), reuse_stack();
    rewrite_bytes(stack, size);
}

SCENARIO(coroutines) {
    unsigned char local[64 * KIB];
    run_and_abandon(local, sizeof local), run_and_abandon(local, sizeof local);
    run_and_abandon(malloc(sizeof local), sizeof local);
    run_and_abandon(mmap(NULL, sizeof local, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), sizeof local);
}

static sigjmp_buf out_of_handler;
static void jump_out(void) { siglongjmp(out_of_handler, 1); }
static void interrupt(void) { raise(SIGUSR1); }

static void handle(int signal) {
    reuse_stack();
    descend(signal, jump_out);
}

SCENARIO(signal_handlers) {
    unsigned char local[64 * KIB];
    CHECK(sigaltstack(&(stack_t){.ss_sp = local, .ss_size = sizeof local}, NULL) == 0);
    for (volatile int round = 0; round < 4; round++) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = round < 2 ? 0 : SA_ONSTACK}, NULL);
        if (!sigsetjmp(out_of_handler, 1)) descend(5, interrupt);
        reuse_stack();
    }
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    rewrite_bytes(local, sizeof local);
}

static void *rewrite_hundred(void *bytes) {
    rewrite_bytes(bytes, 100);
    return NULL;
}

SCENARIO(other_threads_locals) {
    unsigned char shared[100];
    run_thread(rewrite_hundred, shared);
    show(checksum(shared, sizeof shared));
}
