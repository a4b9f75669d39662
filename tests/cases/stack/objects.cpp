//@ build: frames
//@ macos build: clang -O2 classic
//@ ok: end_pointers range_for small_strings after_exceptions captures temporaries
#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "case.h"

SCENARIO(end_pointers) {
    int a[4] = {4, 2, 3, 1}, b[4] = {8, 7, 6, 5}, c[8];
    const int n = 4;
    std::sort(a, a + n), std::sort(b, b + 4);
    std::merge(a, a + n, std::begin(b), std::end(b), c);
    std::reverse(c, c + 8);
    std::copy_backward(c, c + 4, a + 4);
    show(std::accumulate(a, a + 4, 0) + (std::find(b, b + n, 9) == b + n));
    std::vector<int> all(c, c + sizeof c / sizeof *c);
    show(all.size() + *std::make_reverse_iterator(c + 8));
}

SCENARIO(range_for) {
    long plain[2] = {1, 2}, next[4] = {3, 4, 5, 6};
    std::string names[2] = {"one", "a name that is too long to lie in the object"};
    std::array<short, 8> wrapped{1, 2, 3};
    for (long item : plain) show(item);
    for (long item : next) show(item);
    for (short item : wrapped) show(item);
    for (auto &name : names) puts(name.c_str());
    for (int item : {7, 8, 9, 10}) show(item);
}

static NOINLINE std::string join(std::string left, const std::string &right) { return left + "/" + right; }

SCENARIO(small_strings) {
    std::string path = "a";
    for (int i = 0; i < 12; i++) puts((path = join(path, std::to_string(i))).c_str());
}

struct Tracer {
    char name[20];
    explicit Tracer(int level) { snprintf(name, sizeof name, "level %d", level); }
    ~Tracer() {
        volatile unsigned char scratch[2000];
        for (auto &byte : scratch) byte = POISON;
        for (auto &byte : scratch) CHECK(byte == POISON);
        puts(name);
    }
};

static NOINLINE void fail_at_depth(int levels) {
    Tracer tracers[2] = {Tracer(levels), Tracer(-levels)};
    char *block = static_cast<char *>(memset(alloca(opaque(levels + 1)), 0, levels + 1));
    if (levels == 0) throw std::runtime_error(tracers[1].name);
    try {
        fail_at_depth(levels - 1);
    } catch (const std::exception &) {
        memset(opaque(alloca(opaque(100))), 1, 100);
        if (levels != 3) throw;
    }
    show(opaque(block)[levels]);
}

SCENARIO(after_exceptions) {
    fail_at_depth(6);
    Tracer last(99);
}

static NOINLINE long apply(const std::function<long(int)> &function) { return function(0) + function(2); }

SCENARIO(captures) {
    long table[3] = {1, 2, 3}, calls = 0;
    show(apply([&](int i) { return table[i] + ++calls; }) + apply([=](int i) { return table[i] * calls; }));
}

static NOINLINE std::array<int, 9> squares(int from) {
    std::array<int, 9> result;
    std::generate(result.begin(), result.end(), [&] { return from++, from * from; });
    return result;
}

SCENARIO(temporaries) {
    const auto &kept = squares(1);
    show(kept.back() + squares(2)[opaque(8)] + std::max({3, opaque(9), 4}) + (squares(1) == kept));
}
