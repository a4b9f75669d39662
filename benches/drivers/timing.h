// What the programs that time themselves share.
#pragma once

#include <stdint.h>
#include <time.h>

static inline double wall_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// A number that looks random, and is the same on every run.
static inline uint64_t scrambled(uint64_t seed) {
    seed = (seed + 1) * 0x9E3779B97F4A7C15;
    seed = (seed ^ seed >> 32) * 0xD6E8FEB86659FD93;
    return seed ^ seed >> 32;
}
