// A report shows where the access, the release and the allocation happened.
//@ build: gcc -O0
//@ build: gcc -O2 -fno-optimize-sibling-calls
//@ build: clang -O2 no-pie lld -fno-optimize-sibling-calls
//@ bug access_stack: heap-buffer-overflow "#0 " "/prog+0x" "#1 " "/prog+0x"
//@   symbols: "in peek" stacks.c:17 "in call_peek" stacks.c:18 "in scenario_access_stack" "in main"
//@ bug deep_stacks: heap-use-after-free READ "freed by" "previously allocated by"
//@   env: WEAVEC_RT_STACK_DEPTH=30
//@   symbols: "freed by" "in nest" "in scenario_deep_stacks" "allocated by" "in nest" "in scenario_deep_stacks"
//@ bug through_libc_and_signal: heap-buffer-overflow READ
//@   symbols: "in peek" "in on_signal" "in scenario_through_libc_and_signal"
//@ bug hot_places: heap-use-after-free READ "freed by" "in free" "allocated by" "in malloc"
//@   symbols: "freed by" "in drop" "in second_place" "allocated by" "in make" "in second_place"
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

static NOINLINE unsigned char *make(void) { return malloc(10); }
static NOINLINE void drop(void *old) { free(old); }

// Both places share their innermost call sites, and are far past the last change of depth.
static NOINLINE void first_place(void) { drop(block = make()); }
static NOINLINE void second_place(int releases) {
    block = make();
    *opaque(block) = 1;
    if (releases) drop(block);
}

SCENARIO(hot_places) {
    for (int i = 0; i < 40000; i++) first_place(), second_place(1);
    second_place(bug);
    show(*opaque(block));
}
