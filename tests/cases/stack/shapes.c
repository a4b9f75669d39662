// Frames that need more than one gap at each end: each variable apart, beside a `va_list`, and
// beside allocations that have outgoing arguments under them.
//@ build: gcc -O0
//@ build: clang -O0
//@ build: gcc -O2
//@ build: clang -O2
//@ macos build: clang -O0 chained
//@ bug variadic: stack-buffer-overflow WRITE
//@ bug above_arguments: stack-buffer-overflow WRITE "0 bytes after 13-byte alloca"
//@ bug beside_many_locals: stack-buffer-overflow WRITE "0 bytes after 21-byte alloca"
//@ ok: array_of_vectors constant_after_variable interrupted
//@ not-in-loader interrupted: it has no timers
#include <alloca.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/time.h>

#include "case.h"

static NOINLINE void fill_up(volatile char *bytes, size_t size, char value) {
    for (size_t i = 0; i < size; i++) bytes[i] = value;
}

static NOINLINE void log_line(size_t excess, const char *format, ...) {
    char line[64];
    va_list list;
    va_start(list, format);
    fill_up(line, sizeof line + excess, 1);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    puts(line);
}

SCENARIO(variadic) { log_line(bug * 256, "%d %d %d %d %d %d %d %s %g", 1, 2, 3, 4, 5, 6, 7, "eight", 9.5); }

typedef int lanes __attribute__((vector_size(16)));

// It stores the vector registers as a variadic function does.
NOINLINE void keep_vectors(lanes a, lanes b, lanes c, lanes d, lanes e, lanes f, lanes g, lanes h) {
    lanes all[8] = {a, b, c, d, e, f, g, h};
    char other[24];
    fill_up(other, sizeof other, 1);
    show(checksum(opaque(&all[0]), sizeof all));
}

SCENARIO(array_of_vectors) {
    lanes x = {1, 2, 3, 4};
    opaque(&keep_vectors)(x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7);
}

NOINLINE long ten(char *bytes, size_t size, long c, long d, long e, long f, long g, long h, long i, long j) {
    fill_up(bytes, size, 2);
    return c + d + e + f + g + h + 100 * i + 1000 * j;
}

SCENARIO(above_arguments) {
    char older[opaque(13)];
    for (int size = 1; size < 40; size += 7) {
        char newer[opaque(size)];
        show(opaque(&ten)(newer, size, 3, 4, 5, 6, 7, 8, size, 10));
    }
    show(opaque(&ten)(older, sizeof older + bug, 3, 4, 5, 6, 7, 8, 9, 10));
}

// Clang for arm64 reaches so many locals from a copy of the stack pointer.
SCENARIO(beside_many_locals) {
    char low[300], high[500];
    volatile long count = 7;
    fill_up(low, sizeof low, 3), fill_up(high, sizeof high, 4);
    char *block = alloca(opaque((size_t)21));
    fill_up(block, 21 + bug, 5);
    show(checksum(low, sizeof low) + checksum(high, sizeof high) + checksum(block, 21) + count);
}

SCENARIO(constant_after_variable) {
    size_t size = opaque((size_t)19);
    char *first = alloca(size), *second = alloca(32), *third = alloca(size);
    fill_up(first, size, 1), fill_up(second, 32, 2), fill_up(third, size, 3);
    show(opaque(&ten)(second + 30, 2, 3, 4, 5, 6, 7, 8, 9, 10));
    show(checksum(first, size) + checksum(second, 32) + checksum(third, size));
}

static volatile sig_atomic_t interruptions;
static void count(int signal) { interruptions += signal == SIGALRM; }

static NOINLINE int keeps_its_arrays(int size) {
    char older[size];
    fill_up(older, size, 6);
    for (int round = 0; round < 3; round++) {
        char newer[size + round];
        fill_up(newer, size + round, 7);
    }
    return older[0] == 6 && older[size - 1] == 6;
}

// A signal overwrites whatever lies under the stack pointer.
SCENARIO(interrupted) {
    signal(SIGALRM, count);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int size = 0; interruptions < 200; size++) CHECK(keeps_its_arrays(size % 5 + 1));
}
