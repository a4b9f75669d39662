#include <dlfcn.h>
#include <stddef.h>

static long calls;

long malloc_calls(void) { return calls; }

void *malloc(size_t size) {
    static void *(*next)(size_t);
    if (!next) next = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    return calls++, next(size);
}
