// Functions and single accesses in assembly, for the header of each architecture.
#pragma once

#include <malloc.h>
#include <sys/mman.h>

#include "case.h"

// No unwind table covers it.
#define BARE_FUNCTION(name, code)                                                               \
    __attribute__((visibility("hidden"))) long name(const volatile void *, long, const void *); \
    ASSEMBLY(".globl " #name "\n.type " #name ", @function\n" #name ":\n" code "\n.size " #name \
             ", . - " #name)

#define FUNCTION(name, code) BARE_FUNCTION(name, ".cfi_startproc\n" code "\nret\n.cfi_endproc")

// A block aligned for any vector. One full of poison sends every check down its slow path.
static inline unsigned char *vector_block(size_t size, int is_poisoned) {
    unsigned char *block = (unsigned char *)memalign(64, size);
    for (size_t i = 0; i < size; i++) block[i] = is_poisoned ? POISON : i % 60 + 1;
    return opaque(block);
}

// The end of a page that an inaccessible one follows.
static inline unsigned char *page_end(void) {
    void *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned char *end = (unsigned char *)memset(pages, 3, 4096) + 4096;
    CHECK(mprotect(end, 4096, PROT_NONE) == 0);
    return end;
}

// Runs an access of `width` bytes at its first argument that ends with its block; the bug is `step` further on.
static inline void access_block_end(long (*access)(const volatile void *, long, const void *),
                                    size_t width, size_t step) {
    enum { SIZE = 640 };
    for (int is_poisoned = 0; is_poisoned < 2; is_poisoned++) {
        // With 56 bytes less, a step of one byte does not split a locked access between cache lines.
        size_t size = step == 1 ? SIZE - 56 : SIZE;
        unsigned char *block = vector_block(size, is_poisoned);
        show(access(block + size - width + step * bug, 3, NULL));
        show(checksum(block, size));
        free(block);
    }
    show(access(page_end() - width, 3, NULL));
}

#define STEPPED_ACCESS(name, width, step, code)               \
    FUNCTION(access_##name, PRESET_RESULT code RETURN_RESULT) \
    SCENARIO(name) { access_block_end(access_##name, width, step); }

#define ACCESS(name, width, code) STEPPED_ACCESS(name, width, 1, code)
#define ALIGNED_ACCESS(name, width, code) STEPPED_ACCESS(name, width, width, code)
