// Opens the companions that are built from loader/lib/plugin.h.
#pragma once

#include <dlfcn.h>

#include "case.h"

struct plugin {
    void *handle;
    char *(*make)(size_t);
    void (*drop)(void *);
    int (*peek)(const char *, size_t);
};

// A bare name is found through the program's own RUNPATH, so only if dlopen sees its true caller.
static inline struct plugin open_plugin(const char *name, int flags) {
    void *handle = dlopen(name, flags);
    CHECK(handle);
    return (struct plugin){handle, (char *(*)(size_t))dlsym(handle, "make"),
                           (void (*)(void *))dlsym(handle, "drop"),
                           (int (*)(const char *, size_t))dlsym(handle, "peek")};
}

// Copies the program's folder, with any runtime in it, and opens the guarded plugin there.
static inline struct plugin open_copy(const char *folder, int flags) {
    char text[1000];
    snprintf(text, sizeof text, "cp -r \"$(dirname '%s')\" %s", program_invocation_name, folder);
    CHECK(system(text) == 0);
    snprintf(text, sizeof text, "./%s/libguarded.so", folder);
    return open_plugin(text, flags);
}

// The bug is a read of a block that one plugin made and another released.
static inline void trade(struct plugin maker, struct plugin dropper, struct plugin reader) {
    dropper.drop(filled(40));
    free(maker.make(40));
    char *block = maker.make(40);
    if (bug) dropper.drop(block);
    show(reader.peek(block, 3));
}
