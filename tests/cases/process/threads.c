// Sweeps account for every thread, whatever it is doing.
//@ build: gcc -O2 stripped
//@ bug three_thousand_threads: heap-use-after-free READ
//@ bug smallest_thread_stack small_signal_stack: heap-buffer-overflow READ "allocated by"
//@ ok: threads_come_and_go all_sweep_at_once main_thread_exits_first timer_helper_thread
//@ ok: every_signal_blocked sweep_signal_taken waiting_for_any_signal handler_allocates
//@ ok: kernel_worker_thread
//@   needs: io_uring
//@   not-emulated: the emulator has no io_uring
//@ ok: another_sweep_signal
//@   env: WEAVEC_RT_SWEEP_SIGNAL=40
#include <limits.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "sweep.h"

static int is_ready, must_stop;

static pthread_t start_with_stack(size_t size, void *(*run)(void *)) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, size) == 0);
    CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
    return thread;
}

static pthread_barrier_t barrier;
static int thread_count;

static void *hold_a_block(void *unused) {
    unsigned char *block = filled(16000);
    int is_last = __atomic_add_fetch(&thread_count, 1, __ATOMIC_SEQ_CST) == 3000;
    if (bug && is_last) free(opaque(block));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return (char *)unused + block[1];
}

SCENARIO(three_thousand_threads) {
    static pthread_t threads[3000];
    pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_with_stack(128 * KIB, hold_a_block);
    pthread_barrier_wait(&barrier);
    await_sweeps(3);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(threads); i++) CHECK(join_thread(threads[i]) == 2);
}

static void *sweep_and_plant(void *unused) {
    await_sweeps(2);
    return (char *)unused + PLANT();
}

SCENARIO(smallest_thread_stack) {
    pthread_t sweeper = start_sweeper();
    show(join_thread(start_with_stack(PTHREAD_STACK_MIN, sweep_and_plant)));
    stop_sweeper(sweeper);
}

static volatile long handler_result;
static void sweep_in_handler(int number) { handler_result = number + (long)sweep_and_plant(NULL); }

// It holds the kernel's signal frame and 4 KiB more, above a page that faults.
SCENARIO(small_signal_stack) {
    size_t page = getpagesize(), size = sysconf(_SC_MINSIGSTKSZ) + 4 * KIB;
    char *memory =
        mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, page, PROT_NONE);
    CHECK(sigaltstack(&(stack_t){.ss_sp = memory + page, .ss_size = size}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = sweep_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    await_reuse();
    raise(SIGUSR1);
    show(handler_result);
}

static void *allocate_once(void *unused) {
    free(filled(100));
    return unused;
}

SCENARIO(threads_come_and_go) {
    pthread_t sweeper = start_sweeper();
    for (int i = 0; i < 500; i++) {
        pthread_detach(start_thread(allocate_once, NULL));
        join_thread(start_thread(allocate_once, NULL));
    }
    stop_sweeper(sweeper);
}

static void *keep_blocks_intact(void *tag) {
    unsigned char *blocks[64] = {0};
    for (size_t i = 0; i < 40000; i++) {
        size_t slot = i % COUNT(blocks), size = 1 + slot * slot;
        if (blocks[slot])
            CHECK(blocks[slot][0] == (uintptr_t)tag && blocks[slot][size - 1] == (uintptr_t)tag);
        free(blocks[slot]);
        blocks[slot] = opaque(memset(malloc(size), (uintptr_t)tag, size));
    }
    return NULL;
}

SCENARIO(all_sweep_at_once) {
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(keep_blocks_intact, (void *)(i + 1));
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

static void *outlive(void *main_thread) {
    join_thread((pthread_t)main_thread);
    await_sweeps(2);
    puts("finished");
    return NULL;
}

SCENARIO(main_thread_exits_first) {
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

static void on_timer(union sigval value) { raise_flag(value.sival_ptr); }

// glibc's helper blocks every signal, and waits in the kernel.
SCENARIO(timer_helper_thread) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &is_ready};
    event.sigev_notify_function = on_timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    await_sweeps(2);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
    await_flag(&is_ready);
    await_sweeps(2);
}

// The kernel's polling thread is listed with the others, and never takes a signal.
SCENARIO(kernel_worker_thread) {
    struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL};
    CHECK(syscall(SYS_io_uring_setup, 4, &parameters) >= 0);
    await_sweeps(3);
}

static void *spin(void *unused) {
    raise_flag(&is_ready);
    while (!is_raised(&must_stop)) continue;
    return unused;
}

static void sweep_beside(void *(*run)(void *)) {
    pthread_t thread = start_thread(run, NULL);
    await_flag(&is_ready);
    await_sweeps(3);
    raise_flag(&must_stop);
    join_thread(thread);
}

static sigset_t block_everything(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    return all;
}

SCENARIO(every_signal_blocked) {
    block_everything();
    sweep_beside(spin);
}

static void count_signal(int number) { handler_result += number; }

SCENARIO(sweep_signal_taken) {
    for (int number = 1; number <= SIGRTMAX; number++) signal(number, count_signal);
    sweep_beside(spin);
    CHECK(handler_result == 0);
}

SCENARIO(another_sweep_signal) {
    signal(SIGPWR, count_signal);
    sweep_beside(spin);
    raise(SIGPWR);
    CHECK(handler_result == SIGPWR);
}

static void *wait_for_signal(void *signals) {
    int number;
    CHECK(sigwait(signals, &number) == 0);
    return (void *)(long)number;
}

SCENARIO(waiting_for_any_signal) {
    sigset_t all = block_everything();
    pthread_t waiter = start_thread(wait_for_signal, &all);
    await_sweeps(3);
    pthread_kill(waiter, SIGTERM);
    CHECK(join_thread(waiter) == SIGTERM);
}

static void allocate_in_handler(int number) {
    unsigned char *block = filled(16000);
    CHECK(block[number] == number + 1);
    free(block);
    __atomic_add_fetch(&handler_result, 1, __ATOMIC_SEQ_CST);
}

static void *doze(void *unused) {
    raise_flag(&is_ready);
    while (!is_raised(&must_stop)) usleep(10000);
    return unused;
}

// The interrupted thread is asleep, never in malloc, so the handler may allocate.
SCENARIO(handler_allocates) {
    signal(SIGUSR1, allocate_in_handler);
    pthread_t dozer = start_thread(doze, NULL), sweeper = start_sweeper();
    await_flag(&is_ready);
    for (long sent = 1; sent <= 500; sent++) {
        pthread_kill(dozer, SIGUSR1);
        while (handler_result < sent) usleep(50);
    }
    raise_flag(&must_stop);
    join_thread(dozer);
    stop_sweeper(sweeper);
}
