// Does as little as a program that uses the heap can.
#include <stdlib.h>

int main(void) {
    void *volatile block = malloc(1);
    free(block);
    return 0;
}
