// `leaks STEP...` runs each named step. Those called `lose_*` leak, and the others do not.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define STEP static __attribute__((noipa)) void
#define WEAK __attribute__((weak))

WEAK void __lsan_disable(void), __lsan_enable(void), __lsan_do_leak_check(void);
WEAK void __lsan_ignore_object(const void *);
WEAK int __lsan_do_recoverable_leak_check(void);

static int is_off;
static const char *rules;
int __lsan_is_turned_off(void) { return is_off; }
const char *__lsan_default_suppressions(void) { return rules; }

static volatile int sink;

static __attribute__((noipa)) void **wrapper(size_t size, void *contents) {
    void **block = malloc(size);
    *block = contents;
    return block;
}

STEP lose_one(void) { sink = !wrapper(24, NULL); }

STEP lose_many(void) {
    for (int i = 0; i < 20000; i++) sink = !wrapper(8, NULL);
}

STEP lose_large(void) { sink = !wrapper(64 << 20, wrapper(16, NULL)); }

STEP lose_chain(void) {
    void *head = NULL;
    for (volatile int i = 0; i < 5; i++) head = wrapper(40, head);
}

STEP lose_cycle(void) {
    void **first = wrapper(8, NULL);
    *first = wrapper(8, first);
}

STEP lose_what_was_freed_with_its_owner(void) {
    free(wrapper(8, wrapper(72, NULL)));
    sink = 0;
}

static void *lose_and_end(void *by_exit) {
    void *volatile block = wrapper(56, NULL);
    if (by_exit) pthread_exit(NULL);
    return (void)block, NULL;
}

static void join_loser(void *by_exit) {
    pthread_t thread;
    pthread_create(&thread, NULL, lose_and_end, by_exit);
    pthread_join(thread, NULL);
}

STEP lose_in_thread(void) { join_loser(NULL); }
STEP lose_in_exiting_thread(void) { join_loser(&is_off); }

static void *hold_forever(void *ready) {
    void *volatile block = wrapper(8, NULL);
    pthread_barrier_wait(ready);
    while (block) pause();
    return NULL;
}

STEP keep_everywhere(void) {
    static void *volatile global;
    static __thread void *volatile local;
    static volatile uintptr_t interior, past_end, one_based, boxed, empty;
    static volatile struct __attribute__((packed)) { char tag; void *block; } packed;
    global = wrapper(32 << 20, wrapper(8, wrapper(8, NULL)));
    local = wrapper(8, NULL);
    interior = (uintptr_t)wrapper(100, NULL) + 51;
    past_end = (uintptr_t)wrapper(32, NULL) + 32;
    one_based = (uintptr_t)wrapper(32, NULL) - 8;
    boxed = (uintptr_t)wrapper(8, NULL) | (uintptr_t)0xFFFA << 48;
    empty = (uintptr_t)malloc(0);
    packed.block = wrapper(8, NULL);
    sink = global && local && interior && past_end && one_based && boxed && empty && packed.block;

    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[511] = wrapper(8, NULL);
    putenv(strdup("KEPT=1"));
    sink = !dlopen("libm.so.6", RTLD_NOW) || dlopen("missing", RTLD_NOW);

    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, wrapper(8, NULL));

    pthread_t thread;
    static pthread_barrier_t ready;
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, hold_forever, &ready);
    pthread_barrier_wait(&ready);
}

STEP exit_holding(void) {
    void *volatile block = wrapper(8, NULL);
    exit(!block);
}

STEP scrub_stack(void) {
    volatile char dead_frames[16384];
    for (size_t i = 0; i < sizeof dead_frames; i++) dead_frames[i] = 0;
}

STEP ignore_chain(void) {
    __lsan_ignore_object((char *)wrapper(16, wrapper(8, NULL)) + 3);
    sink = 0;
}

STEP disable(void) { __lsan_disable(); }
STEP enable(void) { __lsan_enable(); }
STEP check(void) { __lsan_do_leak_check(); }
STEP ask(void) { printf("%d ", __lsan_do_recoverable_leak_check()); }
STEP turn_off(void) { is_off = 1; }
STEP suppress_chains(void) { rules = "leak:^lose_ch\n"; }
STEP close_errors(void) { fclose(stderr); }
STEP free_twice(void) {
    void *volatile block = malloc(1);
    free(block), free(block);
    sink = 0;
}

#define NAMED(step) {#step, step}

static const struct {
    const char *name;
    void (*run)(void);
} steps[] = {
    NAMED(lose_one),     NAMED(lose_many),   NAMED(lose_large),      NAMED(lose_chain),
    NAMED(lose_cycle),   NAMED(scrub_stack), NAMED(keep_everywhere), NAMED(exit_holding),
    NAMED(ignore_chain), NAMED(disable),     NAMED(enable),          NAMED(check),
    NAMED(ask),          NAMED(turn_off),    NAMED(suppress_chains), NAMED(close_errors),
    NAMED(free_twice),   NAMED(lose_what_was_freed_with_its_owner),
    NAMED(lose_in_thread), NAMED(lose_in_exiting_thread),
};

int main(int argc, char **argv) {
    for (int argument = 1; argument < argc; argument++) {
        size_t step = 0;
        while (strcmp(steps[step].name, argv[argument]) != 0) step++;
        steps[step].run();
    }
    puts("finished");
    return 0;
}
