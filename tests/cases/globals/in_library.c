// A library's own globals are bounded, for its code and for the program's.
//@ build: clang -O2
//@ macos build: clang -O2 chained
//@ macos build: clang -O1 classic
//@ library: lib/padded.c guarded
//@ bug exported_after by_the_program: global-buffer-overflow "READ of size 4" "0 bytes after 20-byte global variable 'exported'"
//@ bug hidden_after: global-buffer-overflow "WRITE of size 1" "0 bytes after 13-byte global variable 'hidden'"
//@ bug by_a_call: global-buffer-overflow "WRITE of size 21" "20-byte global variable 'exported'"
#include "case.h"

int read_exported(int index);
void write_hidden(int index), fill_exported(size_t size);
extern int exported[5];

SCENARIO(exported_after) { show(read_exported(4 + bug)); }
SCENARIO(by_the_program) { show(exported[4 + bug]); }
SCENARIO(hidden_after) { write_hidden(12 + bug); }
SCENARIO(by_a_call) { fill_exported(20 + bug); }
