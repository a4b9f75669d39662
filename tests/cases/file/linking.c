// The guarded program binds to the same libraries and symbols, found by the same rules.
//@ build: gcc -O2 -Wl,--enable-new-dtags
//@ build: gcc -O2 no-pie stripped -Wl,--disable-new-dtags
//@ build: gcc -O2 gold -Wl,--disable-new-dtags
//@ build: clang -O2 lld no-pie stripped
//@ build: clang -O2 mold no-sections
//@ library: lib/versioned.c -Wl,--version-script=versioned.map
//@ plugin: lib/plugin.c
//@ ok: symbol_versions library_data search_path_inherited next_symbol
//@ bug plugin_calls_back: heap-buffer-overflow READ
#include <dlfcn.h>

#include "sweep.h"

int answer(void), old_answer(void), sum_of_library_data(void), library_finds(const char *);
__asm__(".symver old_answer, answer@OLD");
extern int library_table[4];
extern __thread int library_counter;

SCENARIO(symbol_versions) { CHECK(old_answer() == 1 && answer() == 2); }

// A copy relocation, and another image's thread-local variable.
static void *change_library_data(void *unused) {
    library_table[opaque(2)] += 10;
    library_counter += 100;
    show(sum_of_library_data());
    return unused;
}

SCENARIO(library_data) {
    join_thread(start_thread(change_library_data, NULL));
    change_library_data(NULL);
}

SCENARIO(search_path_inherited) { show(library_finds("libplugin.so")); }

// dlsym tells by its return address which image is asking.
SCENARIO(next_symbol) {
    int (*next)(void) = dlsym(RTLD_NEXT, "sum_of_library_data");
    CHECK(next);
    show(next());
}

static int planted(void) { return PLANT(); }

SCENARIO(plugin_calls_back) {
    void *plugin = dlopen("libplugin.so", RTLD_NOW);
    CHECK(plugin);
    int (*call_back)(int (*)(void)) = dlsym(plugin, "call_back");
    show(call_back(planted));
    dlclose(plugin);
}
