// Names, lines and inlined calls, from each form of debug information.
//@ build: gcc -O2 -g
//@ build: gcc -O2 -gdwarf-4 -gz=zlib no-pie
//@ build: clang -O2 -g lld -Wl,--compress-debug-sections=zstd
//@ bug inlined_method: heap-buffer-overflow "READ of size 4"
//@   symbols: "#0 " "in shop::Shelf<int>::at(unsigned long) const" "names.cpp:19:" "#1 " "in shop::last(" "names.cpp:23:"
//@   symbols: "heap-buffer-overflow function:shop::last" "SUMMARY: " "names.cpp:19:"
//@ bug view_outlives_string: heap-use-after-free READ
//@   symbols: "freed by" "in operator delete(" "in scenario_view_outlives_string" "allocated by" "in operator new(" "in scenario_view_outlives_string"
#include "case.h"

#include <string>
#include <string_view>

namespace shop {

template <class Item> struct Shelf {
    volatile Item *items;
    __attribute__((always_inline)) Item at(size_t index) const { return items[index]; }
};

NOINLINE int last(const Shelf<int> &shelf, size_t count) {
    return shelf.at(count - 1 + bug) + 1;
}

}  // namespace shop

SCENARIO(inlined_method) {
    shop::Shelf<int> shelf{opaque(new int[3]())};
    show(shop::last(*opaque(&shelf), opaque(3)));
}

SCENARIO(view_outlives_string) {
    std::string text(opaque(40), 'x');
    std::string_view view = text;
    if (bug) text.append(opaque(400), 'y');
    show(*opaque(view.data()));
    (void)opaque(0);
}
