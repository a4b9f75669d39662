// A pointer that is tagged, or lives only in another thread's register, keeps its block out of use.
//@ build: gcc -O2 stripped -march=armv8.2-a+sve
//@ peak-mib: 256
//@ bug use_general use_neon use_sve use_saved_while_blocked use_tagged: heap-use-after-free READ
//@ bug free_general free_neon free_sve free_saved_while_blocked: double-free
#include "arm64.h"
#include "roots.h"

// `keep` moves the pointer out of x1, and `fetch` brings it back in x0.
#define HELD_IN(name, keep, wait, fetch)                                                     \
    FUNCTION(hold_in_##name, "mvn x1, x1; " keep "; mov w1, 1; stlr w1, [x0]\n"              \
                             "1: " wait "; ldar w1, [x2]; cbz w1, 1b; " fetch)               \
    static void *hold_##name(void *unused) {                                                 \
        return (void)unused, (void *)hold_in_##name(&is_held, disguised_victim, &is_wanted); \
    }                                                                                        \
    THREAD_ROOT(name, hold_##name)

HELD_IN(general, "mov x14, x1", "yield", "mov x0, x14")
HELD_IN(neon, "mov v29.d[1], x1", "yield", "mov x0, v29.d[1]")
HELD_IN(sve, "mov z29.d, 0; insr z29.d, x1; rev z29.d, z29.d; ptrue p0.d", "yield",
        "lastb x0, p0, z29.d")
HELD_IN(saved_while_blocked,
        "stp x19, x30, [sp, -32]!; str d15, [sp, 16]; fmov d15, x1; mov x19, x2",
        "mov x0, 20000; bl usleep; mov x2, x19",
        "fmov x0, d15; ldr d15, [sp, 16]; ldp x19, x30, [sp], 32")

// The processor ignores the top byte, so the program uses it as it is.
static char *volatile tagged;
static void keep_tagged(void) { tagged = (char *)((uintptr_t)victim() | (uintptr_t)0xA7 << 56); }
static char *fetch_tagged(void) { return tagged; }
SCENARIO(use_tagged) { show(*pointer_after_churn(keep_tagged, fetch_tagged)); }
