// A report shows where the access, the release and the allocation happened.
//@ build: gcc -O0
//@ build: gcc -O2 -fno-optimize-sibling-calls
//@ build: clang -O2 no-pie lld -fno-optimize-sibling-calls
//@ bug access_stack: heap-buffer-overflow "#0 " "/prog+0x" "#1 " "/prog+0x"
//@   symbols: "in peek" stacks.c:15 "in call_peek" stacks.c:16 "in scenario_access_stack" "in main"
//@ bug deep_stacks: heap-use-after-free READ "freed by" "previously allocated by"
//@   env: WEAVEC_RT_STACK_DEPTH=30
//@   symbols: "freed by" "in nest" "in scenario_deep_stacks" "allocated by" "in nest" "in scenario_deep_stacks"
//@ bug through_libc_and_signal: heap-buffer-overflow READ
//@   symbols: "in peek" "in on_signal" "in scenario_through_libc_and_signal"
#include <signal.h>
#include "case.h"

static NOINLINE int peek(void) { return PLANT(); }
static NOINLINE int call_peek(void) { return peek() + 1; }

SCENARIO(access_stack) { show(call_peek()); }

static unsigned char *block;
static void allocate(void) { block = malloc(10); }
static void release(void) { free(block); }

static NOINLINE void nest(int depth, void (*action)(void)) {
    if (depth) nest(depth - 1, action);
    else opaque(action)();
}

SCENARIO(deep_stacks) {
    nest(opaque(20), allocate);
    *opaque(block) = 1;
    if (bug) nest(opaque(20), release);
    show(*opaque(block));
}

static void on_signal(int number) { show(number + peek()); }

SCENARIO(through_libc_and_signal) {
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}
