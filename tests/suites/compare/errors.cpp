// The errors in docs/guarantees.md. Standard input names one; the argument `ok` runs its twin.
#include <alloca.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// Keeps each error from the optimiser, which would remove it or warn of it.
template <class T>
static T opaque(T value) {
    asm volatile("" : "+r"(value) : : "memory");
    return value;
}

static char *block(size_t size) { return opaque((char *)calloc(size, 1)); }
static void touch(char *byte) { *(volatile char *)opaque(byte) = 1; }
// Valgrind drops a load whose value goes nowhere.
static volatile long sink;
static void peek(const char *byte) { sink = *opaque(byte); }

__attribute__((noinline)) static void fill(char *start, size_t size) {
    for (size_t index = 0; index < size; index++) touch(start + index);
}

#define CASE(name) __attribute__((noinline)) static void name(int bug)

CASE(heap_write) {
    char *bytes = block(13);
    fill(bytes, 13 + bug);
    free(bytes);
}

CASE(heap_read) {
    char *bytes = block(13);
    peek(bytes - bug);
    free(bytes);
}

CASE(heap_call) {
    char *bytes = block(13);
    memset(bytes, 1, opaque(13 + bug));
    free(opaque(bytes));
}

CASE(word_read) {
    char *bytes = block(16 - 3 * bug);
    sink = *(volatile long *)(bytes + 8);
    free(bytes);
}

CASE(heap_jump) {
    char *one = block(64), *other = block(64);
    touch(one + bug * opaque(other - one));
    free(one);
    free(other);
}

CASE(in_struct) {
    struct Account {
        char name[8];
        long balance;
    } *account = opaque(new Account);
    fill(account->name, 8 + bug);
    delete account;
}

CASE(after_free) {
    char *bytes = block(13), *stale = opaque(bytes);
    if (bug) free(bytes);
    peek(stale);
    if (!bug) free(bytes);
}

CASE(long_after) {
    const size_t size = 100 << 10;
    char *bytes = block(size), *stale = opaque(bytes), *other = nullptr;
    if (bug) free(bytes);
    for (int round = 0; round < 4096 && other != stale; round++) {
        free(other);
        other = block(size);
    }
    peek(stale);
    free(other);
    if (!bug) free(bytes);
}

CASE(double_free) {
    char *bytes = block(13);
    for (int round = 0; round <= bug; round++) free(opaque(bytes));
}

CASE(bad_free) { free(opaque(block(64) + 16 * bug)); }

CASE(mismatch) {
    char *bytes = opaque(new char[13]);
    if (bug) return free(bytes);
    delete[] bytes;
}

CASE(overlap) {
    char *text = block(64);
    strcpy(text + 32, "overlapping");
    strcpy(opaque(text + 28 * bug), text + 32);
    free(text);
}

CASE(off_frame) {
    char local[32];
    fill(local, 32 + 16 * bug);
}

CASE(next_local) {
    char one[32], other[32];
    fill(opaque(one) < opaque(other) ? one : other, 32 + bug);
}

CASE(off_alloca) {
    size_t size = opaque(20);
    fill((char *)alloca(size), size + bug);
}

CASE(after_scope) {
    char *stale;
    {
        char local[32];
        fill(stale = opaque(local), 32);
    }
    if (bug) peek(stale);
}

static char first[32], second[32], padded[40], last[32];
static void use_globals() { opaque(first), opaque(second), opaque(padded), opaque(last); }

CASE(global_call) { memset(first, 1, opaque(32 + bug)), use_globals(); }
CASE(global_gap) { fill(padded, 40 + bug), use_globals(); }
CASE(next_global) { fill(opaque(first) < opaque(second) ? first : second, 32 + bug); }

CASE(uninitialised) {
    char *bytes = opaque((char *)malloc(13));
    fill(bytes, 13 - bug);
    if (opaque(bytes)[12] == 42) puts("lucky");
    free(bytes);
}

CASE(leak) {
    for (int round = 0; round < 100; round++) {
        char *bytes = block(13);
        if (!bug) free(bytes);
    }
}

int main(int argc, char **argv) {
    char name[32];
    if (argc != 2 || scanf("%31s", name) != 1) return 2;
#define RUN(function) \
    if (strcmp(name, #function) == 0) return function(strcmp(argv[1], "ok") != 0), 0
    RUN(heap_write);
    RUN(heap_read);
    RUN(heap_call);
    RUN(word_read);
    RUN(heap_jump);
    RUN(in_struct);
    RUN(after_free);
    RUN(long_after);
    RUN(double_free);
    RUN(bad_free);
    RUN(mismatch);
    RUN(overlap);
    RUN(off_frame);
    RUN(next_local);
    RUN(off_alloca);
    RUN(after_scope);
    RUN(global_call);
    RUN(global_gap);
    RUN(next_global);
    RUN(uninitialised);
    RUN(leak);
    return 2;
}
