// In unoptimised code each array has redzones of its own, so one element too far is enough.
//@ build: gcc -O0
//@ build: clang -O0
//@ macos build: clang -O0 chained -fno-stack-protector
//@ bug into_next: stack-buffer-overflow "WRITE of size 4" "0 bytes after 32-byte variable 'middle'"
//@ bug into_previous: stack-buffer-overflow "READ of size 4" "4 bytes before 32-byte variable 'middle'"
//@ bug in_a_leaf: stack-buffer-overflow "WRITE of size 1" "0 bytes after 16-byte variable 'middle'"
#include "case.h"

static NOINLINE void print(const int *numbers) { show(numbers[7]); }

SCENARIO(into_next) {
    int low[8], middle[8], high[8];
    for (int i = 0; i < 8; i++) low[i] = high[i] = i;
    for (int i = 0; i < 8 + bug; i++) middle[i] = -i;
    print(low), print(middle), print(high);
}

SCENARIO(into_previous) {
    int low[8], middle[8], high[8];
    for (int i = 0; i < 8; i++) low[i] = middle[i] = high[i] = i;
    show(middle[-bug]);
    print(low), print(high);
}

static NOINLINE int fill_three(int excess) {
    char low[16], middle[16], high[16];
    for (int i = 0; i < 16; i++) low[i] = high[i] = 1;
    for (int i = 0; i < 16 + excess; i++) middle[i] = 2;
    return low[0] + middle[15] + high[0];
}

SCENARIO(in_a_leaf) { show(fill_three(bug)); }
