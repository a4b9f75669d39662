// Unwinders walk guarded frames: backtraces, thread exit and cancellation.
//@ build: matrix
//@ build: gcc -O2 stripped -fexceptions
//@ bug cancel_while_blocked cancel_while_spinning thread_exit key_destructor: heap-buffer-overflow READ
//@ ok: backtrace_depth backtrace_from_handler backtrace_at_any_instruction
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>

#include "sweep.h"

static int is_ready;

static void clean_up(void *unused) { show(PLANT() + (long)unused); }

static void *run_with_cleanup(void *body) {
    pthread_cleanup_push(clean_up, NULL);
    ((void (*)(void))body)();
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel(void (*body)(void)) {
    pthread_t thread = start_thread(run_with_cleanup, (void *)body);
    await_flag(&is_ready);
    pthread_cancel(thread);
    CHECK(join_thread(thread) == (long)PTHREAD_CANCELED);
    await_sweeps(1);
}

static void block(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    raise_flag(&is_ready);
    show(read(ends[0], ends, 1));
}

// Much of the time goes to the checks' slow path, so that is where signals land.
static NOINLINE void read_poison_until(volatile int *stop, const volatile long *words) {
    for (unsigned i = 0; !*stop; i++) (void)words[i % 8];
}

static long *poison_words(void) { return opaque(memset(malloc(64), POISON, 64)); }

static void spin(void) {
    static volatile int never;
    long *words = poison_words();
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    raise_flag(&is_ready);
    read_poison_until(&never, words);
}

static void leave(void) { pthread_exit((void *)7); }

SCENARIO(cancel_while_blocked) { cancel(block); }
SCENARIO(cancel_while_spinning) { cancel(spin); }
SCENARIO(thread_exit) { show(join_thread(start_thread(run_with_cleanup, (void *)leave))); }

static void *set_key(void *unused) {
    pthread_key_t key;
    pthread_key_create(&key, clean_up);
    pthread_setspecific(key, (void *)1);
    return unused;
}

SCENARIO(key_destructor) { join_thread(start_thread(set_key, NULL)); }

// The frames below the C library's start-up code, or 0 if the walk does not get that far.
static NOINLINE int count_frames_to_start(void) {
    void *frames[100];
    int count = backtrace(frames, COUNT(frames));
    for (int i = 0; i < count; i++) {
        Dl_info info;
        if (dladdr(frames[i], &info) && info.dli_sname &&
            !strcmp(info.dli_sname, "__libc_start_main"))
            return i;
    }
    return 0;
}

static NOINLINE int nest(int depth) {
    return opaque(depth ? nest(depth - 1) : count_frames_to_start());
}

SCENARIO(backtrace_depth) { show(nest(opaque(10))); }

static volatile int samples, complete_samples, has_enough;

static void sample(int number) {
    if (has_enough) return;
    complete_samples += count_frames_to_start() > 0;
    has_enough = ++samples == (number == SIGALRM ? 300 : 1);
}

SCENARIO(backtrace_from_handler) {
    signal(SIGUSR1, sample);
    raise(SIGUSR1);
    show(complete_samples);
}

// As a sampling profiler does.
SCENARIO(backtrace_at_any_instruction) {
    long *words = poison_words();
    count_frames_to_start();
    signal(SIGALRM, sample);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    read_poison_until(&has_enough, words);
    show(complete_samples);
}
