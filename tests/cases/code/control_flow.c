// Each way of reaching code works, and what it reaches is guarded.
//@ build: matrix
//@ macos build: matrix
//@ macos x86_64 build: clang -O2 classic no-pie stripped
//@ bug switch_arm switch_unchecked_index computed_goto computed_goto_offsets threaded_code: heap-buffer-overflow READ
//@ bug cold_part after_noreturn inside_noreturn tail_call pointer_table: heap-buffer-overflow READ
//@ bug qsort_callback thread_start exit_handler destructor signal_handler: heap-buffer-overflow READ
//@ bug after_longjmp after_siglongjmp coroutine variadic variable_frame: heap-buffer-overflow READ
//@ bug deep_recursion thread_local_pointer: heap-buffer-overflow READ
//@ ok: pointer_equality tiny_functions duffs_device values_in_caller_saved_registers red_zone_locals
//@ macos not-applicable coroutine: macOS deprecates ucontext
#include <alloca.h>
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#ifdef __linux__
#include <ucontext.h>
#endif

#include "sweep.h"

#define ARMS(x)                   \
    case 0: return x + 11;        \
    case 1: return x * 7;         \
    case 2: return x ^ 0x55;      \
    case 3: return opaque(x) - 9; \
    case 4: return x << 3;        \
    case 5: return x + PLANT();   \
    case 6: return x / 3;         \
    case 7: return printf("seven\n");

static NOINLINE int checked_switch(int selector, int x) {
    switch (selector) {
        ARMS(x)
    default: return -1;
    }
}

// With no bounds test before the jump, the table's length is written nowhere.
static NOINLINE int unchecked_switch(int selector, int x) {
    switch (selector) {
        ARMS(x)
    default: __builtin_unreachable();
    }
}

SCENARIO(switch_arm) {
    for (int i = -1; i < 10; i++) show(checked_switch(opaque(i), 100));
}

SCENARIO(switch_unchecked_index) {
    for (int i = 0; i < 8; i++) show(unchecked_switch(opaque(i), 100));
}

static const unsigned char bytecode[] = {0, 1, 0, 1, 1, 2, 0, 3};

#define INTERPRETER(NEXT)                           \
    const unsigned char *pc = opaque(&bytecode[0]); \
    long value = 1;                                 \
    NEXT;                                           \
    add:                                            \
    value += 3;                                     \
    NEXT;                                           \
    twice:                                          \
    value *= 2;                                     \
    NEXT;                                           \
    load:                                           \
    value += PLANT();                               \
    NEXT;                                           \
    halt:                                           \
    show(value);

SCENARIO(computed_goto) {
    static void *const labels[] = {&&add, &&twice, &&load, &&halt};
    INTERPRETER(goto * labels[*pc++])
}

// The bytecode holds the labels' own addresses.
SCENARIO(threaded_code) {
    static void *const labels[] = {&&add, &&twice, &&load, &&halt};
    void *threaded[COUNT(bytecode)];
    for (size_t i = 0; i < COUNT(bytecode); i++) threaded[i] = labels[opaque(bytecode[i])];
    void *const *code = opaque(&threaded[0]);
    INTERPRETER(goto * code[pc++ - bytecode])
}

// No relocation and no absolute address names these labels.
SCENARIO(computed_goto_offsets) {
    static const int offsets[] = {0, &&twice - &&add, &&load - &&add, &&halt - &&add};
    INTERPRETER(goto * (&&add + offsets[*pc++]))
}

static NOINLINE __attribute__((cold)) void complain(int value) { show(value); }

// GCC moves a path that calls a cold function to a `.cold` part, which jumps back.
SCENARIO(cold_part) {
    long sum = 0;
    for (int i = 0; i < opaque(10); i++) {
        if (opaque(i) == 7) {
            complain(i);
            sum += PLANT();
            complain(sum);
        }
        sum += i;
    }
    show(sum);
}

static NOINLINE __attribute__((noreturn)) void leave(int value) {
    printf("%d\nfinished\n", value + PLANT());
    exit(0);
}

static NOINLINE int ends_in_call(int value) {
    if (value < 0) leave(value);
    return value + 1;
}

static NOINLINE int follows_call(int value) { return value + PLANT(); }

SCENARIO(after_noreturn) { show(opaque(&follows_call)(ends_in_call(opaque(1)))); }
SCENARIO(inside_noreturn) { show(ends_in_call(opaque(-1))); }

static NOINLINE int is_odd(unsigned n);
static NOINLINE int is_even(unsigned n) { return n ? opaque(&is_odd)(n - 1) : PLANT(); }
static NOINLINE int is_odd(unsigned n) { return n ? is_even(n - 1) : 0; }
SCENARIO(tail_call) { show(is_even(opaque(1000))); }

static int negate(int x) { return -x; }
static int square(int x) { return x * x; }
static int add_planted(int x) { return x + PLANT(); }
static int (*const operations[])(int) = {negate, square, add_planted, abs};

SCENARIO(pointer_table) {
    for (size_t i = 0; i < COUNT(operations); i++) show(operations[opaque(i)](-6));
}

static int compare(const void *a, const void *b) {
    return (*(const int *)a - *(const int *)b) * PLANT();
}

SCENARIO(qsort_callback) {
    int values[] = {5, 3, 9, 1, 7};
    qsort(values, COUNT(values), sizeof *values, compare);
    show(checksum(values, sizeof values));
}

static void *thread_main(void *unused) { return (char *)unused + PLANT(); }
SCENARIO(thread_start) { show(join_thread(start_thread(thread_main, NULL))); }

static void at_exit(void) { printf("%d\nfinished\n", PLANT()); }

SCENARIO(exit_handler) {
    atexit(at_exit);
    exit(0);
}

static volatile int destructor_is_armed;

__attribute__((destructor)) static void at_unload(void) {
    if (destructor_is_armed) printf("%d\nfinished\n", PLANT());
}

SCENARIO(destructor) {
    destructor_is_armed = 1;
    exit(0);
}

static volatile int handled;
static void on_signal(int number) { handled = number + PLANT(); }

SCENARIO(signal_handler) {
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    show(handled);
}

static sigjmp_buf landing;
static jmp_buf plain_landing;

static NOINLINE int dive(int depth) {
    if (depth == 0) longjmp(plain_landing, 5);
    return depth < 0 ? 0 : opaque(dive(depth - 1)) + 1;
}

SCENARIO(after_longjmp) {
    if (setjmp(plain_landing)) show(PLANT());
    else dive(opaque(20));
}

static void jump_out(int number) { siglongjmp(landing, number); }

SCENARIO(after_siglongjmp) {
    signal(SIGUSR1, jump_out);
    if (sigsetjmp(landing, 1)) show(PLANT());
    else raise(SIGUSR1);
}

#ifdef __linux__
static ucontext_t caller, callee;

static void generate(void) {
    show(1);
    swapcontext(&callee, &caller);
    show(PLANT());
}

SCENARIO(coroutine) {
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB};
    callee.uc_link = &caller;
    makecontext(&callee, generate, 0);
    swapcontext(&caller, &callee);
    show(2);
    swapcontext(&caller, &callee);
    free(callee.uc_stack.ss_sp);
}
#endif

static NOINLINE double total(int pairs, ...) {
    va_list arguments;
    va_start(arguments, pairs);
    double sum = 0;
    while (pairs--) {
        sum += *va_arg(arguments, unsigned char *);
        sum += va_arg(arguments, double) * PLANT();
    }
    va_end(arguments);
    return sum;
}

SCENARIO(variadic) {
    unsigned char *p = filled(8);
    show(total(7, p, .5, p + 1, 1.5, p + 2, 2.5, p + 3, 3.5, p + 4, 4.5, p + 5, 5.5, p + 6, 6.5));
}

SCENARIO(variable_frame) {
    _Alignas(64) char aligned[64] = {1};
    for (size_t size = 1; size < 20000; size *= 7) {
        char array[opaque(size)], *more = alloca(size);
        memset(array, PLANT(), size);
        memcpy(opaque(more), opaque(&array[0]), size);
        show(checksum(more, size) + checksum(opaque(&aligned[0]), sizeof aligned));
    }
}

static NOINLINE long descend(long depth) {
    return depth ? opaque(descend(depth - 1)) + 1 : PLANT();
}
SCENARIO(deep_recursion) { show(descend(opaque(100000))); }

static __thread volatile unsigned char *own_block;
static __thread long own_counts[4] = {1, 2, 3, 4};

static void *use_thread_locals(void *unused) {
    own_block = planted_block;
    for (int i = 0; i < 4; i++) own_counts[opaque(i)] += own_block[PLANTED_SIZE - 1 + bug];
    return (char *)unused + own_counts[opaque(2)];
}

SCENARIO(thread_local_pointer) {
    show(join_thread(start_thread(use_thread_locals, NULL)));
    show(own_counts[opaque(2)]);
}

SCENARIO(pointer_equality) {
    CHECK(operations[opaque(1)] == opaque(&square));
    CHECK((void *)operations[opaque(3)] == dlsym(RTLD_DEFAULT, "abs"));
    CHECK((void *)opaque(&free) == dlsym(RTLD_DEFAULT, "free"));
    signal(SIGUSR1, on_signal);
    CHECK(signal(SIGUSR1, SIG_DFL) == on_signal);
}

// At -Os these are shorter than a jump, and packed together.
static void nothing(void) {}
static void *identity(void *p) { return p; }
static int same(const void *a, const void *b) { return (void)a, (void)b, 0; }
static void *first(void *p) { return *(void **)p; }

SCENARIO(tiny_functions) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    long values[] = {4, 4};
    pthread_once(&once, nothing);
    qsort(values, 2, sizeof *values, same);
    show(join_thread(start_thread(identity, (void *)3)));
    show(join_thread(start_thread(first, values)));
}

static NOINLINE void copy_unrolled(volatile unsigned char *to, const unsigned char *from, int n) {
#define STEP         \
    *to++ = *from++; \
    __attribute__((fallthrough))
    int rounds = (n + 5) / 6;
    switch (n % 6) {
    case 0: do { STEP;
        case 5: STEP;
        case 4: STEP;
        case 3: STEP;
        case 2: STEP;
        case 1: *to++ = *from++;
        } while (--rounds > 0);
    }
}

SCENARIO(duffs_device) {
    for (int n = 1; n < 20; n++) {
        unsigned char *to = calloc(n, 1);
        copy_unrolled(to, filled(n), opaque(n));
        show(checksum(to, n));
    }
}

// Every probe of this block takes the slow path.
static long *poison_words(size_t count) {
    return opaque(memset(malloc(count * sizeof(long)), POISON, count * sizeof(long)));
}

static NOINLINE unsigned long fetch(const long *words, long i) { return words[i & 7]; }

// GCC's -fipa-ra sees how few registers `fetch` uses, and keeps these in the others.
SCENARIO(values_in_caller_saved_registers) {
    const long *words = poison_words(8);
    unsigned long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, j = 9, k = 10;
    for (long i = 0, end = opaque(50); i < end; i++) {
        a += fetch(words, i), b ^= a, c += b, d ^= c, e += d;
        f ^= e + fetch(words, a), g += f, h ^= g, j += h, k ^= j;
    }
    show(a + b + c + d + e + f + g + h + j + k);
}

static NOINLINE unsigned long leaf_with_locals(const long *words) {
    volatile unsigned long locals[14];
    unsigned long sum = 0;
    for (int i = 0; i < 14; i++) locals[i] = i;
    for (int i = 0; i < 14; i++) locals[i] += words[i];
    for (int i = 0; i < 14; i++) sum = sum * 3 + locals[i];
    return sum;
}

SCENARIO(red_zone_locals) { show(leaf_with_locals(poison_words(14))); }
