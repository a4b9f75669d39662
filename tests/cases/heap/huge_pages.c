// Mappings of hugetlbfs are roots, and a sweep survives one that has no pages behind it.
//@ build: gcc -O2 stripped
//@ bug use_private use_shared use_file use_read_only: heap-use-after-free READ
//@   needs: hugepages
//@ bug free_private free_shared free_file free_read_only: double-free
//@   needs: hugepages
//@ bug unbacked: heap-buffer-overflow READ
//@   needs: hugetlbfs
//@   not-emulated: the emulator refuses to map huge pages
#include "roots.h"

#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

static char *volatile *page;
static char *fetch(void) { return page[1000]; }

static void map(int flags, int file) {
    page = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(page != MAP_FAILED);
}

static void keep(int flags, int file) {
    map(flags, file);
    page[1000] = victim();
}

static void keep_private(void) { keep(MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1); }
static void keep_shared(void) { keep(MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, -1); }
static void keep_in_file(void) { keep(MAP_SHARED, memfd_create("root", MFD_HUGETLB)); }

static void keep_read_only(void) {
    keep_shared();
    CHECK(mprotect((void *)page, HUGE_PAGE, PROT_READ) == 0);
}

ROOT(private, keep_private, fetch)
ROOT(shared, keep_shared, fetch)
ROOT(file, keep_in_file, fetch)
ROOT(read_only, keep_read_only, fetch)

// Touching either would raise SIGBUS on a machine with no huge page to spare.
SCENARIO(unbacked) {
    map(MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE, -1);
    map(MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE, -1);
    await_sweeps(2);
    show(PLANT());
}
