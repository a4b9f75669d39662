// Uses of released blocks, and releases of what is no live block.
//@ build: common
//@ macos x86_64 build: common
//@ macos arm64 build: clang -O1 classic
//@ bug read_after_free: heap-use-after-free "READ of size 1" "5 bytes inside of 40-byte region"
//@   symbols: "in scenario_read_after_free" "freed by" "in release" "allocated by" "in acquire"
//@ bug write_after_free: heap-use-after-free "WRITE of size 8" "freed by" "previously allocated by"
//@ bug after_realloc after_realloc_to_nothing freed_by_other_thread: heap-use-after-free READ "freed by"
//@ bug list_freed_while_walked: heap-use-after-free READ "16-byte region"
//@ bug large_read: heap-use-after-free READ "33554432-byte region" "freed by" "allocated by"
//@ bug large_write: heap-use-after-free WRITE "33554432-byte region"
//@ bug free_twice realloc_after_free: double-free "40-byte region" "freed by" "previously allocated by"
//@ bug free_large_twice free_twice_across_threads: double-free "freed by"
//@ bug free_interior free_large_interior realloc_interior free_stack free_global: invalid-free
//@ bug null_read wild_write call_through_null: memory-fault
#include "sweep.h"

static NOINLINE unsigned char *acquire(size_t size) { return opaque(calloc(size, 1)); }

static NOINLINE void release(void *block) {
    free(block);
    (void)opaque(0);
}

// A block that has been released in the bug, and is live in the twin.
static volatile unsigned char *stale(size_t size) {
    unsigned char *block = acquire(size);
    if (bug) release(opaque(block));
    return block;
}

static void *release_in_thread(void *block) {
    if (bug) release(block);
    return NULL;
}

SCENARIO(read_after_free) { show(stale(40)[5]); }
SCENARIO(write_after_free) { ((volatile long *)stale(40))[4] = 1; }
SCENARIO(large_read) { show(stale(32 * MIB)[17 * MIB]); }
SCENARIO(large_write) { stale(32 * MIB)[0] = 1; }

SCENARIO(after_realloc) {
    unsigned char *old = filled(40), *grown = realloc(opaque(old), 41);
    show((bug ? old : grown)[3]);
}

SCENARIO(after_realloc_to_nothing) {
    unsigned char *block = filled(40);
    if (bug) CHECK(realloc(opaque(block), opaque(0)) == NULL);
    show(block[3]);
}

SCENARIO(freed_by_other_thread) {
    unsigned char *block = filled(40);
    join_thread(start_thread(release_in_thread, block));
    show(block[3]);
}

SCENARIO(list_freed_while_walked) {
    struct node {
        struct node *next;
        long value;
    } *head = NULL;
    for (int i = 0; i < 5; i++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){head, i};
        head = node;
    }
    while (head) {
        struct node *next = head->next;
        show(head->value);
        release(opaque(head));
        if (bug) next = ((volatile struct node *)head)->next;
        head = next;
    }
}

SCENARIO(free_twice) { release((void *)stale(40)); }
SCENARIO(free_large_twice) { release((void *)stale(32 * MIB)); }
SCENARIO(realloc_after_free) { release(realloc((void *)stale(40), 80)); }

SCENARIO(free_twice_across_threads) {
    unsigned char *block = filled(40);
    join_thread(start_thread(release_in_thread, block));
    release(block);
}

SCENARIO(free_interior) { release(filled(64) + 16 * bug); }
SCENARIO(free_large_interior) { release(acquire(32 * MIB) + 4096 * bug); }
SCENARIO(realloc_interior) { release(realloc(filled(64) + bug, 80)); }

SCENARIO(free_stack) {
    _Alignas(16) char local[64] = {0};
    release(bug ? opaque(local + 32) : NULL);
}

SCENARIO(free_global) {
    static _Alignas(16) char global[64];
    release(bug ? opaque(global + 32) : NULL);
}

SCENARIO(null_read) { show(opaque(bug ? NULL : filled(16))[8]); }
SCENARIO(wild_write) { *(volatile char *)opaque(bug ? (void *)0xdead000 : filled(1)) = 1; }
SCENARIO(call_through_null) { show(opaque(bug ? NULL : getpagesize)() > 0); }
