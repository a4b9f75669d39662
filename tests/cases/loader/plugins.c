// Guarded and unguarded plugins share one heap, however they are opened.
//@ build: common
//@ plugin: lib/plain.c
//@ plugin: lib/guarded.c guarded
//@ bug mixed deep_bound deep_bound_lazily reloaded second_copy second_copy_deep_bound: heap-use-after-free "40-byte region"
//@ bug next_free free_from_libc_handle: heap-use-after-free "40-byte region"
#include "plugins.h"

static void trade_with(int flags) {
    struct plugin plain = open_plugin("libplain.so", flags);
    trade(plain, plain, open_plugin("libguarded.so", flags));
}

SCENARIO(mixed) { trade_with(RTLD_NOW); }
SCENARIO(deep_bound) { trade_with(RTLD_NOW | RTLD_DEEPBIND); }
SCENARIO(deep_bound_lazily) { trade_with(RTLD_LAZY | RTLD_DEEPBIND); }

SCENARIO(reloaded) {
    for (int round = 0; round < 50; round++) {
        struct plugin plugin = open_plugin("libguarded.so", RTLD_NOW);
        free(plugin.make(9));
        CHECK(dlclose(plugin.handle) == 0 && !dlopen("libguarded.so", RTLD_NOW | RTLD_NOLOAD));
    }
    trade_with(RTLD_NOW);
}

static void trade_between_copies(int flags) {
    struct plugin first = open_copy("first", flags);
    trade(first, open_copy("second", flags), first);
}

SCENARIO(second_copy) { trade_between_copies(RTLD_NOW); }
SCENARIO(second_copy_deep_bound) { trade_between_copies(RTLD_LAZY | RTLD_DEEPBIND); }

static void drop_with(const char *library, const char *function) {
    struct plugin plugin = open_plugin("libguarded.so", RTLD_NOW), dropper = plugin;
    dropper.drop = (void (*)(void *))dlsym(dlopen(library, RTLD_NOW), function);
    trade(plugin, dropper, plugin);
}

SCENARIO(next_free) { drop_with("libplain.so", "drop_through_next"); }
SCENARIO(free_from_libc_handle) { drop_with("libc.so.6", "free"); }
