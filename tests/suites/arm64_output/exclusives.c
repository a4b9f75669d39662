// Exclusive pairs as compilers write them, and as people do: with an access in between, and with
// the store placed before the load.

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static long swap_if(atomic_long *word, long expected, long wanted) {
    atomic_compare_exchange_strong(word, &expected, wanted);
    return expected;
}

__attribute__((noinline)) static void add_from(atomic_long *word, const long *amount) {
    __asm__ volatile("   b 2f\n"
                     "1: ldr x10, [%1]\n"
                     "   add x9, x9, x10\n"
                     "   stlxr w10, x9, [%0]\n"
                     "   cbz w10, 3f\n"
                     "2: ldaxr x9, [%0]\n"
                     "   b 1b\n"
                     "3:\n"
                     :
                     : "r"(word), "r"(amount)
                     : "x9", "x10", "memory");
}

int main(int count, char **arguments) {
    atomic_long *word = calloc(1, sizeof *word);
    long *amount = malloc(sizeof *amount);
    *amount = count + (arguments == NULL);
    atomic_fetch_add(word, 3);
    add_from(word, amount);
    printf("%ld\n", swap_if(word, 4, 9));
    return atomic_exchange(word, 0) != 9;
}
