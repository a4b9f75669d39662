#include <dlfcn.h>
#include <stddef.h>

int answer_old(void) { return 1; }
int answer_new(void) { return 2; }
__asm__(".symver answer_old, answer@OLD\n.symver answer_new, answer@@NEW");

int library_table[4] = {1, 2, 3, 4};
__thread int library_counter = 5;

int sum_of_library_data(void) { return library_table[2] + library_counter; }

// This library has no search path: only a program's DT_RPATH, never its DT_RUNPATH, helps it.
int library_finds(const char *name) { return dlopen(name, RTLD_NOW) != NULL; }
