// A program that uses ASan's interface where it finds it.
//@ build: gcc -O2
//@ build: clang -O2 stripped
//@ plugin: lib/plain.c
//@ bug pool_in_heap pool_in_mapping contents_survive through_dlsym: use-after-poison "READ of size 1"
//@ bug container: container-overflow "READ of size 1"
//@ ok: ends_with_block ends_with_mapping ends_with_plugin ends_with_frame queries fibers
#include <sys/mman.h>

#include "plugins.h"

#define WEAK __attribute__((weak))
WEAK void __asan_poison_memory_region(const volatile void *, size_t);
WEAK void __asan_unpoison_memory_region(const volatile void *, size_t);
WEAK void *__asan_region_is_poisoned(void *, size_t);
WEAK void __sanitizer_annotate_contiguous_container(void *, void *, void *, void *);
WEAK int __sanitizer_verify_contiguous_container(void *, void *, void *);
WEAK void __sanitizer_start_switch_fiber(void **, const void *, size_t);
WEAK void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);
WEAK int __lsan_do_recoverable_leak_check(void);

#define IF_PRESENT(function, ...) (function ? function(__VA_ARGS__) : (void)0)
#define HIDE(start, size) IF_PRESENT(__asan_poison_memory_region, start, size)
#define REVEAL(start, size) IF_PRESENT(__asan_unpoison_memory_region, start, size)

static void take_13_bytes(volatile unsigned char *pool) {
    HIDE(pool, 200);
    REVEAL(pool + 3, 13);
    show(opaque(pool)[15 + bug]);
}

static void *map(void *at) { return mmap(at, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

SCENARIO(pool_in_heap) { take_13_bytes(filled(200)); }
SCENARIO(pool_in_mapping) { take_13_bytes(map(NULL)); }

SCENARIO(contents_survive) {
    unsigned char *pool = filled(200);
    HIDE(pool, 200);
    REVEAL(pool, 200 - bug);
    show(checksum(pool, 192));
    show(opaque(pool)[199]);
}

SCENARIO(through_dlsym) {
    unsigned char *pool = filled(20);
    void (*hide)(void *, size_t) = dlsym(RTLD_DEFAULT, "__asan_poison_memory_region");
    IF_PRESENT(hide, pool + 10, 10);
    show(opaque(pool)[9 + bug]);
}

SCENARIO(container) {
    unsigned char *items = filled(64), *end = items + 64;
    IF_PRESENT(__sanitizer_annotate_contiguous_container, items, end, end, items);
    IF_PRESENT(__sanitizer_annotate_contiguous_container, items, end, items, items + 21);
    for (int used = 20; __sanitizer_verify_contiguous_container && used <= 22; used++) {
        CHECK(__sanitizer_verify_contiguous_container(items, items + used, end) == (used == 21));
    }
    show(opaque(items)[20 + bug]);
}

SCENARIO(ends_with_block) {
    for (size_t total = 0; total < 100 * MIB; total += 4 * KIB) {
        volatile char *block = opaque(malloc(4 * KIB));
        block[100] = 1;
        HIDE(block, 8 * KIB);
        free((void *)block);
    }
}

SCENARIO(ends_with_mapping) {
    volatile char *page = map(NULL);
    HIDE(page, 4096);
    CHECK(munmap((void *)page, 4096) == 0);
    show(*(volatile char *)map((void *)page));
}

SCENARIO(ends_with_plugin) {
    for (int round = 0; round < 3; round++) {
        void *handle = open_plugin("libplain.so", RTLD_NOW).handle;
        volatile char *table = dlsym(handle, "table");
        show(table[5]);
        HIDE(table, 64);
        CHECK(dlclose(handle) == 0);
    }
}

static NOINLINE void poison_a_local(void) {
    char local[64] = {0};
    show(opaque(&local[0])[5]);
    HIDE(local, sizeof local);
}

SCENARIO(ends_with_frame) { poison_a_local(), poison_a_local(); }

SCENARIO(queries) {
    unsigned char *pool = filled(50);
    if (!__asan_region_is_poisoned) return;
    CHECK(!__asan_region_is_poisoned(pool, 50) && __asan_region_is_poisoned(pool, 51) == pool + 50);
    HIDE(pool + 17, 1);
    CHECK(__asan_region_is_poisoned(pool, 51) == pool + 17 && !__lsan_do_recoverable_leak_check());
}

SCENARIO(fibers) {
    static char other[64];
    const void *bottom;
    size_t size;
    if (!__sanitizer_start_switch_fiber) return;
    __sanitizer_start_switch_fiber(NULL, other, sizeof other);
    __sanitizer_finish_switch_fiber(NULL, &bottom, &size);
    CHECK((uintptr_t)&size - (uintptr_t)bottom < size);
    __sanitizer_start_switch_fiber(NULL, bottom, size);
    __sanitizer_finish_switch_fiber(NULL, &bottom, &size);
    CHECK(bottom == other && size == sizeof other);
}
