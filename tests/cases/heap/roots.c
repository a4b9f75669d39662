// A use after free and a double free still stop after 1 GiB of allocation, wherever the one pointer is.
//@ build: gcc -O2 stripped
//@ peak-mib: 256
//@ bug use_global use_interior use_heap use_large_block use_small use_large: heap-use-after-free READ
//@ bug use_thread_stack use_thread_specific use_thread_local use_signal_stack: heap-use-after-free READ
//@ bug use_shm use_file use_shared use_private use_read_only use_coroutine: heap-use-after-free READ
//@ bug free_global free_interior free_heap free_large_block free_small free_large: double-free
//@ bug free_thread_stack free_thread_specific free_thread_local free_signal_stack: double-free
//@ bug free_shm free_file free_shared free_private free_read_only free_coroutine: double-free
//@ ok: no_pointer pointer_dropped
#include "roots.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

static char *volatile global;
static void keep_in_global(void) { global = victim(); }
static char *fetch_global(void) { return global; }
ROOT(global, keep_in_global, fetch_global)

static void keep_interior(void) { global = victim() + 7777; }
static char *fetch_interior(void) { return global - 7777; }
ROOT(interior, keep_interior, fetch_interior)

static void keep_resized(size_t size) {
    release_victim();
    victim_size = size;
    allocate_victim();
    keep_in_global();
}
static void keep_small(void) { keep_resized(200); }
static void keep_large(void) { keep_resized(8 * MIB); }
ROOT(small, keep_small, fetch_global)
ROOT(large, keep_large, fetch_global)

static char *volatile *slot;
static char *fetch_slot(void) { return *slot; }

static void keep_at(void *memory, size_t offset) {
    CHECK(memory && memory != MAP_FAILED);
    slot = (char *volatile *)((char *)memory + offset);
    *slot = victim();
}

static void keep_in_heap(void) { keep_at(malloc(48), 40); }
static void keep_in_large_block(void) { keep_at(malloc(16 * MIB), 11 * MIB); }
ROOT(heap, keep_in_heap, fetch_slot)
ROOT(large_block, keep_in_large_block, fetch_slot)

static void keep_mapped(int flags, int file) {
    if (!(flags & MAP_ANONYMOUS)) CHECK(ftruncate(file, MIB) == 0);
    keep_at(mmap(NULL, MIB, PROT_READ | PROT_WRITE, flags, file, 0), MIB / 2);
}

static void keep_in_shm(void) {
    char name[] = "/dev/shm/weavec-test-XXXXXX";
    int file = mkstemp(name);
    unlink(name);
    keep_mapped(MAP_SHARED, file);
}

static void keep_in_file(void) { keep_mapped(MAP_SHARED, open("file", O_RDWR | O_CREAT, 0600)); }
static void keep_shared(void) { keep_mapped(MAP_SHARED | MAP_ANONYMOUS, -1); }
static void keep_private(void) { keep_mapped(MAP_PRIVATE | MAP_ANONYMOUS, -1); }

static void keep_read_only(void) {
    keep_private();
    CHECK(mprotect((char *)slot - MIB / 2, MIB, PROT_READ) == 0);
}

ROOT(shm, keep_in_shm, fetch_slot)
ROOT(file, keep_in_file, fetch_slot)
ROOT(shared, keep_shared, fetch_slot)
ROOT(private, keep_private, fetch_slot)
ROOT(read_only, keep_read_only, fetch_slot)

static void *map_stack(void) {
    return mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static ucontext_t caller, callee;

static void hold_in_coroutine(void) {
    char *volatile local = victim();
    scrub_stack();
    swapcontext(&callee, &caller);
    global = local;
}

static void keep_in_coroutine(void) {
    getcontext(&callee);
    callee.uc_stack.ss_sp = map_stack();
    callee.uc_stack.ss_size = MIB;
    callee.uc_link = &caller;
    makecontext(&callee, hold_in_coroutine, 0);
    swapcontext(&caller, &callee);
}

static char *fetch_from_coroutine(void) {
    swapcontext(&caller, &callee);
    return global;
}
ROOT(coroutine, keep_in_coroutine, fetch_from_coroutine)

static void wait_until_wanted(void) {
    scrub_stack();
    raise_flag(&is_held);
    await_flag(&is_wanted);
}

static void *hold_on_stack(void *unused) {
    char *volatile local = victim();
    wait_until_wanted();
    return (void)unused, local;
}
THREAD_ROOT(thread_stack, hold_on_stack)

static void *hold_as_specific(void *unused) {
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, victim());
    wait_until_wanted();
    return (void)unused, pthread_getspecific(key);
}
THREAD_ROOT(thread_specific, hold_as_specific)

static void *hold_as_local(void *unused) {
    static __thread char *volatile own;
    own = victim();
    wait_until_wanted();
    return (void)unused, own;
}
THREAD_ROOT(thread_local, hold_as_local)

static void hold_in_handler(int number) {
    char *volatile local = victim();
    wait_until_wanted();
    global = local + number - SIGUSR1;
}

static void *hold_on_signal_stack(void *unused) {
    sigaltstack(&(stack_t){.ss_sp = map_stack(), .ss_size = MIB}, NULL);
    struct sigaction action = {.sa_handler = hold_in_handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    return (void)unused, global;
}
THREAD_ROOT(signal_stack, hold_on_signal_stack)

// The control: without a pointer the address does come back, so the scenarios above can fail.
SCENARIO(no_pointer) {
    allocate_victim();
    release_victim();
    scrub_stack();
    CHECK(victim_comes_back());
}

SCENARIO(pointer_dropped) {
    allocate_victim();
    opaque (&keep_in_global)();
    release_victim();
    await_sweeps(2);
    global = NULL;
    scrub_stack();
    CHECK(victim_comes_back());
}
