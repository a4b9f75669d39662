// Accesses just outside a block, for each way of getting one.
//@ build: common
//@ build: gcc -O0
//@ macos x86_64 build: common
//@ macos arm64 build: clang -O2 chained
//@ bug read_after: heap-buffer-overflow "READ of size 1" "0 bytes" "13-byte region" "allocated by"
//@   symbols: "in scenario_read_after" bounds.c: "allocated by" bounds.c:
//@ bug write_after: heap-buffer-overflow "WRITE of size 4" "40-byte region"
//@ bug read_before: heap-buffer-overflow "READ of size 1" "1 byte" "32-byte region"
//@ bug write_before write_across_end: heap-buffer-overflow WRITE "32-byte region"
//@ bug read_across_end read_far_after: heap-buffer-overflow READ "32-byte region"
//@ bug empty_block: heap-buffer-overflow WRITE "0-byte region"
//@ bug loop_past_end: heap-buffer-overflow WRITE "400-byte region"
//@ bug struct_too_small: heap-buffer-overflow WRITE
//@ bug large_after large_before: heap-buffer-overflow READ "5000000-byte region"
//@ bug large_whole_pages: heap-buffer-overflow READ "4194304-byte region"
//@ bug from_calloc from_realloc_grown from_realloc_shrunk: heap-buffer-overflow READ "100-byte region"
//@ bug from_reallocarray from_memalign from_posix_memalign: heap-buffer-overflow READ "100-byte region"
//@ bug from_valloc from_strndup from_asprintf: heap-buffer-overflow READ "100-byte region"
//@ bug from_aligned_alloc: heap-buffer-overflow READ "128-byte region"
//@ bug from_pvalloc from_recycled_block: heap-buffer-overflow READ
//@ ok: every_size
//@ macos not-applicable from_reallocarray from_memalign from_pvalloc: they call what only glibc has
#ifdef __linux__
#include <malloc.h>
#endif

#include "sweep.h"

static void read_last(void *block, size_t size) {
    memset(block, 7, size);
    show(((volatile char *)opaque(block))[size - 1 + bug]);
    free(block);
}

static void *aligned_to(size_t alignment, void *block) {
    CHECK(block && (uintptr_t)opaque(block) % alignment == 0);
    return block;
}

SCENARIO(read_after) { show(filled(13)[12 + bug]); }
SCENARIO(write_after) { ((volatile int *)filled(40))[9 + bug] = 1; }
SCENARIO(read_before) { show(filled(32)[-bug]); }
SCENARIO(write_before) { ((volatile long *)filled(32))[-bug] = 1; }
SCENARIO(read_far_after) { show(filled(32)[31 + 16 * bug]); }

typedef volatile uint64_t unaligned_word __attribute__((aligned(1)));
SCENARIO(read_across_end) { show(*(unaligned_word *)(filled(32) + 24 + bug)); }
SCENARIO(write_across_end) { *(unaligned_word *)(filled(32) + 24 + bug) = 1; }

SCENARIO(empty_block) { *(volatile char *)filled(1 - bug) = 1; }

SCENARIO(loop_past_end) {
    int *squares = (int *)filled(400);
    for (int i = 0, end = 100 + bug; i < end; i++) squares[i] = i * i;
    show(checksum(opaque(squares), 400));
}

SCENARIO(struct_too_small) {
    struct record {
        long id, parent, flags, size;
    } *record = (struct record *)filled(bug ? 3 * sizeof(long) : sizeof *record);
    record->id = opaque(1);
    record->flags = 3;
    record->size = 4;
    show(opaque(record)->id);
}

SCENARIO(large_after) { read_last(malloc(5000000), 5000000); }
SCENARIO(large_before) { show(filled(5000000)[-bug]); }
SCENARIO(large_whole_pages) { read_last(malloc(4 * MIB), 4 * MIB); }

SCENARIO(from_calloc) { read_last(calloc(25, 4), 100); }
SCENARIO(from_realloc_grown) { read_last(realloc(filled(99), 100), 100); }
SCENARIO(from_realloc_shrunk) { read_last(realloc(filled(101), 100), 100); }
#ifdef __linux__
SCENARIO(from_reallocarray) { read_last(reallocarray(NULL, 10, 10), 100); }
SCENARIO(from_memalign) { read_last(aligned_to(256, memalign(256, 100)), 100); }
#endif
SCENARIO(from_aligned_alloc) { read_last(aligned_to(64, aligned_alloc(64, 128)), 128); }
SCENARIO(from_valloc) { read_last(aligned_to(getpagesize(), valloc(100)), 100); }
#ifdef __linux__
SCENARIO(from_pvalloc) { read_last(aligned_to(getpagesize(), pvalloc(100)), getpagesize()); }
#endif
SCENARIO(from_strndup) { read_last(strndup((char *)filled(200), 99), 100); }

SCENARIO(from_posix_memalign) {
    void *block;
    CHECK(posix_memalign(&block, 64 * KIB, 100) == 0);
    read_last(aligned_to(64 * KIB, block), 100);
}

SCENARIO(from_asprintf) {
    char *text;
    CHECK(asprintf(&text, "%99d", 1) == 99);
    read_last(text, 100);
}

// A shorter block in a recycled slot must get its redzone back.
SCENARIO(from_recycled_block) {
    for (int i = 0; i < 1000; i++) free(filled(112));
    await_sweeps(2);
    read_last(malloc(105), 105);
}

SCENARIO(every_size) {
    unsigned long sum = 0;
    for (size_t size = 0; size < 3 * MIB; size += 1 + size / 64) {
        unsigned char *block = aligned_to(size < 16 ? 8 : 16, filled(size));
        sum += checksum(block, size);
        free(block);
    }
    show(sum);
}
