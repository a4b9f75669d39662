// New processes, made while other threads allocate and sweep.
//@ build: common
//@ bug fork_while_threads_allocate: heap-use-after-free READ
//@ ok: fork_from_thread fork_handlers_allocate vfork_and_exec spawn_and_shell
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "sweep.h"

// A child's death by a signal becomes the parent's.
static int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status)) raise(WTERMSIG(status));
    return WEXITSTATUS(status);
}

static void *allocate_until_stopped(void *unused) {
    for (size_t i = 0; !is_raised(&sweeper_must_stop); i++) free(opaque(malloc(i * 37 % 3000)));
    return unused;
}

static void *fork_and_sweep(void *unused) {
    unsigned char *block = filled(100);
    pid_t child = fork();
    if (child == 0) {
        if (bug) free(opaque(block));
        for (size_t size = 1; size < 3000; size += 37) free(opaque(malloc(size)));
        await_reuse();
        _exit(block[4]);
    }
    CHECK(status_of(child) == 5);
    return unused;
}

SCENARIO(fork_while_threads_allocate) {
    pthread_t first = start_thread(allocate_until_stopped, NULL), sweeper = start_sweeper();
    for (int i = 0; i < 20; i++) fork_and_sweep(NULL);
    stop_sweeper(sweeper);
    join_thread(first);
}

SCENARIO(fork_from_thread) { join_thread(start_thread(fork_and_sweep, NULL)); }

SCENARIO(fork_handlers_allocate) {
    pthread_atfork(await_reuse, await_reuse, await_reuse);
    fork_and_sweep(NULL);
}

static NOINLINE pid_t vfork_shell(void) {
    pid_t child = vfork();
    if (child == 0) {
        execl("/bin/sh", "sh", "-c", "exit 3", NULL);
        _exit(1);
    }
    return child;
}

SCENARIO(vfork_and_exec) {
    pthread_t sweeper = start_sweeper();
    for (int i = 0; i < 50; i++) CHECK(status_of(vfork_shell()) == 3);
    stop_sweeper(sweeper);
    await_reuse();
}

SCENARIO(spawn_and_shell) {
    pthread_t sweeper = start_sweeper();
    for (int i = 0; i < 10; i++) {
        pid_t child;
        CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
        show(status_of(child));
        show(system("exit 2"));
        FILE *output = popen("echo x", "r");
        show(fgetc(output));
        show(pclose(output));
    }
    stop_sweeper(sweeper);
}
