// Runs the faulty function that its argument names.
#include <cstdlib>
#include <cstring>
#include <sys/syscall.h>
#include <unistd.h>

#define FAULTY __attribute__((noipa)) int

namespace library {
FAULTY reads(volatile char *block) { return block[4]; }
} // namespace library

extern "C" {
FAULTY writes(volatile char *block) { return block[4] = 1; }

// No check sees the kernel's write.
FAULTY has_kernel_write(char *block) { return syscall(SYS_getrandom, block, 12, 0) + 1; }

FAULTY frees_twice() {
    void *volatile block = malloc(4);
    free(block);
    free(block);
    return 0;
}
}

int main(int, char **argv) {
    char *block = static_cast<char *>(calloc(4, 1));
    if (!strcmp(argv[1], "reads"))
        library::reads(block);
    else if (!strcmp(argv[1], "writes"))
        writes(block);
    else if (!strcmp(argv[1], "has_kernel_write"))
        has_kernel_write(block);
    else
        frees_twice();
    free(block);
}
