#include <stdlib.h>
#include <string.h>

char *early_block;

__attribute__((constructor)) static void allocate_early(void) {
    early_block = memset(malloc(30), 1, 30);
}
