// A program may replace only the functions that it uses, so the runtime must reach no others.
//@ build: common
//@ ok: starts starts_thread finds_no_error_message
#include <dlfcn.h>
#include <pthread.h>

#include "case.h"

static char arena[MIB] __attribute__((aligned(16)));
static size_t used;

void *malloc(size_t size) {
    return arena + __atomic_fetch_add(&used, (size + 15) / 16 * 16, __ATOMIC_RELAXED);
}

void free(void *block) { CHECK(!block || (size_t)((char *)block - arena) < sizeof arena); }

static void *allocate(void *unused) { return (void)unused, filled(10); }

SCENARIO(starts) { show(used); }

SCENARIO(starts_thread) {
    pthread_t thread;
    void *block;
    CHECK(pthread_create(&thread, NULL, allocate, NULL) == 0 && pthread_join(thread, &block) == 0);
    show(checksum(block, 10));
}

SCENARIO(finds_no_error_message) { CHECK(!dlerror()); }
