// However the file was laid out, the guarded program sees itself as the native one does.
//@ build: gcc -O2 bfd
//@ build: gcc -O2 bfd no-pie stripped
//@ build: gcc -O2 gold
//@ x86_64 build: gcc -O2 gold no-pie
//@ build: clang -O2 lld
//@ x86_64 build: clang -O2 lld no-pie
//@ x86_64 build: gcc -O2 mold
//@ arm64 build: clang -O2 mold
//@ x86_64 build: gcc -O2 mold no-pie
//@ build: gcc -O2 no-sections
//@ build: clang -O2 lld no-pie no-sections no-unwind
//@ build: gcc -O2 -Wl,-z,noseparate-code,--build-id=none
//@ x86_64 build: gcc -O2 -Wl,-z,pack-relative-relocs stripped
//@ build: clang -O2 lld -Wl,-z,pack-relative-relocs,-z,rodynamic stripped
//@ x86_64 build: gcc -O2 -Wl,-z,max-page-size=65536
//@ build: gcc -O2 -Wl,-z,now,-z,relro -fno-plt
//@ build: gcc -O2 -Wl,-z,norelro,--hash-style=sysv -rdynamic
//@ build: gcc -O2 -Wl,-z,execstack
//@ build: gcc -O2 -Wl,--no-eh-frame-hdr stripped
//@ build: gcc -O2 no-pie -Wl,-Ttext-segment=0x10000
//@ bug relocated_pointers exported_function: heap-buffer-overflow READ
//@ flags: -Wl,--export-dynamic
//@ ok: program_headers large_bss permissions program_break
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "case.h"

// On arm64 that puts the copies beyond the reach of a branch.
static char bss[200 * MIB];
static int planted(void) { return PLANT(); }
static int (*const relocated[])(void) = {getpagesize, planted, planted};

SCENARIO(relocated_pointers) {
    for (size_t i = 0; i < COUNT(relocated); i++) show(relocated[opaque(i)]());
}

int exported(void) { return PLANT() + 1; }

SCENARIO(exported_function) {
    int (*found)(void) = dlsym(RTLD_DEFAULT, "exported");
    Dl_info info;
    CHECK(dladdr(found, &info));
    puts(info.dli_sname);
    show(found());
}

static int copy_first(struct dl_phdr_info *image, size_t size, void *copy) {
    *(struct dl_phdr_info *)copy = *image;
    return size > 0;
}

static int is_loaded(const struct dl_phdr_info *image, const void *address) {
    for (int i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &image->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)address - image->dlpi_addr - header->p_vaddr;
        if (header->p_type == PT_LOAD && offset < header->p_memsz) return 1;
    }
    return 0;
}

SCENARIO(program_headers) {
    struct dl_phdr_info image;
    dl_iterate_phdr(copy_first, &image);
    CHECK(getauxval(AT_PHDR) == (uintptr_t)image.dlpi_phdr);
    CHECK(getauxval(AT_PHNUM) == image.dlpi_phnum);
    CHECK(is_loaded(&image, image.dlpi_phdr));
    CHECK(is_loaded(&image, (void *)planted));
    CHECK(is_loaded(&image, &bss[sizeof bss - 1]));
    CHECK(is_loaded(&image, __builtin_return_address(0)));
}

SCENARIO(large_bss) {
    for (size_t i = 0; i < sizeof bss; i += MIB - 1) CHECK(opaque(&bss[0])[i]++ == 0);
    CHECK(opaque(&bss[0])[sizeof bss - 1]++ == 0);
}

static void show_permissions(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    uintptr_t start, end;
    char permissions[5];
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, permissions) == 3)
        if ((uintptr_t)address - start < end - start) puts(permissions);
    fclose(maps);
}

// The stack is no more executable, and relocated data no more writable, than before.
SCENARIO(permissions) {
    show_permissions(__builtin_frame_address(0));
    show_permissions(relocated);
    show_permissions(bss);
    show_permissions((void *)planted);
    show_permissions(__builtin_return_address(0));
}

SCENARIO(program_break) {
    char *memory = sbrk(16 * MIB);
    CHECK(memory != (void *)-1);
    show(checksum(memset(memory, 1, 16 * MIB), 16 * MIB));
}
