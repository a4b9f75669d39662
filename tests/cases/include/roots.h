// A released block must stay out of use for as long as one pointer to it exists, wherever that is.
#pragma once

#include "sweep.h"

static size_t victim_size = 16000;
static uintptr_t disguised_victim;

static inline char *victim(void) { return (char *)~opaque(disguised_victim); }

static NOINLINE void allocate_victim(void) { disguised_victim = disguise(calloc(victim_size, 1)); }
static NOINLINE void release_victim(void) { free(victim()); }

// Wipes the copies of pointers that finished calls left on the stack.
static NOINLINE void scrub_stack(void) {
    char dead_frames[32 * KIB];
    memset(opaque(&dead_frames[0]), 0, sizeof dead_frames);
    (void)opaque(&dead_frames[0]);
}

// Allocates and releases 1 GiB in blocks like the victim, unless its address comes back first.
static NOINLINE int victim_comes_back(void) {
    for (size_t total = 0; total < GIB; total += victim_size) {
        char *block = (char *)opaque(malloc(victim_size));
        *block = 1;
        if (disguise(block) == disguised_victim) return 1;
        free(block);
    }
    return 0;
}

// `keep` stores the only pointer to the victim, and `fetch` gives it back much later.
static inline char *pointer_after_churn(void (*keep)(void), char *(*fetch)(void)) {
    allocate_victim();
    opaque(keep)();
    if (bug) release_victim();
    scrub_stack();
    CHECK(!victim_comes_back());
    return opaque(fetch)();
}

#define ROOT(name, keep, fetch)                                       \
    SCENARIO(use_##name) { show(*pointer_after_churn(keep, fetch)); } \
    SCENARIO(free_##name) { free(pointer_after_churn(keep, fetch)); }

// For a pointer that another thread holds: it raises `is_held`, and returns it on `is_wanted`.
static int is_held, is_wanted;
static pthread_t holder;

static inline void start_holder(void *(*hold)(void *)) {
    holder = start_thread(hold, NULL);
    await_flag(&is_held);
}

static inline char *fetch_from_holder(void) {
    raise_flag(&is_wanted);
    return (char *)join_thread(holder);
}

#define THREAD_ROOT(name, hold)                            \
    static void start_##name(void) { start_holder(hold); } \
    ROOT(name, start_##name, fetch_from_holder)
