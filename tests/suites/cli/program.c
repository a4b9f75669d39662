// Prints the last byte of a heap block or, given an argument, the byte after it.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    (void)argv;
    char *volatile block = calloc(4, 1);
    printf("%d\n", block[2 + argc]);
    free(block);
    return 0;
}
