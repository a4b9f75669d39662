// A program that finds an archive from the end of its own file still finds it.
//@ build: common payload
//@ bug reads_own_tail: heap-buffer-overflow READ
#include "case.h"

SCENARIO(reads_own_tail) {
    char tail[41] = {0};
    FILE *self = fopen("/proc/self/exe", "r");
    CHECK(fseek(self, -40, SEEK_END) == 0 && fread(tail, 40, 1, self) == 1);
    CHECK(strstr(tail, "its own file"));
    show(PLANT());
}
