// Unoptimised code's indexing is bounded exactly, even where arrays touch.
//@ build: gcc -O0
//@ build: clang -O0
//@ build: clang -O0 lld -fdata-sections
//@ macos build: clang -O0 chained
//@ flags: -Wno-array-bounds
//@ bug loop_into_next: global-buffer-overflow "WRITE of size 4" "0 bytes after 32-byte global variable 'middle'"
//@ bug far_into_next: global-buffer-overflow "READ of size 4" "20 bytes after 32-byte global variable 'middle'"
//@ bug field: global-buffer-overflow "READ of size 8" "8 bytes after 64-byte global variable 'pairs'"
//@ bug constant: global-buffer-overflow "READ of size 1" "32-byte global variable 'digits'"
//@ bug into_previous: global-buffer-overflow "READ of size 4" "4 bytes before 32-byte global variable 'high'"
//@ ok: from_the_end from_before one_element_before chosen_base anchor_for_the_heap in_a_switch
#include "case.h"

int low[8] = {1, 2}, middle[8] = {3, 4}, high[8] = {5, 6};
struct pair {
    long key, value;
} pairs[4] = {{1, 2}}, more_pairs[4] = {{3, 4}};
static const char digits[32] = "0123456789", capitals[32] = "ABCDEF";

SCENARIO(loop_into_next) {
    for (int i = 0; i < 8 + bug; i++) middle[i] = i;
    show(middle[7] + high[0]);
}

SCENARIO(far_into_next) { show(middle[7 + 6 * bug]); }
SCENARIO(field) { show(pairs[3 + bug].value + more_pairs[bug].key); }
SCENARIO(constant) { show(digits[31 + bug] + capitals[bug]); }
SCENARIO(into_previous) { show(high[-bug]); }

SCENARIO(from_the_end) {
    for (long i = -8; i < 0; i++) {
        show((middle + 8)[i] + (&middle[8])[i] + (&pairs[4])[i / 3 - 1].value);
        show(*(int *)((uintptr_t)(middle + 8) + (uintptr_t)i * sizeof(int)));
    }
}

SCENARIO(from_before) {
    for (long i = 0; i < 8; i++) {
        show((middle - 8)[i + 8] + middle[i + 'a' - 'a'] + (middle - 'a')[i + 'a']);
        show((&middle[-1])[i + 1] + (&middle[-5])[i + 5] + (&more_pairs[-1])[i / 2 + 1].value);
    }
}

// The first is as large as one element of the second.
long row[4] = {1}, rows[2][4] = {{2}, {3}};
SCENARIO(one_element_before) {
    for (long i = 1; i <= 2; i++) show((&rows[-1])[i][0] + rows[i - 1][0] + row[i]);
}

SCENARIO(chosen_base) {
    for (long i = -2; i < 2; i++) show((i < 0 ? low + 8 : high)[i] + (i >= 0 ? low : high + 8)[i]);
}

// Offsets from one fixed object are a way to store pointers.
SCENARIO(anchor_for_the_heap) {
    for (size_t size = 1; size < 20000; size += 7) {
        long offset = (char *)filled(size) - (char *)low;
        CHECK(((char *)low)[offset] == 1);
    }
}

// Clang compiles a block that ends in a switch by another route.
SCENARIO(in_a_switch) {
    for (long i = -8; i < 0; i++) {
        const int *end = middle + 8;
        switch ((middle + 8)[i] + (&high[-8])[i + 16] + end[i]) {
        case 0: show(0); break;
        case 11: show(1); break;
        default: show(2);
        }
    }
}
