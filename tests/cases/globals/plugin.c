// A plugin's redzones come with `dlopen` and go with `dlclose`.
//@ build: common
//@ plugin: lib/exports.c guarded
//@ bug loaded reloaded: global-buffer-overflow "WRITE of size 4" "32-byte global variable 'table'"
//@ ok: memory_reused
#include <dlfcn.h>
#include <sys/mman.h>

#include "case.h"

static void *plugin;

static int *load_table(void) {
    CHECK(plugin = dlopen("libexports.so", RTLD_NOW));
    return dlsym(plugin, "table");
}

SCENARIO(loaded) { load_table()[7 + bug] = 1; }

SCENARIO(reloaded) {
    load_table()[7] = 1;
    CHECK(dlclose(plugin) == 0);
    int *table = load_table();
    show(table[7]);
    table[7 + bug] = 1;
}

SCENARIO(memory_reused) {
    void *page = (void *)((uintptr_t)load_table() & ~4095ul);
    CHECK(dlclose(plugin) == 0);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    CHECK(mmap(page, 4096, PROT_READ | PROT_WRITE, flags, -1, 0) == page);
    show((long)checksum(memset(page, POISON, opaque(4096ul)), 4096));
}
