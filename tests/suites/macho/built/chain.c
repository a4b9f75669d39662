// A program and three libraries, each of which needs the next. With an argument, the last one
// reads a byte too far.

#include <stdio.h>
#include <stdlib.h>

int upper(const char *), middle(const char *), lower(const char *);

#if defined UPPER
int upper(const char *byte) { return middle(byte) + 1; }
#elif defined MIDDLE
int middle(const char *byte) { return lower(byte) + 10; }
#elif defined LOWER
int lower(const char *byte) { return *byte + 100; }
#else
int main(int count, char **words) {
    char *block = calloc(32, 1);
    printf("%d\n", upper(block + 31 + (words[count > 0] != NULL)));
    free(block);
}
#endif
