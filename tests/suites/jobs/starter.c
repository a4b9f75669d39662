// `starter HOW TARGET [ARGUMENT]` starts a program or opens a library in one of libc's ways, and
// ignores how that ends. `starter where` prints where it and its library believe that they are.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) !strcmp(argv[1], name)

static void replace(char **argv, char **no_variables) {
    char *program = argv[2], *argument = argv[3];
    if (IS("execve"))
        execve(program, argv + 2, no_variables);
    if (IS("execv"))
        execv(program, argv + 2);
    if (IS("execvp"))
        execvp(program, argv + 2);
    if (IS("execvpe"))
        execvpe(program, argv + 2, no_variables);
    if (IS("execl"))
        execl(program, program, argument, NULL);
    if (IS("execlp"))
        execlp(program, program, argument, NULL);
    if (IS("execle"))
        execle(program, program, argument, "3", "4", "5", "6", "7", "8", "9", NULL, no_variables);
    perror("exec");
    _exit(0);
}

int main(int argc, char **argv) {
    char text[4096] = "", *no_variables[] = {NULL};
    pid_t child;
    if (IS("where")) {
        Dl_info library;
        if (readlink("/proc/self/exe", text, sizeof text) < 0 ||
            !dladdr(dlsym(RTLD_DEFAULT, "parse_name"), &library))
            return 2;
        printf("%s\n%s\n%s\n%s\n", argv[0], text, realpath("/proc/self/exe", NULL),
               realpath(library.dli_fname, NULL));
        return !!strcmp(text, realpath((char *)getauxval(AT_EXECFN), NULL));
    }
    if (argc != 4)
        return 2;
    snprintf(text, sizeof text, "'%s' %s", argv[2], argv[3]);
    if (IS("dlopen")) {
        void *library = dlopen(argv[2], RTLD_NOW);
        if (!library || library != dlopen(argv[2], RTLD_NOW))
            return puts(dlerror()), 2;
        printf("%d\n", ((int (*)(const char *))dlsym(library, "parse_name"))(argv[3]));
    } else if (IS("system")) {
        return system(text) < 0;
    } else if (IS("popen")) {
        pclose(popen(text, "w"));
    } else if (IS("spawn")) {
        posix_spawn(&child, argv[2], NULL, NULL, argv + 2, no_variables);
    } else if (IS("spawnp")) {
        posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, no_variables);
    } else if (!vfork()) {
        replace(argv, no_variables);
    }
    wait(NULL);
}
