#include <link.h>

struct search {
    uintptr_t word;
    size_t found;
};

static int scan(struct dl_phdr_info *image, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    for (const ElfW(Phdr) *it = image->dlpi_phdr; it < image->dlpi_phdr + image->dlpi_phnum; it++) {
        if (it->p_type != PT_LOAD || !(it->p_flags & PF_W)) continue;
        uintptr_t start = image->dlpi_addr + it->p_vaddr, end = start + it->p_memsz;
        for (uintptr_t at = (start + 7) & ~7ul; at + 8 <= end; at += 8)
            search->found += *(uintptr_t *)at == search->word;
    }
    return 0;
}

size_t count_in_segments(uintptr_t word) {
    struct search search = {word, 0};
    dl_iterate_phdr(scan, &search);
    return search.found;
}
