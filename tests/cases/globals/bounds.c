// Overruns of a program's own globals, into padding and into the places of scalars that moved away.
//@ build: gcc -O0
//@ build: gcc -O2
//@ build: gcc -O1 no-pie gold
//@ x86_64 build: gcc -O3 mold
//@ build: clang -O0
//@ build: clang -O2 no-pie lld
//@ macos build: clang -O0 chained
//@ macos build: clang -O2 classic
//@ bug index_after: global-buffer-overflow "WRITE of size 1" "0 bytes after 13-byte global variable 'letters'"
//@ bug index_before: global-buffer-overflow "READ of size 4" "4 bytes before 20-byte global variable 'numbers'"
//@ bug loop_after: global-buffer-overflow "WRITE of size 4" "0 bytes after 20-byte global variable 'numbers'"
//@ bug callee_after: global-buffer-overflow "READ of size 1" "0 bytes after 13-byte global variable 'letters'"
//@ bug constant_after: global-buffer-overflow "READ of size 2" "0 bytes after 10-byte global variable 'primes'"
//@ bug static_in_function: global-buffer-overflow "WRITE of size 1" "7-byte global variable 'kept'"
//@ bug onto_scalar: global-buffer-overflow "WRITE of size 8" "0 bytes after 32-byte global variable 'whole'"
//@   arm64 undetected: a scalar cannot move away from the base that it shares with its neighbours
#include "case.h"

// Each has padding on both sides, in whichever order the compiler puts them.
#define PADDED __attribute__((aligned(64), used))
PADDED char first[3] = {1}, letters[13] = "abcdefghijkl";
PADDED int numbers[5] = {1, 2, 3, 4, 5}, last[1] = {1};
PADDED const short before[1] = {1}, primes[5] = {2, 3, 5, 7, 11}, after[1] = {1};

SCENARIO(index_after) { letters[12 + bug] = 0; }
SCENARIO(index_before) { show(numbers[-bug]); }
SCENARIO(constant_after) { show(primes[4 + bug]); }

SCENARIO(loop_after) {
    for (int i = 0; i < 5 + bug; i++) numbers[opaque(i)] = i;
    show(numbers[4]);
}

static NOINLINE int read_at(const char *text, int index) { return text[index]; }
SCENARIO(callee_after) { show(read_at(opaque(&letters[0]), 12 + bug)); }

SCENARIO(static_in_function) {
    PADDED static volatile char kept[7];
    kept[6 + bug] = 1;
}

// No padding here: a counter follows the array at once.
long below = 1, whole[4] = {1}, above = 2;

SCENARIO(onto_scalar) {
    below++, above++;
    whole[3 + bug] = 7;
    show(opaque(below) + opaque(above) + whole[0]);
}
