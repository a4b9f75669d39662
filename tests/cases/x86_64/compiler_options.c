// Code that compilers emit only for x86-64, and only when asked.
//@ build: gcc -O2 stripped -mindirect-branch=thunk -mfunction-return=thunk
//@ build: clang -O2 stripped -mretpoline
//@ build: gcc -O2 no-pie stripped -mcmodel=large
//@ build: gcc -O2 stripped -mcmodel=large
//@ build: gcc -O2 stripped -mcmodel=medium -mlarge-data-threshold=16
//@ build: gcc -O2 stripped -fpatchable-function-entry=7,2 -fstack-clash-protection -fstack-protector-all
//@ build: clang -O2 lld stripped -fbasic-block-sections=all
//@ bug indirect_call_and_switch: heap-buffer-overflow READ
#include "case.h"

static int choose(int selector) {
    switch (selector) {
    case 0: return puts("zero");
    case 1: return opaque(selector) * 7;
    case 2: return printf("%d\n", selector);
    case 3: return PLANT();
    case 4: return getpagesize();
    case 5: return opaque(selector) - 9;
    default: return -1;
    }
}

SCENARIO(indirect_call_and_switch) {
    for (int i = 0; i < 7; i++) show(opaque(&choose)(i));
}
