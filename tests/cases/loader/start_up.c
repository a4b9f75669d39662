// Code that runs before the runtime's own initialiser, and limits set before the program starts.
//@ build: common
//@ library: lib/early.c
//@ bug indirect_function block_from_library_constructor block_from_preinit: heap-buffer-overflow READ
//@ bug limited_address_space: heap-buffer-overflow READ
//@   under: prlimit --as=2147483648
//@ bug unlimited_stack: heap-buffer-overflow READ
//@   under: prlimit --stack=unlimited
#include "sweep.h"

static int planted(void) { return PLANT(); }

// Runs during relocation, and takes the checks' slow path.
__attribute__((used)) static int (*resolve(void))(void) {
    static unsigned char bytes[] = {POISON, POISON};
    return opaque(&bytes[0])[1] == POISON ? planted : NULL;
}
int chosen_at_load(void) __attribute__((ifunc("resolve")));

SCENARIO(indirect_function) { show(chosen_at_load()); }

extern char *early_block;
static unsigned char *preinit_block;

static void preinit(void) { preinit_block = memset(malloc(30), POISON, 30); }
__attribute__((section(".preinit_array"), used)) static void (*preinit_entry)(void) = preinit;

SCENARIO(block_from_library_constructor) { show(early_block[29 + bug]); }
SCENARIO(block_from_preinit) { show(preinit_block[29 + bug]); }

static void allocate_and_plant(void) {
    free(filled(64 * MIB));
    await_sweeps(2);
    show(PLANT());
}

SCENARIO(limited_address_space) { allocate_and_plant(); }
SCENARIO(unlimited_stack) { allocate_and_plant(); }
