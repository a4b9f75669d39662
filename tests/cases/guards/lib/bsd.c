// Stands for the libraries that supply these two where libc lacks them. The guards alone can see
// its errors, since it has no checks and calls nothing.
#include <stddef.h>

size_t strlcpy(char *to, const char *from, size_t size) {
    size_t length = 0;
    for (; ((const volatile char *)from)[length]; length++)
        if (length + 1 < size) to[length] = from[length];
    if (size) to[length < size ? length : size - 1] = 0;
    return length;
}

static size_t copy(char *, const char *, size_t) __attribute__((alias("strlcpy")));

size_t strlcat(char *to, const char *from, size_t size) {
    size_t had = 0;
    while (had < size && ((const volatile char *)to)[had]) had++;
    return had + copy(to + had, from, size - had);
}
