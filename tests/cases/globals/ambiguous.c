// Correct code whose addresses lie outside the object that they stand for, or on its neighbours.
//@ build: matrix
//@ build: gcc -O1
//@ build: gcc -O2
//@ build: gcc -O2 no-pie
//@ build: gcc -O0 no-pie -fcommon
//@ x86_64 build: gcc -O2 -fdata-sections -Wl,--gc-sections -Wl,-z,pack-relative-relocs
//@ build: gcc -O2 -fmerge-all-constants -flto
//@ x86_64 build: gcc -O2 -mcmodel=large
//@ build: gcc -O2 -rdynamic
//@ build: clang -O0
//@ build: clang -O1 no-pie
//@ build: clang -O3 -fmerge-all-constants
//@ flags: -Wno-array-bounds -Wno-missing-braces
//@ ok: end_pointers only_the_end one_based biased_index strided_limit scalar_as_array
//@ ok: pointers_in_data scalars_beside_arrays called_through_pointer aliases nested_symbols
//@ ok: linker_set set_between_labels flexible_array merged_constants copied_from_libc
//@ macos build: matrix
//@ macos build: clang -O2 chained -g0
//@ macos not-applicable aliases nested_symbols set_between_labels: they need ELF symbols
#include "case.h"

// An array between scalars that only direct accesses name, and that may therefore move.
#define AMONG_SCALARS(type, name, count)                             \
    long name##_below = 3;                                           \
    type name[count] = {1, 2, 3};                                    \
    long name##_above = 5;                                           \
    static NOINLINE void show_##name##_neighbours(void) {            \
        show(opaque(++name##_below) * 100 + opaque(++name##_above)); \
    }

static NOINLINE long sum_between(const int *from, const int *to) {
    long sum = 0;
    while (from != to) sum = sum * 3 + *from++;
    return sum;
}

static NOINLINE long sum_back(const int *end, int count) {
    long sum = 0;
    for (int i = 1; i <= count; i++) sum = sum * 3 + end[-i];
    return sum;
}

int left[8] = {1, 2}, middle[8] = {3, 4}, right[8] = {5, 6};
SCENARIO(end_pointers) {
    show(sum_between(left, left + 8) + sum_between(middle, middle + 8) +
         sum_between(right, right + 8));
    show((middle + 8)[opaque(-7)]);
}

AMONG_SCALARS(int, backwards, 8)
SCENARIO(only_the_end) {
    show(sum_back(backwards + 8, opaque(8)));
    show_backwards_neighbours();
}

AMONG_SCALARS(long, from_one, 4)
SCENARIO(one_based) {
    long *base = opaque(from_one - 1);
    for (int i = 1; i <= 4; i++) show(base[i]++);
    for (long i = 1; i <= opaque(4); i++) show(from_one[i - 1]);
    show_from_one_neighbours();
}

AMONG_SCALARS(int, by_letter, 26)
SCENARIO(biased_index) {
    for (long c = 'a'; c <= opaque('z'); c++) by_letter[c - 'a'] += (int)c;
    const int *by_digit = opaque(by_letter - '0');
    show(by_digit[opaque('2')] + (by_letter - 'a')[opaque('z')]);
    show_by_letter_neighbours();
}

struct record {
    long key, value, more;
};
long before_records = 1;
struct record records[4] = {{1, 2, 3}, {4, 5, 6}};
long after_records = 2, further = 3, furthest = 4;
SCENARIO(strided_limit) {
    for (int i = 0; i < 4; i++) show(records[i].more);
    for (int i = 3; i >= 0; i--) show(records[i].value);
    show(opaque(++before_records) + opaque(++after_records) + opaque(++further) +
         opaque(++furthest));
}

int single = 42, beside_single[3] = {1, 2, 3};
SCENARIO(scalar_as_array) {
    single++;
    show(sum_between(&single, &single + 1) + sum_between(beside_single, beside_single + 3));
}

AMONG_SCALARS(int, pointed_to, 8)
int *pointed_start = pointed_to, *pointed_end = pointed_to + 8;
void *itself = &itself;
int beside_itself[4] = {1};
long only_in_data = 9, *to_only_in_data = &only_in_data;
SCENARIO(pointers_in_data) {
    show(sum_between(opaque(pointed_start), opaque(pointed_end)) + beside_itself[opaque(0)]);
    CHECK(*(void **)opaque(itself) == itself);
    only_in_data++;
    show(*opaque(to_only_in_data));
    show_pointed_to_neighbours();
}

// Both hold relocations, which have to move with them.
int (*printer)(const char *) = puts;
char message[16] = "moved";
const char *literal = "pointers";
SCENARIO(scalars_beside_arrays) {
    opaque(printer)(message);
    printer(opaque(literal));
}

// Such a function checks and calls nothing, so its original is what a pointer to it runs.
AMONG_SCALARS(char, counted, 16)
static void count(void) { counted_above += 10, counted_below += 20; }
SCENARIO(called_through_pointer) {
    opaque (&count)();
    show(counted[opaque(1)]);
    show_counted_neighbours();
}

#ifdef __linux__
char aliased[24] = "known by two names";
extern char other_name[24] __attribute__((alias("aliased")));
SCENARIO(aliases) {
    show((long)strlen(memcpy(opaque(&other_name[0]), "longer than it was before", opaque(23ul))));
}

__asm__(".pushsection .data\n"
        ".type outer, @object\n.size outer, 24\nouter: .quad 1\n"
        ".type inner, @object\n.size inner, 8\ninner: .quad 2, 3\n"
        ".globl outer, inner\n.popsection");
extern long outer[], inner[];
SCENARIO(nested_symbols) {
    long copy[3];
    memcpy(copy, inner, opaque(16ul));
    memcpy(outer, copy, opaque(16ul));
    show(outer[0] + outer[1] + outer[2]);
}
#endif

#ifdef __APPLE__
#define IN_SET __attribute__((section("__DATA,members"), used))
extern int __start_members[] __asm__("section$start$__DATA$members");
extern int __stop_members[] __asm__("section$end$__DATA$members");
#else
#define IN_SET __attribute__((section("members"), used, retain))
extern int __start_members[], __stop_members[];
#endif
IN_SET static int member_a = 1, member_b = 2, member_c = 4;
SCENARIO(linker_set) {
    int copy[3];
    memcpy(copy, __start_members, (size_t)((char *)__stop_members - (char *)__start_members));
    show(copy[0] + copy[1] + copy[2]);
}

#ifdef __linux__
__asm__(".pushsection .data.rel.ro, \"aw\"\n.balign 16\n.globl set_start, set_end\nset_start:\n"
        ".type entry_a, @object\n.size entry_a, 4\nentry_a: .long 1\n.balign 16\n"
        ".type entry_b, @object\n.size entry_b, 4\nentry_b: .long 2\nset_end:\n.popsection");
extern const char set_start[], set_end[];
SCENARIO(set_between_labels) {
    size_t size = (size_t)(set_end - set_start);
    show((long)checksum(memcpy(filled(size), set_start, size), size));
}
#endif

struct {
    int length;
    char text[];
} flexible = {11, "stretches!"};
SCENARIO(flexible_array) {
    show((long)strlen(opaque(&flexible.text[0])) + flexible.text[opaque(9)]);
}

static const char long_name[] = "a shared tail", tail[] = "tail";
static const int zeroes[2] = {0}, more_zeroes[2] = {0};
SCENARIO(merged_constants) {
    show((long)(strlen(opaque(&long_name[0])) + strlen(opaque(&tail[0])) + strlen(opaque(&""[0]))));
    show(memcmp(opaque(&zeroes[0]), opaque(&more_zeroes[0]), opaque(sizeof zeroes)));
}

// The C library must see the program's copy of its variables, wherever that now lies.
extern char **environ;
SCENARIO(copied_from_libc) {
    FILE *usual = stdout;
    stdout = stderr;
    printf("to %s\n", opaque(&"the error output"[0]));
    stdout = usual;
    CHECK(setenv("NAME", "value", 1) == 0 && environ[1]);
}
