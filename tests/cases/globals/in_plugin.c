// A plugin's own globals are bounded from each `dlopen` on. On macOS it is a bundle.
//@ build: clang -O2
//@ macos build: clang -O2 chained
//@ macos build: clang -O1 classic
//@ plugin: lib/padded.c guarded
//@ bug exported_after by_the_program reloaded: global-buffer-overflow "READ of size 4" "0 bytes after 20-byte global variable 'exported'"
//@ bug hidden_after: global-buffer-overflow "WRITE of size 1" "0 bytes after 13-byte global variable 'hidden'"
//@ bug by_a_call: global-buffer-overflow "WRITE of size 21" "20-byte global variable 'exported'"
#include <dlfcn.h>

#include "case.h"

static void *plugin;

static void *load(const char *name) {
    CHECK(plugin = dlopen("libpadded.so", RTLD_NOW));
    return dlsym(plugin, name);
}

SCENARIO(exported_after) { show(((int (*)(int))load("read_exported"))(4 + bug)); }
SCENARIO(by_the_program) { show(((int *)load("exported"))[4 + bug]); }
SCENARIO(hidden_after) { ((void (*)(int))load("write_hidden"))(12 + bug); }
SCENARIO(by_a_call) { ((void (*)(size_t))load("fill_exported"))(20 + bug); }

SCENARIO(reloaded) {
    ((int *)load("exported"))[4] = 50;
    CHECK(dlclose(plugin) == 0);
    scenario_exported_after();
}
