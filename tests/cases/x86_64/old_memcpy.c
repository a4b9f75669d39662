//@ build: common
//@ flags: -fno-builtin -U_FORTIFY_SOURCE
//@ bug overlap_is_allowed: heap-buffer-overflow "WRITE of size 16"
#include "case.h"

// This version is `memmove`.
__asm__(".symver memcpy, memcpy@GLIBC_2.2.5");

SCENARIO(overlap_is_allowed) {
    unsigned char *block = filled(17);
    show(checksum(memcpy(block + 1 + bug, block, 16), 16));
}
