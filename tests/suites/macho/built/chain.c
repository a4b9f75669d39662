// A program and three libraries, each of which needs the next. With an argument, the last one
// reads a byte too far.

#include <stdio.h>
#include <stdlib.h>

int upper(const char *), middle(const char *), lower(const char *);
__attribute__((weak_import)) int absent(void);

#if defined UPPER
int upper(const char *byte) { return middle(byte) + 1; }
#elif defined MIDDLE
int middle(const char *byte) { return lower(byte) + 10; }
#elif defined LOWER
int lower(const char *byte) { return *byte + 100; }
#elif defined ABSENT
int absent(void) { return 1; }
#else
int main(int count, char **words) {
    char *block = calloc(32, 1);
    printf("%d %d\n", upper(block + 30 + count), absent ? absent() : !words);
    free(block);
}
#endif
