#include <string.h>

static size_t arena[1 << 16], used;

void *malloc(size_t size) {
    size_t *block = arena + used + 2;
    block[-1] = size;
    used += 4 + size / 16 * 2;
    return block;
}

void free(void *block) { (void)block; }
size_t size_of(const size_t *block) { return block[-1]; }

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    return old ? memcpy(block, old, size_of(old) < size ? size_of(old) : size) : block;
}
