// With SELF, a library that prints its ID and calls NEXT; the last one reads a block of 4 bytes.
// Without, a program that starts the chain: `[open|loaded LIBRARY] [bug]`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef NEXT
int NEXT(int index);
#endif

#ifdef SELF
int SELF(int index) {
    printf("%d ", ID);
#ifdef NEXT
    return NEXT(index);
#else
    char *volatile block = calloc(4, 1);
    int byte = block[index];
    free(block);
    return byte;
#endif
}
#else
#include <dlfcn.h>

int main(int argc, char **argv) {
    int (*first)(int) = NULL;
#ifdef NEXT
    first = NEXT;
#endif
    if (argc > 2 && !strcmp(argv[1], "loaded") && !dlopen(argv[2], RTLD_NOW | RTLD_NOLOAD))
        return 1;
    if (argc > 2 && !strcmp(argv[1], "open")) {
        void *library = dlopen(strcmp(argv[2], "beside") ? argv[2] : "$ORIGIN/plugin.so", RTLD_NOW);
        first = library ? (int (*)(int))dlsym(library, "a") : NULL;
    }
    if (!first)
        return 2;
    printf("%d\n", first(3 + !strcmp(argv[argc - 1], "bug")));
}
#endif
