// `frames ok` is correct. `frames stack` and `frames heap` each read one byte too far.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each gives 1 if two ways to one local agree.
long shares_frame(void);
#ifdef __aarch64__
// As `-Oz` outlines code: the helper names its caller's frame.
__asm__(".text\n.p2align 2\n_shares_frame: .cfi_startproc\n"
        "sub sp, sp, #48\n stp x29, x30, [sp, #32]\n add x29, sp, #32\n"
        ".cfi_def_cfa w29, 16\n .cfi_offset w30, -8\n .cfi_offset w29, -16\n"
        "ldr x2, [sp]\n add x1, sp, #8\n bl _outlined\n cmp x0, x1\n cset w0, eq\n"
        "ldp x29, x30, [sp, #32]\n add sp, sp, #48\n ret\n .cfi_endproc\n"
        "_outlined: .cfi_startproc\n add x0, sp, #8\n ret\n .cfi_endproc\n");
#else
// As Apple's compiler makes a large frame.
__asm__(".text\n_shares_frame: .cfi_startproc\n"
        "push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"
        "mov $8192, %eax\n call _probe\n sub %rax, %rsp\n"
        "lea -8192(%rbp), %rcx\n xor %eax, %eax\n cmp %rcx, %rsp\n sete %al\n"
        "mov %rbp, %rsp\n pop %rbp\n ret\n .cfi_endproc\n"
        "_probe: .cfi_startproc\n ret\n .cfi_endproc\n");
#endif

__attribute__((noinline)) static int at(const char *bytes, int index) {
    return *(const volatile char *)(bytes + index);
}

// The stack protector's value lies right after the array.
static int on_stack(int beyond) {
    char bytes[40];
    snprintf(bytes, sizeof bytes, "%39d", beyond);
    return at(bytes, 39 + beyond) + at(bytes, 0);
}

// These two have equal frames, and so share an unwind entry.
static int first(const volatile char *bytes, int beyond) {
    return puts("first") + (bytes[beyond] != 0) >= 0;
}

static int second(const volatile char *bytes, int beyond) {
    return puts("second") + (bytes[31 + beyond] != 0) >= 0;
}

int (*volatile stack_reader)(int) = on_stack;
int (*volatile heap_readers[])(const volatile char *, int) = {first, second};

int main(int count, char **words) {
    char *block = calloc(32, 1);
    int sum = stack_reader(!strcmp(words[count - 1], "stack"));
    sum += heap_readers[0](block, 0) + heap_readers[1](block, !strcmp(words[count - 1], "heap"));
    printf("%d %ld\n", sum, shares_frame());
    free(block);
}
