// A guarded plugin takes an unguarded program's allocator over, or says how to.
//@ build: common
//@ host: unguarded
//@ plugin: lib/guarded.c guarded
//@ bug opened deep_bound two_copies kept_pointer_to_free: heap-use-after-free "40-byte region"
//@ bug idle_thread thread_comes_to_rest: heap-use-after-free "40-byte region"
//@   not-emulated: /proc gives the system call numbers of the host
//@ ok: earlier_blocks outlives_plugin
//@   peak-mib: 200
//@ ok: busy_thread
//@   notes: "heap checks are off" "LD_PRELOAD=" libweavec-rt-
#include <malloc.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "plugins.h"

static void trade_alone(int flags) {
    struct plugin plugin = open_plugin("libguarded.so", flags);
    trade(plugin, plugin, plugin);
}

SCENARIO(opened) { trade_alone(RTLD_LAZY); }
SCENARIO(deep_bound) { trade_alone(RTLD_NOW | RTLD_DEEPBIND); }

SCENARIO(two_copies) {
    struct plugin first = open_copy("first", RTLD_NOW), second = open_copy("second", RTLD_NOW);
    trade(first, first, second);
}

SCENARIO(kept_pointer_to_free) {
    struct plugin kept = {.drop = opaque(&free)}, plugin = open_plugin("libguarded.so", RTLD_NOW);
    CHECK(kept.drop == opaque(&free));
    trade(plugin, kept, plugin);
}

SCENARIO(earlier_blocks) {
    unsigned char *small = filled(100), *large = filled(MIB);
    struct plugin plugin = open_plugin("libguarded.so", RTLD_NOW);
    CHECK(malloc_usable_size(small) >= 100);
    show(checksum(realloc(small, 5000), 100));
    plugin.drop(large);
}

SCENARIO(outlives_plugin) {
    struct plugin plugin = open_plugin("libguarded.so", RTLD_NOW);
    char *block = plugin.make(10);
    CHECK(dlclose(plugin.handle) == 0);
    for (size_t total = 0; total < GIB; total += 4 * KIB) free(opaque(malloc(4 * KIB)));
    show(block[9]);
    free(block);
}

static void *wait_for_lock(void *lock) { return pthread_mutex_lock(lock), NULL; }
static void *keep_sleeping(void *unused) { return sleep(1000), unused; }

SCENARIO(idle_thread) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    pthread_mutex_lock(&lock);
    CHECK(pthread_create(&thread, NULL, wait_for_lock, &lock) == 0);
    // Not system(), whose blocking of SIGCHLD would wake the thread.
    const char *await = "until grep -qs '^202 ' /proc/$PPID/task/*/syscall; do sleep 0.01; done";
    CHECK(pclose(popen(await, "r")) == 0);
    trade_alone(RTLD_NOW);
}

static volatile int is_open;

// Is at work until the first thread waits, as the runtime does between two looks at this one.
static void *rest_when_awaited(void *lock) {
    for (int call = 0; call != SYS_futex && !is_open;) {
        FILE *file = fopen("/proc/self/syscall", "r");
        CHECK(file);
        if (fscanf(file, "%d", &call) != 1) call = 0;
        fclose(file);
    }
    return wait_for_lock(lock);
}

SCENARIO(thread_comes_to_rest) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    pthread_mutex_lock(&lock);
    CHECK(pthread_create(&thread, NULL, rest_when_awaited, &lock) == 0);
    struct plugin plugin = open_plugin("libguarded.so", RTLD_NOW);
    is_open = 1;
    trade(plugin, plugin, plugin);
}

SCENARIO(busy_thread) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_sleeping, NULL) == 0);
    trade_alone(RTLD_NOW | RTLD_DEEPBIND);
}
