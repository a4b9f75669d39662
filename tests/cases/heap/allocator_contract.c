// What the C library promises of malloc and its kin.
//@ build: common
//@ ok: impossible_sizes bad_alignments null_and_zero calloc_is_zero realloc_keeps_contents
//@ ok: errno_survives blocks_from_libc live_blocks_survive_sweeps tuning_calls
//@ bug usable_size: heap-buffer-overflow WRITE "21-byte region"
#include <dirent.h>
#include <malloc.h>

#include "sweep.h"

#define FAILS_WITH(code, call) CHECK((errno = 0, opaque(call) == NULL && errno == (code)))

SCENARIO(impossible_sizes) {
    size_t most = opaque(SIZE_MAX);
    unsigned char *block = filled(10);
    FAILS_WITH(ENOMEM, malloc(most));
    FAILS_WITH(ENOMEM, malloc(most - 20));
    FAILS_WITH(ENOMEM, malloc(most / 4));
    FAILS_WITH(ENOMEM, calloc(most / 2 + 2, 2));
    FAILS_WITH(ENOMEM, memalign(4096, most - 100));
    FAILS_WITH(ENOMEM, pvalloc(most - 100));
    FAILS_WITH(ENOMEM, realloc(opaque(block), most));
    FAILS_WITH(ENOMEM, reallocarray(opaque(block), most / 2 + 2, 2));
    show(checksum(block, 10));
}

SCENARIO(bad_alignments) {
    void *block = NULL;
    CHECK(posix_memalign(&block, opaque(24), 8) == EINVAL);
    CHECK(posix_memalign(&block, opaque(2), 8) == EINVAL);
    CHECK(block == NULL);
    for (size_t alignment = 8; alignment <= 16 * MIB; alignment *= 2) {
        CHECK(posix_memalign(&block, alignment, 10) == 0);
        CHECK((uintptr_t)opaque(block) % alignment == 0);
        free(block);
    }
}

SCENARIO(null_and_zero) {
    void *first = opaque(malloc(0)), *second = opaque(realloc(opaque(NULL), 0));
    CHECK(first && second && first != second);
    CHECK(malloc_usable_size(NULL) == 0);
    free(first);
    free(second);
    free(opaque(NULL));
}

SCENARIO(calloc_is_zero) {
    for (int round = 0; round < 3; round++) {
        for (size_t size = 1; size < 4 * MIB; size += 1 + size / 4) {
            unsigned char *block = opaque(calloc(size, 1));
            for (size_t i = 0; i < size; i++) CHECK(block[i] == 0);
            free(opaque(memset(block, 0xAB, size)));
        }
        await_reuse();
    }
}

SCENARIO(realloc_keeps_contents) {
    const size_t sizes[] = {100, 101, 5000, 70, 300000, 9 * MIB, 9 * MIB + 1, 2 * MIB, 64};
    unsigned char *block = filled(64);
    size_t size = 64;
    for (size_t i = 0; i < COUNT(sizes); size = sizes[i++]) {
        block = realloc(block, sizes[i]);
        if (sizes[i] > size) memset(block + size, i, sizes[i] - size);
        show(checksum(block, sizes[i]));
    }
}

SCENARIO(errno_survives) {
    for (int i = 0; i < 20000; i++) {
        void *block = opaque(malloc(i % 100 ? 10000 : 2 * MIB));
        errno = EDOM;
        opaque (&free)(block);
        CHECK(errno == EDOM);
    }
}

SCENARIO(blocks_from_libc) {
    char *line = malloc(1), *text;
    size_t capacity = 1, length;
    FILE *out = open_memstream(&text, &length);
    for (int i = 0; i < 5000; i++) fprintf(out, "%d ", i);
    fclose(out);
    FILE *in = fmemopen(text, length, "r");
    show(getline(&line, &capacity, in));
    show(checksum(line, length));
    fclose(in);
    free(line);
    free(text);
    free(realpath(".", NULL));
    DIR *dir = opendir(".");
    for (struct dirent *entry; (entry = readdir(dir));) CHECK(entry->d_name[0] == '.');
    closedir(dir);
}

// Sweeps free nothing: a block that only a disguised pointer names is still the program's.
SCENARIO(live_blocks_survive_sweeps) {
    uintptr_t keys[100];
    for (size_t i = 0; i < COUNT(keys); i++) keys[i] = disguise(filled(16000));
    await_sweeps(3);
    for (size_t i = 0; i < COUNT(keys); i++) show(checksum((void *)~opaque(keys[i]), 16000));
}

SCENARIO(tuning_calls) {
    unsigned char *block = filled(100);
    show(mallopt(M_MMAP_THRESHOLD, 4096));
    malloc_trim(0);
    (void)mallinfo2();
    show(checksum(block, 100));
}

SCENARIO(usable_size) {
    volatile unsigned char *block = filled(21);
    size_t usable = malloc_usable_size((void *)block);
    CHECK(usable >= 21);
    for (size_t i = 0; i < usable + bug; i++) block[i] = 1;
    free((void *)block);
}
