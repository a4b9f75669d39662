// The inline check looks for a poison byte; only the shadow may turn a match into a report.
//@ build: common
//@ macos build: clang -O2 classic
//@ bug data_full_of_poison: heap-buffer-overflow READ "100000-byte region"
//@ bug aligned_word_released: heap-use-after-free READ
//@ bug aligned_word_outside unaligned_word aligned_halfword: heap-buffer-overflow READ
//@ bug aligned_store: heap-buffer-overflow "WRITE of size 8"
//@ bug unguarded_overflow: heap-buffer-overflow "40-byte region"
//@ bug unguarded_write_after_free: heap-use-after-free "16000-byte region"
//@ ok: poison_outside_the_heap word_at_a_time_strlen
//@ library: lib/unguarded.c
//@ macos not-applicable poison_outside_the_heap: macOS deprecates sbrk
#include <sys/mman.h>

#include "roots.h"

void unguarded_store(char *address);

static unsigned long read_at_every_width(const void *bytes, size_t size) {
    unsigned long sum = checksum(bytes, size);
    for (size_t i = 0; i < size / 2; i++) sum += ((const volatile uint16_t *)bytes)[i];
    for (size_t i = 0; i < size / 4; i++) sum += ((const volatile uint32_t *)bytes)[i];
    for (size_t i = 0; i < size / 8; i++) sum += ((const volatile uint64_t *)bytes)[i];
    return sum;
}

SCENARIO(data_full_of_poison) {
    volatile unsigned char *block = malloc(100000);
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < 100000; i++) block[i] = POISON;
    show(read_at_every_width((void *)block, 100000));
    await_sweeps(1);
    show(block[99999 + bug]);
    free((void *)block);
}

#ifdef __linux__
SCENARIO(poison_outside_the_heap) {
    static _Alignas(8) char global[256];
    _Alignas(8) char local[256];
    void *mapped = mmap(NULL, 256, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *places[] = {global, local, mapped, sbrk(256)};
    for (size_t i = 0; i < COUNT(places); i++)
        show(read_at_every_width(opaque(memset(places[i], POISON, 256)), 256));
}
#endif

SCENARIO(word_at_a_time_strlen) {
    for (size_t length = 0; length < 40; length++) {
        unsigned char *text = filled(length + 1);
        text[length] = 0;
        const volatile uint64_t *words = opaque((void *)text);
        uint64_t word, zeros;
        do word = *words++;
        while (!(zeros = (word - 0x0101010101010101) & ~word & 0x8080808080808080));
        show((unsigned char *)(words - 1) - text + __builtin_ctzll(zeros) / 8);
    }
}

SCENARIO(aligned_word_released) {
    volatile uint32_t *words = (void *)filled(13);
    if (bug) free(opaque((void *)words));
    show(words[3] & 0xFF);
}

typedef volatile uint32_t unaligned_word_t __attribute__((aligned(1)));

SCENARIO(aligned_word_outside) { show(((volatile uint32_t *)filled(13))[3 + bug] & 0xFF); }
SCENARIO(unaligned_word) { show(*(unaligned_word_t *)(filled(13) + 12 - bug) & 0xFF); }
SCENARIO(aligned_halfword) { show(((volatile uint16_t *)filled(13))[5 + bug]); }
SCENARIO(aligned_store) { ((volatile uint64_t *)filled(13))[bug] = 1; }

// Code without checks is found out by the damage that it leaves.
SCENARIO(unguarded_overflow) {
    char *block = (char *)filled(40);
    unguarded_store(block + 39 + bug);
    free(block);
}

static NOINLINE void store_in_victim(void) { unguarded_store(victim() + 100); }

SCENARIO(unguarded_write_after_free) {
    allocate_victim();
    if (bug) release_victim();
    store_in_victim();
    if (!bug) release_victim();
    scrub_stack();
    CHECK(victim_comes_back());
}
