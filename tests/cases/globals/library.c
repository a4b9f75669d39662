// A library's exported objects move into slots with redzones, with or without symbols.
//@ build: common
//@ x86_64 build: gcc -O0 mold stripped
//@ build: clang -O1 gold
//@ library: lib/exports.c guarded
//@ bug after: global-buffer-overflow "READ of size 4" "0 bytes after 32-byte global variable 'table'"
//@ bug before: global-buffer-overflow "READ of size 4" "4 bytes before 32-byte global variable 'table'"
//@ bug zeroed: global-buffer-overflow "WRITE of size 1" "32-byte global variable 'zeroed'"
//@ bug relocated: global-buffer-overflow "READ of size 8" "16-byte global variable 'names'"
//@ ok: end_pointer looked_up copied_into_program
#include <dlfcn.h>

#include "case.h"

int read_table(int index), read_from_end(int back);
void write_zeroed(int index), set_scalar(long value);
const char *name(int index);
extern int low[8];
extern long scalar;

SCENARIO(after) { show(read_table(7 + bug)); }
SCENARIO(before) { show(read_table(-bug)); }
SCENARIO(zeroed) { write_zeroed(31 + bug); }
SCENARIO(relocated) { puts(name(1 + bug)); }
SCENARIO(end_pointer) { show(read_from_end(1) * 10 + read_from_end(8)); }

SCENARIO(looked_up) {
    int *table = dlsym(RTLD_DEFAULT, "table");
    CHECK(table == dlsym(RTLD_DEFAULT, "table_alias"));
    table[2] = 30;
    show(read_table(2));
    Dl_info info;
    CHECK(dladdr(table + 1, &info) && info.dli_saddr == table);
}

SCENARIO(copied_into_program) {
    low[0] += 100;
    set_scalar(5);
    show(read_table(0) + scalar);
}
