// Prints the CPU time of single library calls on heap blocks and on the stack, in nanoseconds.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 9 };
static volatile size_t sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

#define MEASURE(name, call)                                            \
    do {                                                               \
        long count = 20000000 / (size + 100);                          \
        double best = 1e18;                                            \
        for (int round = 0; round < ROUNDS; round++) {                 \
            double start = now();                                      \
            for (long i = 0; i < count; i++) sink = (size_t)(call);    \
            double each = (now() - start) / count;                     \
            if (each < best) best = each;                              \
        }                                                              \
        printf("%s, %zu bytes, %s\t%.2f\n", name, size, place, best); \
    } while (0)

static void measure(const char *place, char *to, char *from, size_t size) {
    memset(from, 'a', size - 1);
    from[size - 1] = 0;
    MEASURE("memset", memset(to, 1, size));
    MEASURE("memcpy", memcpy(to, from, size));
    MEASURE("memcmp", memcmp(to, from, size));
    MEASURE("strlen", strlen(from));
    MEASURE("strcmp", strcmp(to, from));
    MEASURE("strchr", strchr(from, 'b'));
    MEASURE("strcpy", strcpy(to, from));
    MEASURE("snprintf", snprintf(to, size, "%d %s", 1, from + 4));
}

int main(void) {
    char to[16], from[16];
    measure("heap", malloc(16), malloc(16), 16);
    measure("heap", malloc(16384), malloc(16384), 16384);
    measure("stack", to, from, sizeof to);
    return 0;
}
