// jemalloc is taken over with its own interface.
//@ build: common
//@ not-emulated: the cross compiler comes with no jemalloc
//@ flags: -ljemalloc
//@ bug rounded_size extended_calls: heap-buffer-overflow READ
#include <jemalloc/jemalloc.h>

#include "case.h"

SCENARIO(rounded_size) {
    size_t size = nallocx(21, 0), len = sizeof(char *);
    const char *version;
    CHECK(mallctl("version", &version, &len, NULL, 0) == 0);
    show(opaque((volatile char *)calloc(1, 21))[size - 1 + bug] * 0);
}

SCENARIO(extended_calls) {
    free(opaque(mallocx(10, 0)));
    sdallocx(filled(10), 10, 0);
    char *block = rallocx(filled(30), 300, MALLOCX_ALIGN(256) | MALLOCX_ZERO);
    CHECK((uintptr_t)block % 256 == 0 && block[29] == 30 && xallocx(block, MIB, 0, 0) < MIB);
    show(block[sallocx(block, 0) - 1 + bug]);
}
