// `errors STEP...` runs each named step, and then prints "finished".
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP static __attribute__((noipa)) void

static volatile char *volatile block;
static volatile int sink;

STEP read_past(void) { sink = block[10]; }

STEP read_past_elsewhere(void) { sink = 1 + block[10]; }

STEP write_past(void) { block[10] = 'x'; }

STEP fill_past(void) {
    for (volatile int i = 0; i < 14; i++) block[i] = 'x';
}

STEP read_further(void) { sink = block[13]; }

STEP release(void) {
    free((void *)block);
    sink = 0;
}

STEP write_first(void) { block[0] = 'x'; }

STEP read_first(void) { sink = block[0]; }

STEP write_past_many(void) {
    for (int i = 0; i < 100000; i++) {
        block = malloc(10);
        write_past();
        release();
    }
}

STEP overrun_local(void) {
    block = __builtin_alloca(10 + sink);
    write_past();
    read_past();
}

STEP exit_at_once(void) { _exit(0); }

STEP leave_folder(void) { sink = chdir("/"); }

STEP show_privilege(void) { printf("privileged %lu\n", getauxval(AT_SECURE)); }

STEP fork_clean_child(void) {
    int status;
    if (fork() == 0) _exit(0);
    wait(&status);
    printf("child %d\n", status);
}

static void on_trap(int signal) { sink = signal; }

STEP handle_traps(void) {
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    signal(SIGTRAP, on_trap);
    sigprocmask(SIG_BLOCK, &trap, NULL);
}

STEP show_traps(void) {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    raise(SIGTRAP);
    int early = sink == SIGTRAP;
    sigprocmask(SIG_UNBLOCK, &mask, NULL);
    printf("traps %s\n", !early && sink == SIGTRAP ? "kept" : "changed");
}

#define GENERAL "rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define EACH(list, size, instruction) \
    ".irp r, " list "\n" instruction "\n.set at, at + " size "\n.endr\n"

// Holds a pattern in every register across a bad store.
#define KEEP_REGISTERS(move, vector, size)                                                     \
    __asm__ volatile(".set at, 0\n" EACH(GENERAL, "8", "mov before + at(%%rip), %%\\r")        \
                     EACH(VECTORS, size, move " before + at(%%rip), %%" vector "\\r")          \
                     "fldpi\nstd\nmovb $1, 10(%%rax)\npushf\npop %%rax\ncld\nfstpl %[pi]\n"    \
                     ".set at, 0\n" EACH(GENERAL, "8", "mov %%\\r, after + at(%%rip)")         \
                     EACH(VECTORS, size, move " %%" vector "\\r, after + at(%%rip)")           \
                     : "+a"(word), [pi] "=m"(pi)                                               \
                     :                                                                         \
                     : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12",     \
                       "r13", "r14", "r15", "memory")

unsigned char before[13 * 8 + 16 * 64], after[sizeof before];

STEP write_past_with_registers(void) {
    enum { TRAP_FLAG = 0x100, DIRECTION_FLAG = 0x400 };
    size_t width = __builtin_cpu_supports("avx512f") ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
    for (size_t i = 0; i < sizeof before; i++) before[i] = (unsigned char)(i % 241 + 1);
    size_t word = (size_t)block;
    static double pi;
    errno = EDOM;
    if (width == 64) KEEP_REGISTERS("vmovups", "zmm", "64");
    if (width == 32) KEEP_REGISTERS("vmovups", "ymm", "32");
    if (width == 16) KEEP_REGISTERS("movups", "xmm", "16");
    int kept = errno == EDOM && memcmp(before, after, 13 * 8 + 16 * width) == 0 && (int)pi == 3 &&
               (word & (TRAP_FLAG | DIRECTION_FLAG)) == DIRECTION_FLAG;
    printf("registers %s\n", kept ? "kept" : "changed");
}

#define NAMED(step) {#step, step}

static const struct {
    const char *name;
    void (*run)(void);
} steps[] = {
    NAMED(read_past),        NAMED(read_past_elsewhere), NAMED(write_past),
    NAMED(fill_past),        NAMED(read_further),        NAMED(release),
    NAMED(write_first),      NAMED(read_first),          NAMED(write_past_many),
    NAMED(exit_at_once),     NAMED(leave_folder),        NAMED(fork_clean_child),
    NAMED(handle_traps),     NAMED(show_traps),          NAMED(write_past_with_registers),
    NAMED(show_privilege),   NAMED(overrun_local),
};

int main(int argc, char **argv) {
    block = calloc(10, 1);
    for (int argument = 1; argument < argc; argument++) {
        size_t step = 0;
        while (strcmp(steps[step].name, argv[argument]) != 0) step++;
        steps[step].run();
    }
    puts("finished");
    return 0;
}
