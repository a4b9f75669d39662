// Released memory comes back into use, so a program's size stays bounded.
//@ build: gcc -O2
//@ peak-mib: 256
//@ ok: small_blocks mixed_sizes producer_and_consumer growing_by_realloc
//@ ok: many_dangling_pointers
//@ ok: short_lived_threads
//@   not-emulated: the emulator leaks 256 KiB for each thread
//@ ok: many_large_dangling_pointers
//@   not-emulated: the emulator keeps a record of every page ever mapped
//@ ok: huge_blocks
//@   peak-mib: 1500
//@ ok: small_quarantine
//@   env: WEAVEC_RT_QUARANTINE=65536
//@   peak-mib: 32
//@ ok: statistics
//@   env: WEAVEC_RT_STATS=1
//@   notes: sweeps pause live quarantined retained
#include <sys/mman.h>

#include "sweep.h"

static void *touched(size_t size) {
    char *block = opaque(malloc(size));
    CHECK(block);
    for (size_t i = 0; i < size; i += 4096) block[i] = 1;
    return opaque(block);
}

static void churn(size_t size, size_t total) {
    for (size_t done = 0; done < total; done += size) free(touched(size));
}

SCENARIO(small_blocks) { churn(100, GIB); }
SCENARIO(small_quarantine) { churn(1000, 128 * MIB); }
SCENARIO(statistics) { await_sweeps(2); }

SCENARIO(mixed_sizes) {
    void *live[256] = {0};
    unsigned seed = 1;
    for (size_t total = 0; total < GIB;) {
        size_t i = rand_r(&seed) % COUNT(live),
               size = 1 + rand_r(&seed) % (16 << rand_r(&seed) % 17);
        free(live[i]);
        live[i] = touched(size);
        total += size;
    }
}

SCENARIO(huge_blocks) {
    for (int i = 0; i < 128; i++) {
        char *block = opaque(malloc(600 * MIB));
        CHECK(block);
        memset(block + i * 4 * MIB, 1, 16 * MIB);
        free(opaque(block));
    }
}

static void *consume(void *pipe_ends) {
    void *block;
    while (read(*(int *)pipe_ends, &block, sizeof block) > 0) free(block);
    return NULL;
}

SCENARIO(producer_and_consumer) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t consumer = start_thread(consume, ends);
    for (size_t total = 0; total < GIB; total += 10000) {
        void *block = touched(10000);
        CHECK(write(ends[1], &block, sizeof block) == sizeof block);
    }
    close(ends[1]);
    join_thread(consumer);
}

static void *allocate_briefly(void *unused) {
    for (size_t size = 16; size < 100000; size *= 2) free(touched(size));
    return unused;
}

SCENARIO(short_lived_threads) {
    for (int i = 0; i < 5000; i++) join_thread(start_thread(allocate_briefly, NULL));
}

// Copying at each step would move 8 TiB, and outlast any time limit.
SCENARIO(growing_by_realloc) {
    unsigned char *bytes = NULL;
    for (size_t size = 16; size <= 16 * MIB; size += 16) {
        CHECK((bytes = realloc(bytes, size)));
        memset(bytes + size - 16, size >> 4, 16);
    }
    show(checksum(bytes, 16 * MIB));
}

SCENARIO(many_dangling_pointers) {
    static void *volatile dangling[400000];
    for (size_t i = 0; i < COUNT(dangling); i++) free(dangling[i] = touched(100));
    churn(1000, 512 * MIB);
}

// More inaccessible blocks between live ones than a process may have mappings.
SCENARIO(many_large_dangling_pointers) {
    static void *volatile dangling[70000];
    for (size_t i = 0; i < COUNT(dangling); i++) {
        CHECK((dangling[i] = malloc(MIB)));
        free(dangling[i]);
    }
    for (int i = 0; i < 1000; i++)
        CHECK(mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) !=
              MAP_FAILED);
}
