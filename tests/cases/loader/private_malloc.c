// An allocator whose own interface is in use stays, and the user is told.
//@ build: common
//@ library: lib/bump.c
//@ ok: stays
//@   notes: "heap checks are off" libbump.so size_of
#include "case.h"

size_t size_of(const void *block);

SCENARIO(stays) { show(size_of(filled(30))); }
