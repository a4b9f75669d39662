// Code that reads a whole data segment, as conservative collectors and snapshots do.
//@ build: gcc -O0
//@ build: gcc -O2 no-pie
//@ build: gcc -O2 stripped
//@ build: clang -O2 lld
//@ library: lib/collector.c guarded
//@ library: lib/exports.c guarded
//@ ok: own_bounds snapshot by_program_headers
#include "case.h"

extern char __bss_start[], _end[];
size_t count_in_segments(uintptr_t word);
void set_scalar(long value);

static volatile uintptr_t root;
static char beside_root[13];

SCENARIO(own_bounds) {
    root = 0x1234567;
    beside_root[opaque(1)] = 1;
    long found = 0;
    for (char *at = __bss_start; at + sizeof root <= _end; at++)
        found += !memcmp(at, "\x67\x45\x23\x01\0\0\0", 8);
    show(found + beside_root[opaque(0)]);
}

SCENARIO(snapshot) {
    size_t size = (size_t)(_end - __bss_start);
    root = 1;
    void *saved = memcpy(malloc(size), opaque(&__bss_start[0]), size);
    root = 2;
    memcpy(opaque(&__bss_start[0]), saved, size);
    show((long)root);
}

SCENARIO(by_program_headers) {
    set_scalar(0x7654321);
    show((long)count_in_segments(0x7654321));
}
