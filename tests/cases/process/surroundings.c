// Sweeps go on, and stay sound, when the program takes away what they would like to use.
//@ build: gcc -O2
//@ peak-mib: 256
//@ bug descriptors_closed descriptors_reused: heap-use-after-free READ
//@ bug truncated_file protected_heap_block mappings_change: heap-use-after-free READ
//@ bug huge_reservation: heap-use-after-free READ
//@   not-emulated: the emulator keeps a record of every page reserved
//@ bug open_forbidden: heap-use-after-free READ
//@   not-emulated: the emulator has no seccomp
//@ bug descriptors_exhausted: heap-use-after-free READ
//@   not-emulated: an emulated address space cannot be probed
//@ bug empty_root: heap-use-after-free READ
//@   needs: root
//@   not-emulated: an emulated address space cannot be probed
//@ bug traced: heap-use-after-free READ
//@   under: strace --follow-forks --output=/dev/null
//@   not-emulated: strace would trace the emulator
//@ ok: debugged
//@   under: gdb -nx -batch-silent -return-child-result -ex "handle SIGPWR nostop" -ex run --args
//@   not-emulated: gdb would debug the emulator
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "roots.h"

static void *hold_victim(void *unused) {
    char *volatile local = victim();
    raise_flag(&is_held);
    await_flag(&is_wanted);
    return (void)unused, local;
}

// A thread started only now has the one pointer to a released block, while others are recycled.
static void sweep_soundly(void) {
    allocate_victim();
    start_holder(hold_victim);
    if (bug) release_victim();
    scrub_stack();
    await_sweeps(3);
    char *live[1000];
    for (size_t i = 0; i < COUNT(live); i++) live[i] = opaque(malloc(victim_size));
    show(*fetch_from_holder());
    (void)opaque(&live[0]);
}

SCENARIO(traced) { sweep_soundly(); }
SCENARIO(debugged) { sweep_soundly(); }

SCENARIO(descriptors_closed) {
    await_reuse();
    closefrom(3);
    sweep_soundly();
    CHECK(dup(1) == 3);
}

SCENARIO(descriptors_reused) {
    await_reuse();
    int file = open("file", O_RDWR | O_CREAT, 0600);
    CHECK(file == 3 && write(file, "contents", 8) == 8);
    for (int number = 4; number < 1024; number++) dup2(file, number);
    sweep_soundly();
    for (int number = 3; number < 1024; number++) CHECK(lseek(number, 0, SEEK_CUR) == 8);
}

SCENARIO(descriptors_exhausted) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    while (dup(1) >= 0) continue;
    sweep_soundly();
}

SCENARIO(empty_root) {
    CHECK(chroot(".") == 0);
    sweep_soundly();
}

SCENARIO(open_forbidden) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}) ==
          0);
    CHECK(open("/proc/self/maps", O_RDONLY) < 0);
    sweep_soundly();
}

static char *map(size_t size, int flags, int file) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

SCENARIO(truncated_file) {
    int file = open("file", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, MIB) == 0);
    memset(map(MIB, MAP_SHARED, file), 1, MIB);
    memset(map(MIB, MAP_PRIVATE, file), 1, MIB);
    CHECK(ftruncate(file, 100) == 0);
    sweep_soundly();
}

SCENARIO(protected_heap_block) {
    size_t page = getpagesize();
    char *small = memalign(page, 2 * page), *large = memalign(page, 4 * MIB);
    small[0] = large[0] = 1;
    CHECK(mprotect(small, page, PROT_NONE) == 0 && mprotect(large, page, PROT_NONE) == 0);
    sweep_soundly();
    CHECK(mprotect(small, page, PROT_READ | PROT_WRITE) == 0);
    show(*opaque(small));
    free(small);
}

// Reading every page would take hours.
SCENARIO(huge_reservation) {
    map(1024 * GIB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1)[500 * GIB] = 1;
    sweep_soundly();
}

static void *map_and_unmap(void *unused) {
    while (!is_raised(&is_wanted))
        munmap(memset(map(MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1), 1, MIB), MIB);
    return unused;
}

SCENARIO(mappings_change) {
    pthread_t mapper = start_thread(map_and_unmap, NULL);
    sweep_soundly();
    join_thread(mapper);
}
