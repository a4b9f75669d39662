// What lies just past the bytes that a call touches is none of its guard's business.
//@ build: gcc -O2 -D_FORTIFY_SOURCE=2 -fno-toplevel-reorder
//@ ok: counter_after_line inaccessible_after_terminator
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "case.h"

char line[64];
volatile long ticks[4];
static int input[2];

static void tick(int signal) {
    (void)signal;
    ticks[0]++;
    CHECK(write(input[1], "hi\n", 3) == 3);
}

// The counter looks like poison as the call starts, and changes while it waits.
SCENARIO(counter_after_line) {
    CHECK(opaque((uintptr_t)ticks) == (uintptr_t)line + sizeof line && pipe(input) == 0);
    FILE *stream = fdopen(input[0], "r");
    ticks[0] = POISON;
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
    CHECK(fgets(line, opaque((int)sizeof line), stream));
    show(strlen(line));
}

SCENARIO(inaccessible_after_terminator) {
    size_t page = getpagesize();
    char *block = opaque(aligned_alloc(page, 2 * page));
    char *text = memcpy(block + page - 6, "abc", 4), *copy = (char *)filled(32);
    CHECK(mprotect(block + page, page, PROT_NONE) == 0);
    strncpy(copy, opaque(text), opaque((size_t)24));
    show(checksum(copy, 32));
}
