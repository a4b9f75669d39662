// Exceptions pass through guarded frames, and the code that they land in is guarded.
//@ build: matrix
//@ macos build: matrix
//@ bug catch_block catch_all cleanup rethrow through_libc from_libstdcxx: heap-buffer-overflow READ
//@ bug across_threads cancelled_thread terminate_handler static_initialiser: heap-buffer-overflow READ
//@ ok: registers_restored right_handler_chosen
//@ macos not-applicable cancelled_thread: cancellation runs no destructors on macOS
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "sweep.h"

static NOINLINE void fail(int value) {
    if (opaque(value)) throw value;
}

struct Planted {
    __attribute__((always_inline)) ~Planted() { show(PLANT()); }
};

SCENARIO(catch_block) {
    try {
        fail(3);
    } catch (int value) {
        show(value + PLANT());
    }
}

SCENARIO(catch_all) {
    try {
        fail(3);
    } catch (...) {
        show(PLANT());
    }
}

static NOINLINE void fail_with_cleanup() {
    Planted planted;
    fail(3);
}

SCENARIO(cleanup) {
    try {
        fail_with_cleanup();
    } catch (int value) {
        show(value);
    }
}

SCENARIO(rethrow) {
    try {
        try {
            fail(3);
        } catch (int &value) {
            value++;
            throw;
        }
    } catch (int value) {
        show(value + PLANT());
    }
}

SCENARIO(through_libc) {
    int values[] = {2, 1};
    try {
        opaque (&qsort)(values, 2, sizeof *values,
                        [](const void *, const void *) { return fail(7), 0; });
    } catch (int value) {
        show(value + PLANT());
    }
}

SCENARIO(from_libstdcxx) {
    try {
        show(std::vector<int>(3).at(opaque(5)));
    } catch (const std::out_of_range &error) {
        printf("%s %d\n", error.what(), PLANT());
    }
}

static void *capture(void *caught) {
    try {
        fail(9);
    } catch (...) {
        *static_cast<std::exception_ptr *>(caught) = std::current_exception();
    }
    return nullptr;
}

SCENARIO(across_threads) {
    std::exception_ptr caught;
    join_thread(start_thread(capture, &caught));
    try {
        std::rethrow_exception(caught);
    } catch (int value) {
        show(value + PLANT());
    }
}

#ifdef __linux__
static void *sleep_with_cleanup(void *) {
    Planted planted;
    for (;;) sleep(1000);
}

SCENARIO(cancelled_thread) {
    pthread_t thread = start_thread(sleep_with_cleanup, nullptr);
    pthread_cancel(thread);
    CHECK(join_thread(thread) == reinterpret_cast<long>(PTHREAD_CANCELED));
}
#endif

static NOINLINE void must_not_fail() noexcept { fail(1); }

// A call with no entry in its function's table must still end the program.
SCENARIO(terminate_handler) {
    std::set_terminate([] {
        printf("%d\nfinished\n", PLANT());
        _exit(0);
    });
    try {
        opaque (&must_not_fail)();
    } catch (...) {
    }
    CHECK(!"terminated");
}

SCENARIO(static_initialiser) {
    for (int attempt = 1; attempt >= 0; attempt--) {
        try {
            static int once = (fail(attempt), PLANT());
            show(once);
        } catch (int) {
            puts("again");
        }
    }
}

static NOINLINE long fail_deep(long depth) {
    long a = opaque(depth * 3), b = opaque(depth * 5), c = opaque(depth * 7);
    std::string name(40 + depth, 'x');
    if (depth == 0) fail(1);
    return (depth > 0 ? fail_deep(depth - 1) : 0) * a + b * c + name[opaque(3)];
}

SCENARIO(registers_restored) {
    long a = opaque(1), b = opaque(2), c = opaque(3), d = opaque(4), e = opaque(5);
    for (int i = 0; i < 20; i++) {
        try {
            a += fail_deep(i);
        } catch (int value) {
            a += value, b += a, c += b, d += c, e += d;
        }
    }
    show(a + b + c + d + e);
}

static NOINLINE void fail_as(int kind) {
    if (kind == 0) throw std::runtime_error("runtime");
    if (kind == 1) throw std::invalid_argument("logic");
    if (kind == 2) throw "text";
    if (kind == 3) throw 2.5;
}

SCENARIO(right_handler_chosen) {
    for (int kind = 0; kind < 5; kind++) {
        try {
            try {
                fail_as(opaque(kind));
                puts("nothing");
            } catch (const std::logic_error &error) {
                puts(error.what());
                fail_as(3);
            } catch (const char *text) {
                puts(text);
            }
        } catch (const std::exception &error) {
            puts(error.what());
        } catch (double value) {
            show(value * 2);
        }
    }
}
