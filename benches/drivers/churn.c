// Each thread keeps a thousand blocks of 16 to 256 bytes, and replaces them in random order. Prints
// how many pairs of malloc and free all the threads make in a second.
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "timing.h"

enum { BLOCKS = 1024, SMALLEST = 16, LARGEST = 256, BETWEEN_CLOCKS = 4096, MOST_THREADS = 64 };
static double deadline;

static void *churn(void *unused) {
    (void)unused;
    char *blocks[BLOCKS] = {0};
    uintptr_t pairs = 0;
    while (++pairs % BETWEEN_CLOCKS != 0 || wall_seconds() < deadline) {
        uint64_t random = scrambled(pairs);
        char **block = &blocks[random % BLOCKS];
        free(*block);
        *block = malloc(SMALLEST + random / BLOCKS % (LARGEST - SMALLEST + 1));
        if (!*block) err(1, "malloc");
        *(volatile char *)*block = 1;
    }
    for (size_t i = 0; i < BLOCKS; i++) free(blocks[i]);
    return (void *)pairs;
}

int main(int argc, char **argv) {
    int count = argc == 2 ? atoi(argv[1]) : 0;
    if (count < 1 || count > MOST_THREADS) errx(2, "usage: churn THREADS");
    pthread_t threads[MOST_THREADS];
    double start = wall_seconds(), total = 0;
    deadline = start + 0.5;
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, churn, NULL) != 0) errx(1, "too many threads");
    for (int i = 0; i < count; i++) {
        void *pairs;
        pthread_join(threads[i], &pairs);
        total += (uintptr_t)pairs;
    }
    printf("%f\n", total / (wall_seconds() - start));
    return 0;
}
