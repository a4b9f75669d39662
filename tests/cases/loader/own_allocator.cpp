// A program that replaces operator new keeps its own, and is not accused of a mismatch.
//@ build: common -fsized-deallocation
//@ bug replacement_is_used: heap-buffer-overflow READ "24-byte region"
//@ ok: other_forms_reach_the_replacement
#include <new>
#include <string>

#include "case.h"

static int news, deletes;

NOINLINE void *operator new(size_t size) { return news++, malloc(size); }
NOINLINE void operator delete(void *block) noexcept { deletes++, free(block); }
NOINLINE void operator delete(void *block, size_t) noexcept { operator delete(block); }

SCENARIO(replacement_is_used) {
    char *block = opaque(static_cast<char *>(operator new(24)));
    show(opaque(static_cast<char *>(memset(block, 1, 24)))[23 + bug]);
    operator delete(block);
    show(std::string(100, 'x').append(1000, 'y').size());
    printf("%d %d\n", news, deletes);
}

// The standard defines the array and nothrow forms in terms of the plain ones.
SCENARIO(other_forms_reach_the_replacement) {
    delete[] opaque(new char[10]);
    delete opaque(new (std::nothrow) long);
    delete[] opaque(new (std::nothrow) char[10]);
    printf("%d %d\n", news, deletes);
}
