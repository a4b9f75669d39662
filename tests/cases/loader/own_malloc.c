// A program's own malloc stays, and is checked where it passes calls on to libc's.
//@ build: common
//@ bug passed_on: heap-buffer-overflow READ "30-byte region"
#include "case.h"

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static volatile long calls;

void *malloc(size_t size) { return calls++, __libc_malloc(size); }
void free(void *block) { __libc_free(block); }

SCENARIO(passed_on) {
    long before = calls;
    free(opaque(calloc(3, 5)));
    show(opaque(strdup("29 characters and then a zero"))[29 + bug]);
    show(calls - before);
}
