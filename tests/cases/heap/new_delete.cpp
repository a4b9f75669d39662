// Every form of new and delete, and the standard containers on top of them.
//@ build: common -fsized-deallocation
//@ macos build: clang -O2 chained -fsized-deallocation
//@ bug object array nothrow_object nothrow_array: heap-buffer-overflow READ "24-byte region"
//@ bug aligned_object aligned_array aligned_nothrow: heap-buffer-overflow READ "256-byte region"
//@ bug new_then_free malloc_then_delete array_then_delete new_then_array_delete: alloc-dealloc-mismatch
//@ bug delete_twice: double-free "freed by"
//@ bug vector_reallocated virtual_call_after_delete map_node_erased: heap-use-after-free READ
//@ bug string_view_outlives_string: heap-use-after-free READ "#0 " "freed by" "#0 " "allocated by" "#0 "
//@   symbols: "scenario_string_view_outlives_string" "freed by" "allocated by"
//@ ok: every_delete out_of_memory
#include <map>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "case.h"

struct Small {
    char bytes[24];
};
struct alignas(256) Aligned {
    char bytes[256];
};

template <typename T>
static T *read_last(T *object) {
    CHECK(reinterpret_cast<uintptr_t>(opaque(object)) % alignof(T) == 0);
    show(reinterpret_cast<volatile char *>(opaque(object))[sizeof(T) - 1 + bug]);
    return object;
}

SCENARIO(object) { delete read_last(new Small()); }
SCENARIO(array) { delete[] read_last(new Small[1]()); }
SCENARIO(nothrow_object) { delete read_last(new (std::nothrow) Small()); }
SCENARIO(nothrow_array) { delete[] read_last(new (std::nothrow) Small[1]()); }
SCENARIO(aligned_object) { delete read_last(new Aligned()); }
SCENARIO(aligned_array) { delete[] read_last(new Aligned[1]()); }
SCENARIO(aligned_nothrow) { delete read_last(new (std::nothrow) Aligned()); }

SCENARIO(new_then_free) { free(opaque(bug ? new Small : malloc(24))); }
SCENARIO(malloc_then_delete) { delete opaque(bug ? static_cast<Small *>(malloc(24)) : new Small); }
SCENARIO(array_then_delete) { delete opaque(bug ? new Small[1] : new Small); }
SCENARIO(new_then_array_delete) { delete[] opaque(bug ? new Small : new Small[1]); }

SCENARIO(delete_twice) {
    Small *object = new Small;
    if (bug) delete opaque(object);
    delete opaque(object);
}

SCENARIO(every_delete) {
    const std::align_val_t by{64};
    const auto &quietly = std::nothrow;
    operator delete(opaque(operator new(0)));
    operator delete(opaque(operator new(8)), 8);
    operator delete(opaque(operator new(8, quietly)), quietly);
    operator delete(opaque(operator new(8, by)), by);
    operator delete(opaque(operator new(8, by)), 8, by);
    operator delete(opaque(operator new(8, by, quietly)), by, quietly);
    operator delete[](opaque(operator new[](0)));
    operator delete[](opaque(operator new[](8)), 8);
    operator delete[](opaque(operator new[](8, quietly)), quietly);
    operator delete[](opaque(operator new[](8, by)), by);
    operator delete[](opaque(operator new[](8, by)), 8, by);
    operator delete[](opaque(operator new[](8, by, quietly)), by, quietly);
    operator delete(opaque(static_cast<void *>(nullptr)));
}

static void give_up() {
    puts("new handler");
    std::set_new_handler(nullptr);
}

SCENARIO(out_of_memory) {
    const size_t too_much = opaque(SIZE_MAX / 4);
    CHECK(opaque(operator new(too_much, std::nothrow)) == nullptr);
    std::set_new_handler([] { throw std::bad_alloc(); });
    CHECK(opaque(operator new[](too_much, std::nothrow)) == nullptr);
    std::set_new_handler(give_up);
    try {
        (void)opaque(operator new(too_much));
    } catch (const std::bad_alloc &error) {
        puts(error.what());
    }
}

SCENARIO(vector_reallocated) {
    std::vector<int> values{1, 2, 3};
    const int *first = opaque(values.data());
    values.resize(100);
    show(*opaque(bug ? first : values.data()));
}

struct Shape {
    virtual ~Shape() = default;
    virtual int sides() const { return 4; }
};

SCENARIO(virtual_call_after_delete) {
    auto owner = std::make_unique<Shape>();
    const Shape *shape = opaque(owner.get());
    if (bug) owner.reset();
    show(opaque(shape)->sides());
}

SCENARIO(map_node_erased) {
    std::map<int, long> squares{{1, 1}, {2, 4}, {3, 9}};
    const long *value = opaque(&squares[2]);
    squares.erase(3 - bug);
    show(*opaque(value));
}

SCENARIO(string_view_outlives_string) {
    std::string kept(opaque(40), 'k');
    std::string_view view = kept;
    {
        std::string brief(opaque(40), 'b');
        if (bug) view = brief;
    }
    show(opaque(view.data())[view.size() - 1]);
}
