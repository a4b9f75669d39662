// A library with a bug: a name of 16 characters or more does not fit in its copy.
#include <stdlib.h>

static inline void put(volatile char *to, int index, char letter) {
    to[index] = letter;
}

int parse_name(const char *text) {
    char *name = malloc(16);
    int length = 0;
    while (text[length] && text[length] != '=') {
        put(name, length, text[length]);
        length++;
    }
    put(name, length, 0);
    free(name);
    return length;
}
