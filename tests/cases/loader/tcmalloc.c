// tcmalloc is taken over with its own names.
//@ build: common
//@ not-emulated: the cross compiler comes with no tcmalloc
//@ flags: -l:libtcmalloc_minimal.so.4
//@ bug own_names: heap-buffer-overflow READ "30-byte region"
#include "case.h"

char *tc_calloc(size_t count, size_t size);
void tc_free(void *block);

SCENARIO(own_names) {
    tc_free(filled(10));
    free(tc_calloc(1, 10));
    show(tc_calloc(1, 30)[29 + bug]);
}
