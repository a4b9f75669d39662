//@ build: gcc -O2 stripped
//@ macos build: clang -O2 chained stripped
//@ rewrite: --checks shadow
//@ bug over: stack-buffer-overflow "WRITE of size 1"
#include "case.h"

SCENARIO(over) {
    char buffer[32];
    for (int i = 0; i < 2 * 32 + bug * 24; i++) opaque(&buffer[0])[i < 32 ? i : i - 32] = (char)POISON;
    show(buffer[31]);
}
