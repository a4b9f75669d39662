// A struct that is passed on the stack lies next to the locals, and is subscripted like them.
//@ build: frames
//@ ok: by_index by_loop by_letter
#include "case.h"

#define IN_REGISTERS long a, long b, long c, long d, long e, long f, long g, long h
#define WITH_LOCAL(result)                                      \
    char local[32];                                             \
    memset(opaque(&local[0]), a + b + c + d + e + f + g + h, 32); \
    return (result) + local[opaque(3)]

struct words {
    long at[2];
};
struct letters {
    char at[16];
};

static NOINLINE long pick(IN_REGISTERS, struct words words, int index) {
    WITH_LOCAL(((long *)&words)[(long)index - 2]);
}

static NOINLINE long add_up(IN_REGISTERS, struct letters letters, int count) {
    long sum = 0;
    for (int i = 0; i < count; i++) sum += letters.at[i];
    WITH_LOCAL(sum);
}

SCENARIO(by_index) { show(opaque(&pick)(1, 2, 3, 4, 5, 6, 7, 8, (struct words){{11, 13}}, 3)); }

SCENARIO(by_loop) {
    show(opaque(&add_up)(1, 2, 3, 4, 5, 6, 7, 8, (struct letters){"abcdefghijklmno"}, 15));
}

// The subscript's constant reaches far back into the locals. Only the call shows the argument.
NOINLINE long look_up(IN_REGISTERS, struct letters letters, long letter) {
    char local[128];
    memset(opaque(&local[0]), a + b + c + d + e + f + g + h, sizeof local);
    return letters.at[letter - 'a'] + *opaque(&local[3]);
}

SCENARIO(by_letter) {
    struct letters *letters = (struct letters *)filled(sizeof *letters);
    show(look_up(1, 2, 3, 4, 5, 6, 7, 8, *letters, opaque('d')));
}
