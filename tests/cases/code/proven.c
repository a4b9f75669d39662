// What the optimiser assumes between two accesses, and `--verify` telling when that was wrong.
//@ build: common
//@ rewrite: --verify
//@ flags: -pthread
//@ bug freed_by_handler: weavec.proven "READ of size 4" "freed by thread T0"
//@ bug freed_while_waiting freed_in_loop freed_on_one_way: heap-use-after-free "READ of size 4"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "case.h"

static int *block;
static void *page;

static void release(void) {
    if (bug) free(block);
}

static volatile int *new_block(void) { return block = (int *)filled(16); }

static void on_fault(int signal) {
    (void)signal;
    release();
    CHECK(mprotect(page, 1, PROT_READ) == 0);
}

// Nothing in the code shows that the handler runs between the two reads.
SCENARIO(freed_by_handler) {
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, on_fault);
    volatile int *value = new_block(), *fault = page;
    int first = *value;
    first += *fault;
    show(first + *value);
}

static volatile int has_read, has_released;

static void *release_when_read(void *unused) {
    while (!has_read) continue;
    release();
    has_released = 1;
    return unused;
}

SCENARIO(freed_while_waiting) {
    volatile int *value = new_block();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, release_when_read, NULL) == 0);
    int first = *value;
    has_read = 1;
    while (!has_released) continue;
    show(first + *value);
    pthread_join(thread, NULL);
}

SCENARIO(freed_in_loop) {
    volatile int *value = new_block();
    unsigned char *steps = filled(8);
    int sum = *value;
    for (unsigned char *step = steps; step < opaque(steps + 8); step++) {
        sum += *value;
        if (*step == 5) release();
    }
    show(sum);
}

SCENARIO(freed_on_one_way) {
    volatile int *value = new_block();
    int first = *value;
    if (__builtin_expect(opaque(first) != 0, 0)) release();
    show(first + *value);
}
