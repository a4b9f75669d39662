// Blocks for the call guards' cases, each exactly large enough in the twin and too small in the bug.
#pragma once

#include <sys/socket.h>
#include <wchar.h>

#include "case.h"

// Room for `size` bytes, or as the bug one fewer.
static inline char *tight(size_t size) { return (char *)filled(size - (size_t)bug); }

// The first `size` bytes of `source`, or as the bug one fewer.
static inline void *cut(const void *source, size_t size) {
    volatile char *block = tight(size);
    for (size_t i = 0; i < size - (size_t)bug; i++) block[i] = ((const char *)source)[i];
    return opaque((char *)block);
}

// A descriptor from which these bytes, and no more, can be read.
static inline int holding_bytes(const void *bytes, size_t size) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(write(ends[1], bytes, size) >= 0 && shutdown(ends[1], SHUT_WR) == 0);
    return ends[0];
}

// A literal on the heap. The bug cuts into its terminator.
#define TEXT(literal) ((char *)cut(literal, sizeof literal))
#define WIDE(literal) ((wchar_t *)cut(literal, sizeof literal))
// A literal without a terminator, for twins.
#define BARE(literal) ((char *)cut(literal, sizeof literal - 1))
#define HIDE(literal) opaque((const char *)(literal))
#define SIZE(number) opaque((size_t)(number))
