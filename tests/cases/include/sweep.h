// Makes sweeps happen, and proves that they did.
#pragma once

#include <pthread.h>

#include "case.h"

// An address in a form that no sweep takes for a pointer.
static inline uintptr_t disguise(const void *address) { return opaque(~(uintptr_t)address); }

// Allocates and releases until an address comes back, which only a completed sweep allows.
static inline void await_reuse(void) {
    enum { BLOCK = 16000, SLOTS = 1 << 16 };
    uintptr_t *seen = (uintptr_t *)calloc(SLOTS, sizeof *seen);
    for (size_t count = 0;; count++) {
        CHECK(count < SLOTS / 2);
        char *block = (char *)opaque(malloc(BLOCK));
        *block = 1;
        uintptr_t key = disguise(block);
        free(block);
        size_t slot = (key * 0x9E3779B97F4A7C15u) >> 48;
        while (seen[slot] && seen[slot] != key) slot = (slot + 1) % SLOTS;
        if (seen[slot]) break;
        seen[slot] = key;
    }
    free(seen);
}

static inline void await_sweeps(int count) {
    while (count--) await_reuse();
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline long join_thread(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return (long)result;
}

static inline void raise_flag(int *flag) { __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST); }
static inline int is_raised(int *flag) { return __atomic_load_n(flag, __ATOMIC_SEQ_CST); }

static inline void await_flag(int *flag) {
    while (!is_raised(flag)) usleep(200);
}

static int sweeper_must_stop;

static inline void *sweep_until_stopped(void *unused) {
    do await_reuse();
    while (!is_raised(&sweeper_must_stop));
    return unused;
}

// A thread that causes one sweep after another.
static inline pthread_t start_sweeper(void) { return start_thread(sweep_until_stopped, NULL); }

static inline void stop_sweeper(pthread_t sweeper) {
    raise_flag(&sweeper_must_stop);
    join_thread(sweeper);
}
