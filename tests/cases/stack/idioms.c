//@ build: frames
//@ macos build: frames
//@ ok: end_pointers one_based biased_index backwards container_of_local shared_slot
//@ ok: varargs forwarded_va_list stack_arguments address_of_stack_argument by_value returned_struct
//@ ok: long_double over_aligned over_aligned_with_alloca tail_calls large_frame frame_address
//@ ok: allocas arrays_in_loops alloca_among_arguments word_at_a_time early_exit
#include <alloca.h>
#include <stdarg.h>
#include <stddef.h>

#include "case.h"

static NOINLINE void fill(void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)bytes)[i] = (unsigned char)(i * 7 % 100 + 1);
}

static NOINLINE void print(const void *bytes, size_t size) { show(checksum(opaque(bytes), size)); }

static NOINLINE long sum_between(const int *at, const int *end) {
    long sum = 0;
    while (at != end) sum += *at++;
    return sum;
}

SCENARIO(end_pointers) {
    int a[4], b[8], c[4];
    fill(a, sizeof a), fill(b, sizeof b), fill(c, sizeof c);
    show(sum_between(a, a + 4) + sum_between(b, &b[8]) + sum_between(c, c + COUNT(c)));
    for (int *p = b; p < b + 8; p++) show(*p);
    show((&a)[1] - opaque(&a[0]));
    int single = 5;
    show(sum_between(&single, &single + 1));
}

static NOINLINE long sum_from_one(const long *items, int count) {
    long sum = 0;
    for (int i = 1; i <= count; i++) sum += items[i] % 1000;
    return sum;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
SCENARIO(one_based) {
    long a[6], b[6];
    fill(a, sizeof a), fill(b, sizeof b);
    show(sum_from_one(a - 1, 6) + sum_from_one(b - 1, 6));
    for (int i = opaque(1); i <= 6; i++) a[i - 1] = b[6 - i];
    print(a, sizeof a);
}

SCENARIO(backwards) {
    short a[8], b[16];
    fill(a, sizeof a), fill(b, sizeof b);
    for (short *p = a + 7; p != a - 1; p--) show(*p);
    for (short *p = b + 16; p != b;) show(*--p);
    char digits[24], *end = digits + sizeof digits, *at = end;
    for (long value = opaque(9876543210); value; value /= 10) *--at = '0' + value % 10;
    print(at, end - at);
}
#pragma GCC diagnostic pop

SCENARIO(biased_index) {
    char before[128];
    int counts[26] = {0}, digits[10] = {0};
    char after[128];
    fill(before, sizeof before), fill(after, sizeof after);
    for (const char *c = opaque(&"thequickbrownfoxaz"[0]); *c; c++) counts[*c - 'a']++;
    for (const char *c = opaque(&"9012"[0]); *c; c++) digits[(long)*c - '0']++;
    for (long i = opaque(-5L); i < 5; i++) digits[i + 5] += i;
    print(counts, sizeof counts), print(digits, sizeof digits);
    print(before, sizeof before), print(after, sizeof after);
}

struct link {
    struct link *next;
};
struct job {
    char name[20];
    struct link link;
    long cost[3];
};

static NOINLINE void print_jobs(struct link *head) {
    // The head is in no job, as in the kernel's lists.
    struct job *job = (struct job *)((char *)head->next - offsetof(struct job, link));
    while (&job->link != head) {
        struct job copy;
        memcpy(&copy, job, opaque(sizeof copy));
        printf("%s %ld\n", copy.name, job->cost[2]);
        job = (struct job *)((char *)job->link.next - offsetof(struct job, link));
    }
}

SCENARIO(container_of_local) {
    struct link head;
    struct job last = {"last", {&head}, {1, 2, 3}}, first = {"first", {&last.link}, {4, 5, 6}};
    head.next = &first.link;
    print_jobs(&head);
}

SCENARIO(shared_slot) {
    for (int round = 0; round < opaque(3); round++) {
        if (round == 0) {
            char small[16];
            print(memset(small, 1, opaque(sizeof small)), sizeof small);
        } else if (round == 1) {
            char large[200];
            print(memset(large, 1, opaque(sizeof large)), sizeof large);
        } else {
            print(memset((char[300]){0}, 1, opaque((size_t)300)), 300);
        }
    }
}

struct wide {
    long words[5];
};

static NOINLINE void print_list(const char *kinds, va_list list) {
    char text[40];
    for (; *kinds; kinds++) {
        if (*kinds == 'i') snprintf(text, sizeof text, "%d", va_arg(list, int));
        if (*kinds == 'd') snprintf(text, sizeof text, "%g", va_arg(list, double));
        if (*kinds == 'L') snprintf(text, sizeof text, "%g", (double)va_arg(list, long double));
        if (*kinds == 'w') snprintf(text, sizeof text, "%ld", va_arg(list, struct wide).words[4]);
        puts(text);
    }
}

static NOINLINE void print_twice(const char *kinds, ...) {
    va_list list, again;
    va_start(list, kinds);
    va_copy(again, list);
    print_list(kinds, list), print_list(kinds, again);
    va_end(again), va_end(list);
}

static NOINLINE long add_after_seven(long a, long b, long c, long d, long e, long f, int count, ...) {
    long items[12];
    va_list list;
    va_start(list, count);
    for (int i = 0; i < count; i++) items[i] = va_arg(list, long);
    va_end(list);
    return a + b + c + d + e + f + checksum(opaque(&items[0]), count * sizeof *items);
}

SCENARIO(varargs) {
    print_twice("iiiiiiiidddddddddLwi", 1, 2, 3, 4, 5, 6, 7, 8, .1, .2, .3, .4, .5, .6, .7, .8, .9, 1.5L, (struct wide){{1, 2, 3, 4, 5}}, 9);
    show(add_after_seven(1, 2, 3, 4, 5, 6, opaque(3), 7L, 8L, 9L));
}

static NOINLINE void log_line(const char *format, ...) {
    char line[64];
    va_list list;
    va_start(list, format);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    puts(line);
}

SCENARIO(forwarded_va_list) { log_line("%d %d %d %d %d %d %d %s %g", 1, 2, 3, 4, 5, 6, 7, "eight", 9.5); }

NOINLINE long ten(long a, long b, long c, long d, long e, long f, long g, char h, const int *i, long j) {
    long copy[4] = {g, h, *i, j};
    print(copy, sizeof copy);
    return a + b + c + d + e + f + g * h + j;
}

SCENARIO(stack_arguments) {
    int local[3] = {11, 12, 13};
    show(ten(1, 2, 3, 4, 5, 6, ten(1, 2, 3, 4, 5, 6, 7, 8, local, 10), 8, &local[2], local[1]));
    print(local, sizeof local);
}

NOINLINE void point_at(long a, long b, long c, long d, long e, long f, long g, long h) {
    char local[24];
    fill(local, sizeof local), fill(&h, 3);
    print(&g, sizeof g), print(&h, sizeof h), print(&a, sizeof a), print(local, sizeof local);
    show(b + c + d + e + f + g + h);
}

SCENARIO(address_of_stack_argument) { point_at(1, 2, 3, 4, 5, 6, 7, 8); }

struct huge {
    int items[150];
};

NOINLINE long take(struct wide first, int index, struct huge second, struct wide third) {
    int local[5];
    fill(local, sizeof local);
    first.words[index] += second.items[index * 30] + local[index];
    print(&first, sizeof first), print(&second, sizeof second);
    return third.words[index] + sum_between(second.items, second.items + 150);
}

SCENARIO(by_value) {
    struct wide wide;
    struct huge huge;
    fill(&wide, sizeof wide), fill(&huge, sizeof huge);
    for (int i = 0; i < 5; i++) show(take(wide, opaque(i), huge, wide));
    print(&wide, sizeof wide);
}

NOINLINE struct huge make_huge(int seed) {
    struct huge result;
    fill(&result, sizeof result);
    result.items[149] = seed;
    return result;
}

SCENARIO(returned_struct) {
    struct huge kept = make_huge(1);
    show(make_huge(2).items[opaque(149)] + take((struct wide){{1}}, 0, make_huge(3), (struct wide){{2}}));
    print(&kept, sizeof kept);
}

NOINLINE long double polynomial(long double x, const long double *terms, long double offset) {
    long double powers[3] = {1, x, x * x};
    for (int i = 0; i < opaque(3); i++) offset += opaque(&powers[0])[i] * terms[i];
    return offset + *opaque(&x);
}

SCENARIO(long_double) {
    long double terms[3] = {1.5L, 2.25L, -3};
    printf("%g %d\n", (double)polynomial(2, terms, polynomial(3, terms, 1)), (int)*opaque(&terms[1]));
}

SCENARIO(over_aligned) {
    char before[5];
    _Alignas(32) char vector[40];
    _Alignas(256) char line[256];
    fill(before, sizeof before), fill(vector, sizeof vector), fill(line, sizeof line);
    CHECK(opaque((uintptr_t)vector) % 32 == 0 && opaque((uintptr_t)line) % 256 == 0);
    print(before, sizeof before), print(vector, sizeof vector), print(line, sizeof line);
}

NOINLINE void align_both(size_t size, long b, long c, long d, long e, long f, long on_stack) {
    _Alignas(64) char fixed[64], sized[size];
    char *block = __builtin_alloca_with_align(size, 8 * 128);
    fill(fixed, sizeof fixed), fill(sized, size), fill(block, size);
    CHECK(opaque((uintptr_t)fixed | (uintptr_t)sized) % 64 == 0 && opaque((uintptr_t)block) % 128 == 0);
    print(fixed, sizeof fixed), print(sized, size), print(block, size);
    show(b + c + d + e + f + on_stack);
}

SCENARIO(over_aligned_with_alloca) {
    for (size_t size = 1; size < 200; size += 21) align_both(opaque(size), 2, 3, 4, 5, 6, 7);
}

NOINLINE long relay(long a, long b, long c, long d, long e, long f, long g, char h, const int *i, long j) {
    {
        char scratch[32];
        fill(scratch, sizeof scratch);
        j += opaque(&scratch[0])[a];
    }
    if (a == 1) return ten(b, a, c, d, e, f, j, h, i, g);
    return opaque(&relay)(a - 1, c, d, e, f, g, b, h, i, j);
}

SCENARIO(tail_calls) { show(relay(20, 2, 3, 4, 5, 6, 7, 8, &(int){9}, 10)); }

SCENARIO(large_frame) {
    char small[3], large[100000], middling[5000];
    fill(small, sizeof small), fill(large, sizeof large), fill(middling, sizeof middling);
    print(small, sizeof small), print(large, sizeof large), print(middling, sizeof middling);
}

static NOINLINE int finds_own_return_address(void) {
    char local[40];
    fill(local, sizeof local);
    void **frame = opaque((void **)__builtin_frame_address(0));
    return frame[1] == __builtin_return_address(0) && (char *)frame > local;
}

SCENARIO(frame_address) { show(finds_own_return_address()); }

SCENARIO(allocas) {
    char *blocks[70], fixed[9];
    fill(fixed, sizeof fixed);
    for (size_t size = 0; size < COUNT(blocks); size++) fill(blocks[size] = alloca(opaque(size)), size);
    char *constant = alloca(24), *large = alloca(opaque(20 * KIB + 3));
    fill(constant, 24), fill(large, 20 * KIB + 3);
    const char *text = opaque(&"a string to copy"[0]);
    char *copy = strcpy(alloca(strlen(text) + 1), text);
    for (size_t size = 0; size < COUNT(blocks); size++) print(blocks[size], size);
    print(fixed, sizeof fixed), print(constant, 24), print(large, 20 * KIB + 3), puts(copy);
}

SCENARIO(arrays_in_loops) {
    int outer[opaque(7)];
    fill(outer, sizeof outer);
    // A stack that was not given back would run out.
    for (int round = 0; round < 100000; round++) {
        int rows = opaque(round % 5 + 1), columns = opaque(round % 7 + 1);
        double grid[rows][columns];
        fill(grid, sizeof grid);
        if (round % 3) continue;
        struct wide row[columns];
        fill(row, sizeof row);
        if (round < 35) print(grid, sizeof grid), print(row, sizeof row);
    }
    print(outer, sizeof outer);
}

SCENARIO(alloca_among_arguments) {
    for (size_t size = 4; size < 40; size += 9) {
        int *block = alloca(opaque(size));
        fill(block, size);
        show(ten(1, 2, 3, 4, 5, 6, 7, 8, block, take((struct wide){{1}}, 0, make_huge(3), (struct wide){{2}})));
        print(block, size);
    }
}

static NOINLINE size_t length_by_words(const char *text) {
    typedef unsigned long __attribute__((may_alias)) word;
    const word *at = (const word *)text;
    while (!((*at - 0x0101010101010101) & ~*at & 0x8080808080808080)) at++;
    return (const char *)at - text + strlen((const char *)at);
}

SCENARIO(word_at_a_time) {
    _Alignas(8) char fixed[11] = "0123456789", sized[opaque(13)];
    show(length_by_words(fixed) + length_by_words(strcpy(sized, "0123456789ab")));
}

NOINLINE long maybe_format(long value) {
    if (value < 0) return -1;
    char text[32];
    if (__builtin_expect(snprintf(text, sizeof text, "%ld", value) > 20, 0)) abort();
    switch (text[0]) {
    case '1': return strlen(text);
    case '2': return atol(text + 1);
    case '3': return maybe_format(value / 2);
    case '4': puts(text); break;
    case '5': print(text, 1); break;
    }
    return 0;
}

SCENARIO(early_exit) {
    for (long value = -7; value < 70; value += 7) show(maybe_format(opaque(value)));
}
