//@ build: gcc -O0
//@ build: clang -O0 no-pie
//@ build: gcc -O2 -fstack-protector-strong
//@ build: gcc -O2 stripped
//@ build: clang -O2 stripped
//@ macos build: clang -O0 classic
//@ macos build: clang -O2 chained
//@ bug write_over: stack-buffer-overflow "WRITE of size 1"
//@   symbols: "in fill_up" "0 bytes after 32-byte variable 'buffer'" "declared in scenario_write_over"
//@ bug read_under: stack-buffer-overflow "READ of size 4" "bytes before"
//@   symbols: "variable 'numbers'"
//@ bug read_words_over: stack-buffer-overflow "READ of size 8"
//@   macos undetected: in the loader it is sometimes missed, perhaps as a scan of the stack
//@ bug in_own_loop far_up_the_stack in_poison_filled_buffer after_longjmp: stack-buffer-overflow WRITE
//@ bug on_thread: stack-buffer-overflow "thread T1"
//@ bug in_coroutine in_signal_handler string_instruction: stack-buffer-overflow WRITE
//@ bug alloca_over: stack-buffer-overflow WRITE "0 bytes after 13-byte alloca"
//@ bug alloca_in_prologue: stack-buffer-overflow WRITE "0 bytes after 12-byte alloca"
//@ bug alloca_under: stack-buffer-overflow READ "1 bytes before 13-byte alloca"
//@ bug older_array_over: stack-buffer-overflow WRITE "0 bytes after 20-byte alloca"
//@ bug copy_over copy_far_over print_over: stack-buffer-overflow WRITE
//@ bug copy_from_far_over: stack-buffer-overflow READ
//@ bug unterminated: stack-buffer-overflow READ
//@ macos not-applicable in_coroutine: macOS deprecates ucontext
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#ifdef __linux__
#include <ucontext.h>
#endif

#include "case.h"

// Where only a frame's ends have redzones, a bug has to get past the padding.
#define PAST (bug * 24)

static NOINLINE void fill_up(volatile char *bytes, size_t size, char value) {
    for (size_t i = 0; i < size; i++) bytes[i] = value;
}

SCENARIO(write_over) {
    char buffer[32];
    fill_up(buffer, sizeof buffer + PAST, 1);
}

SCENARIO(read_under) {
    int numbers[8] = {1, 2, 3};
    volatile int *at = opaque(&numbers[0]);
    for (int i = 7; i >= -PAST; i--) show(at[i]);
}

static NOINLINE long add_up(const volatile long *words, size_t count) {
    long sum = 0;
    for (size_t i = 0; i < count; i++) sum += words[i];
    return sum;
}

SCENARIO(read_words_over) {
    long words[6] = {1, 2, 3};
    show(add_up(words, COUNT(words) + PAST / sizeof *words));
}

SCENARIO(in_own_loop) {
    volatile short numbers[16];
    for (int i = 0; i < 16 + PAST; i++) opaque(&numbers[0])[i] = i;
    show(numbers[3]);
}

static NOINLINE long fill_from_depth(char *bytes, size_t size, int levels) {
    if (levels) return opaque(fill_from_depth(bytes, size, opaque(levels - 1))) + 1;
    fill_up(bytes, size, 1);
    return 0;
}

SCENARIO(far_up_the_stack) {
    char buffer[32];
    show(fill_from_depth(buffer, sizeof buffer + PAST, 1000));
}

SCENARIO(in_poison_filled_buffer) {
    char buffer[64];
    for (int round = 0; round < 3; round++) fill_up(buffer, sizeof buffer + round / 2 * PAST, (char)POISON);
}

SCENARIO(after_longjmp) {
    static jmp_buf target;
    char buffer[32];
    if (!setjmp(target)) longjmp(target, 1);
    fill_up(buffer, sizeof buffer + PAST, 1);
}

static void *overflow(void *unused) {
    scenario_write_over();
    return unused;
}

SCENARIO(on_thread) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, overflow, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

#ifdef __linux__
SCENARIO(in_coroutine) {
    static ucontext_t scheduler, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB};
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, scenario_write_over, 0);
    swapcontext(&scheduler, &coroutine);
}
#endif

static char *interrupted_buffer;
static void handle(int signal) { fill_up(interrupted_buffer, 32 + PAST, signal); }

SCENARIO(in_signal_handler) {
    char buffer[32];
    interrupted_buffer = opaque(&buffer[0]);
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    show(buffer[31]);
}

SCENARIO(string_instruction) {
    char buffer[1000], *to = buffer;
    size_t count = sizeof buffer + PAST;
#ifdef __x86_64__
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(1) : "memory");
#else
    __asm__ volatile("1: strb wzr, [%0], 1\nsub %1, %1, 1\ncbnz %1, 1b" : "+r"(to), "+r"(count) : : "memory");
#endif
    show(buffer[999]);
}

SCENARIO(alloca_over) {
    fill_up(alloca(opaque((size_t)13)), 13 + bug, 1);
}

// GCC rounds the size before it has set up the frame pointer.
static NOINLINE void fill_allocation(size_t count, size_t excess) {
    char *block = alloca(count * 4 + 4);
    fill_up(block, count * 4 + 4 + excess, 1);
    show(block[count]);
}

SCENARIO(alloca_in_prologue) { fill_allocation(opaque((size_t)2), bug); }

SCENARIO(alloca_under) {
    char *block = alloca(opaque((size_t)13));
    fill_up(block, 13, 1);
    show(opaque(block)[-bug]);
}

SCENARIO(older_array_over) {
    int older[opaque(5)];
    for (int size = 1; size < 40; size += 7) {
        char newer[opaque(size)];
        fill_up(newer, size, 1);
    }
    fill_up((char *)older, sizeof older + bug, 1);
}

static NOINLINE void copy_in(size_t excess) {
    char buffer[32];
    show(checksum(memcpy(buffer, filled(1000), sizeof buffer + excess), sizeof buffer));
}

SCENARIO(copy_over) { copy_in(PAST); }
SCENARIO(copy_far_over) { copy_in(bug * 200); }

SCENARIO(print_over) {
    char buffer[32];
    show(sprintf(opaque(&buffer[0]), "%*d", 31 + PAST, 7));
}

SCENARIO(copy_from_far_over) {
    char buffer[32] = "text";
    show(checksum(memcpy(filled(64 * KIB), opaque(&buffer[0]), sizeof buffer + bug * 60 * KIB), sizeof buffer));
}

SCENARIO(unterminated) {
    char *text = alloca(opaque((size_t)16));
    fill_up(text, 16, 'a');
    text[15] = bug ? 'a' : 0;
    show(strlen(opaque(text)));
}
