// At -Oz Clang moves repeated instructions into functions that still name their caller's locals.
//@ build: clang -Oz
//@ build: clang -Oz stripped
//@ ok: shared_frames
#include "case.h"

static NOINLINE void mix(char *small, char *large, long *sum, int by) {
    memset(small, by, 24);
    memset(large, by + 1, 40);
    *opaque(sum) += by;
}

#define USER(n)                                      \
    static NOINLINE long user_##n(int by) {          \
        char small[24], large[40];                   \
        long sum = n;                                \
        mix(small, large, &sum, by);                 \
        sum += checksum(opaque(large + n), 40 - n);  \
        mix(small, large, &sum, by);                 \
        return sum * n + checksum(small + n, 4 + n); \
    }
USER(1)
USER(2)
USER(3)
USER(4)

SCENARIO(shared_frames) {
    for (int by = 0; by < opaque(3); by++) show(user_1(by) + user_2(by) + user_3(by) + user_4(by));
}
