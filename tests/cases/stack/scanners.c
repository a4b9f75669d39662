//@ build: frames
//@ ok: from_a_marker from_saved_registers from_the_frame_address downwards bound_in_a_record
//@ ok: bound_as_argument bound_in_thread_local to_the_stacks_end copy_by_call copy_by_loop
//@ ok: copy_in_parts continuation
//@ macos build: clang -O2 classic
//@ macos not-applicable to_the_stacks_end: it calls what only glibc has
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>

#include "case.h"

// Each scenario runs one way of reading the stack, below frames that have redzones. The word that
// it must find is in the outermost of them.
#define NEEDLE ((uintptr_t)0x1122334455667788)

static NOINLINE void descend(int levels, void (*work)(void *), void *argument) {
    uintptr_t words[3] = {levels == 4 ? NEEDLE : 0};
    char *block = alloca(opaque(levels + 1));
    memset(opaque(block), 0, levels + 1);
    levels ? descend(levels - 1, work, argument) : work(argument);
    show(opaque(&words[0])[0]);
}

static char *base;

#define FROM_BASE(name, place)                  \
    static NOINLINE void name(void *unused);    \
    SCENARIO(name) {                            \
        uintptr_t marker = 0;                   \
        place = (char *)opaque(&marker);        \
        descend(4, name, NULL);                 \
        place = NULL;                           \
    }                                           \
    static NOINLINE void name(void *unused __attribute__((unused)))

static NOINLINE void scan(const void *start, const void *end) {
    int found = 0;
    for (const uintptr_t *word = start; (const void *)word < end; word++) found |= *word == NEEDLE;
    CHECK(found);
}

FROM_BASE(from_a_marker, base) {
    uintptr_t marker = 0;
    int found = 0;
    for (uintptr_t *word = opaque(&marker); (char *)word < base; word++) found |= *word == NEEDLE;
    CHECK(found);
}

FROM_BASE(from_saved_registers, base) {
    jmp_buf registers;
    setjmp(registers);
    scan(registers, base);
}

FROM_BASE(from_the_frame_address, base) { scan(__builtin_frame_address(0), base); }

FROM_BASE(downwards, base) {
    uintptr_t marker = 0;
    int found = 0;
    for (uintptr_t *word = (uintptr_t *)base; word > opaque(&marker); word--) found |= *word == NEEDLE;
    CHECK(found);
}

struct collector {
    size_t counts[6];
    char *base;
};

static NOINLINE void collect(void *state) {
    uintptr_t marker = 0;
    int found = 0;
    for (uintptr_t *word = opaque(&marker); (char *)word < ((struct collector *)state)->base; word++)
        found |= *word == NEEDLE;
    CHECK(found);
}

SCENARIO(bound_in_a_record) {
    struct collector *collector = calloc(1, sizeof *collector);
    collector->base = (char *)&collector;
    descend(4, collect, collector);
}

static NOINLINE void scan_up_to(void *end) {
    uintptr_t marker = 0;
    scan(opaque(&marker), end);
    show(marker);
}

SCENARIO(bound_as_argument) {
    uintptr_t marker = 0;
    descend(4, scan_up_to, &marker);
}

static __thread char *thread_base;

FROM_BASE(bound_in_thread_local, thread_base) {
    uintptr_t marker = 0;
    int found = 0;
    for (uintptr_t *word = opaque(&marker); (char *)word < thread_base; word++) found |= *word == NEEDLE;
    CHECK(found);
}

#ifdef __linux__
static void *scan_own_stack(void *unused) {
    pthread_attr_t attributes;
    void *start;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &start, &size) == 0);
    descend(4, scan_up_to, (char *)start + size);
    return unused;
}

SCENARIO(to_the_stacks_end) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, scan_own_stack, NULL) == 0 && pthread_join(thread, NULL) == 0);
    scan_own_stack(NULL);
}
#endif

static uintptr_t saved[4096];
static size_t saved_size;

FROM_BASE(copy_by_call, base) {
    uintptr_t marker = 0;
    char *start = (char *)opaque(&marker);
    memcpy(saved, start, base - start);
    scan(saved, (char *)saved + (base - start));
}

FROM_BASE(copy_by_loop, base) {
    uintptr_t marker = 0;
    volatile char *start = (char *)opaque(&marker), *to = (char *)saved;
    size_t size = base - start;
    for (size_t i = 0; i < size; i++) to[i] = start[i];
    scan(saved, (char *)saved + size);
}

// As greenlet saves a stack: from one coroutine's marker to another's, both kept in the heap.
static NOINLINE void save_part(void *state) {
    char **markers = state;
    memcpy(saved, markers[0], markers[1] - markers[0]);
    scan(saved, (char *)saved + (markers[1] - markers[0]));
}

static NOINLINE void mark_and_go_on(void *markers) {
    uintptr_t marker = 0;
    *(void **)markers = &marker;
    descend(2, save_part, markers);
    *(void **)markers = NULL;
}

SCENARIO(copy_in_parts) {
    uintptr_t marker = 0;
    void **markers = calloc(2, sizeof *markers);
    markers[1] = &marker;
    descend(4, mark_and_go_on, markers);
}

// As Ruby resumes a continuation: it grows the stack past the copy's place, and writes it back.
static jmp_buf captured;
static int resumptions;

static NOINLINE void resume(void) {
    char padding[300];
    if (opaque(&padding[0]) + 1024 > base - saved_size) opaque(&resume)();
    memcpy(base - saved_size, saved, saved_size);
    longjmp(captured, 1);
}

static NOINLINE void save_all(void) {
    saved_size = base - (char *)__builtin_frame_address(0);
    memcpy(saved, base - saved_size, saved_size);
}

static NOINLINE void capture(void *unused __attribute__((unused))) {
    if (!setjmp(captured)) save_all();
    show(resumptions);
}

static NOINLINE void run_thrice(void) {
    descend(4, capture, NULL);
    if (resumptions++ < 2) opaque(&resume)();
    show(-1);
}

SCENARIO(continuation) {
    uintptr_t marker = 0;
    base = (char *)opaque(&marker);
    run_thrice();
    base = NULL;
}
