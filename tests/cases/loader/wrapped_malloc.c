// A library that wraps malloc still sees every call, and its blocks are checked.
//@ build: common
//@ library: lib/counting.c
//@ bug counted: heap-buffer-overflow READ "30-byte region"
#include "case.h"

long malloc_calls(void);

SCENARIO(counted) {
    long before = malloc_calls();
    free(filled(10));
    show(filled(30)[29 + bug]);
    show(malloc_calls() - before);
}
