// Built as several plugins, guarded and not.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

char table[64];

char *make(size_t size) { return memset(malloc(size), 7, size); }
void drop(void *block) { free(block); }
int peek(const volatile char *block, size_t at) { return block[at]; }

void drop_through_next(void *block) {
    void (*volatile next)(void *) = (void (*)(void *))dlsym(RTLD_NEXT, "free");
    next(block);
}
