// The heap and the sweep with each size of page, and in a small address space. The emulator's
// SVE instructions fault on parts of larger pages, so those run on a processor without them.
//@ build: gcc -O2
//@ peak-mib: 256
//@ bug pages_16k: heap-buffer-overflow READ
//@   emulator: -cpu cortex-a72 -p 16384
//@ bug pages_64k: heap-buffer-overflow READ
//@   emulator: -cpu cortex-a72 -p 65536
//@ bug addresses_39_bits: heap-buffer-overflow READ
//@   emulator: -R 0x8000000000
//@ bug use_in_39_bits: heap-use-after-free READ
//@   emulator: -R 0x8000000000 -cpu cortex-a72 -p 65536
//@ bug free_in_39_bits: double-free
//@   emulator: -R 0x8000000000
#include <malloc.h>
#include <sys/mman.h>

#include "roots.h"

static void use_heap(size_t page) {
    CHECK((size_t)sysconf(_SC_PAGESIZE) == page);
    unsigned char *block = NULL;
    for (size_t size = 1000; size < 4 * MIB; size += size / 10) {
        block = memset(realloc(block, size), 7, size);
        free(memset(opaque(malloc(size)), 1, size));
    }
    show(checksum(block, 1000));
    free(block);

    unsigned char *aligned = opaque(valloc(page));
    CHECK((uintptr_t)aligned % page == 0 && mprotect(aligned, page, PROT_READ) == 0);
    CHECK(mprotect(aligned, page, PROT_READ | PROT_WRITE) == 0);
    free(aligned);
    await_sweeps(2);
    show(filled(300 * KIB)[300 * KIB - 1 + bug]);
}

SCENARIO(pages_16k) { use_heap(16 * KIB); }
SCENARIO(pages_64k) { use_heap(64 * KIB); }

SCENARIO(addresses_39_bits) {
    CHECK((uintptr_t)filled(1) >> 39 == 0);
    use_heap(4 * KIB);
}

static char *volatile kept;
static void keep(void) { kept = victim(); }
static char *fetch(void) { return kept; }
ROOT(in_39_bits, keep, fetch)
