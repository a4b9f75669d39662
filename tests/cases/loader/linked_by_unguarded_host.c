// An unguarded program that links a guarded library gets its heap checked, and sweeps.
//@ build: common
//@ host: unguarded
//@ library: lib/guarded.c guarded
//@ bug overflow: heap-buffer-overflow "40-byte region"
//@ ok: sleep_outlasts_sweeps
#include <pthread.h>

#include "sweep.h"

int peek(const void *block, size_t at);

SCENARIO(overflow) { show(peek(filled(40), 39 + bug)); }

static void *nap(void *unused) {
    CHECK(usleep(300000) == 0);
    return unused;
}

SCENARIO(sleep_outlasts_sweeps) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, nap, NULL) == 0);
    await_sweeps(4);
    CHECK(pthread_join(thread, NULL) == 0);
}
