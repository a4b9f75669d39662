// Globals with padding on both sides, in whichever order the compiler puts them.
#include <string.h>

#define PADDED __attribute__((aligned(64), used))
PADDED int first[1] = {1}, exported[5] = {1, 2, 3, 4, 5}, last[1] = {1};
PADDED static volatile char before[1], hidden[13], after[1];

static int is_started;
__attribute__((constructor)) static void start(void) { is_started = exported[0]; }

int read_exported(int index) { return exported[index] + is_started; }
void write_hidden(int index) { hidden[index] = 1; }
void fill_exported(size_t size) { memset(exported, 0, size); }
