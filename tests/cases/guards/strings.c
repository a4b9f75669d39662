//@ build: common
//@ macos x86_64 build: common
//@ macos arm64 build: clang -O2 classic
//@ flags: -D_GNU_SOURCE -fno-builtin -U_FORTIFY_SOURCE
//@ macos flags: -D_FORTIFY_SOURCE=0
//@ bug memcpy_to: heap-buffer-overflow "WRITE of size 13" "#0" "in memcpy" "0 bytes after 12-byte region"
//@   symbols: "in memcpy" "in scenario_memcpy_to"
//@ bug memmove_to memset_to mempcpy_to bcopy_to wipe by_pointer: heap-buffer-overflow "WRITE of size 13"
//@ bug memcpy_from memcmp_second memchr_absent memrchr_end memccpy_from: heap-buffer-overflow "READ of size"
//@ bug long_fill: heap-buffer-overflow "WRITE of size 1048577"
//@ bug before_start: heap-buffer-overflow "1 bytes before"
//@ bug stale stale_large: heap-use-after-free "READ of size" "in strlen"
//@ bug strcpy_to stpcpy_to strncpy_pads: heap-buffer-overflow "WRITE of size 6"
//@ bug strcat_to strncat_to wcscpy_to wcscat_to wmemset_to: heap-buffer-overflow "WRITE of size"
//@ bug length strnlen_from strcpy_from duplicate compare compare_caseless: heap-buffer-overflow "READ of size 6"
//@ bug find find_text span integer parse parse_float wide_length wide_compare: heap-buffer-overflow "READ of size"
//@ bug memcpy_overlap: memcpy-param-overlap "memory ranges" "overlap"
//@ bug strcpy_overlap: strcpy-param-overlap
//@ bug strncat_overlap: strncat-param-overlap
//@ bug next_field fortified_fill: intra-object-overflow "8-byte object"
//@ ok: unread_bytes empty_ranges same_results
//@ macos not-applicable mempcpy_to wipe memrchr_end: they call what only glibc has
#include <strings.h>

#include "guards.h"

char *__strcpy_chk(char *, const char *, size_t);
void *__memset_chk(void *, int, size_t, size_t);

SCENARIO(memcpy_to) { show(checksum(memcpy(tight(13), filled(13), 13), 13)); }
SCENARIO(memmove_to) { memmove(tight(13), filled(13), 13); }
SCENARIO(memset_to) { memset(tight(13), 1, 13); }
#ifdef __linux__
SCENARIO(mempcpy_to) { mempcpy(tight(13), filled(13), 13); }
#endif
SCENARIO(bcopy_to) { bcopy(filled(13), tight(13), 13); }
#ifdef __linux__
SCENARIO(wipe) { explicit_bzero(tight(13), 13); }
#endif
SCENARIO(by_pointer) { opaque(&memset)(tight(13), 1, 13); }
SCENARIO(memcpy_from) { memcpy(filled(13), tight(13), 13); }
SCENARIO(memcmp_second) { show(memcmp(filled(13), tight(13), 13)); }
SCENARIO(memchr_absent) { show(memchr(tight(13), 'x', 13) != NULL); }
#ifdef __linux__
SCENARIO(memrchr_end) { show(memrchr(tight(13), 1, 13) != NULL); }
#endif
SCENARIO(memccpy_from) { memccpy(filled(99), TEXT("hello"), 0, 99); }
SCENARIO(long_fill) { memset(tight(MIB + 1), 1, MIB + 1); }
SCENARIO(before_start) { memset(filled(8) - bug, 0, 4); }

static void measure_released(size_t size) {
    char *text = strcpy((char *)filled(size), "text");
    if (bug) free(opaque(text));
    show(strlen(text));
}
SCENARIO(stale) { measure_released(8); }
SCENARIO(stale_large) { measure_released(4 * MIB); }

SCENARIO(strcpy_to) { puts(strcpy(tight(6), HIDE("hello"))); }
SCENARIO(stpcpy_to) { puts(stpcpy(tight(6), HIDE("hello")) - 2); }
SCENARIO(strncpy_pads) { puts(strncpy(tight(6), HIDE("hi"), 6)); }
SCENARIO(strcat_to) { puts(strcat(strcpy(tight(6), "he"), HIDE("llo"))); }
SCENARIO(strncat_to) { puts(strncat(strcpy(tight(6), "he"), HIDE("llo there"), 3)); }
SCENARIO(wcscpy_to) { wcscpy((wchar_t *)tight(12), L"ab"); }
SCENARIO(wcscat_to) { wcscat(wcscpy((wchar_t *)tight(12), L"a"), L"b"); }
SCENARIO(wmemset_to) { wmemset((wchar_t *)tight(12), L'a', 3); }

SCENARIO(length) { show(strlen(TEXT("hello"))); }
SCENARIO(strnlen_from) { show(strnlen(TEXT("hello"), 99)); }
SCENARIO(strcpy_from) { puts(strcpy((char *)filled(99), TEXT("hello"))); }
SCENARIO(duplicate) { puts(strdup(TEXT("hello"))); }
SCENARIO(compare) { show(strcmp(TEXT("hello"), HIDE("hello"))); }
SCENARIO(compare_caseless) { show(strcasecmp(HIDE("HELLO"), TEXT("hello"))); }
SCENARIO(find) { show(strchr(TEXT("hello"), 'x') != NULL); }
SCENARIO(find_text) { show(strstr(TEXT("hello"), HIDE("xyz")) != NULL); }
SCENARIO(span) { show(strspn(TEXT("hello"), HIDE("ehlo"))); }
SCENARIO(integer) { show(opaque(&atoi)(TEXT(" -12"))); }
SCENARIO(parse) { show(strtol(TEXT("123"), NULL, 10)); }
SCENARIO(parse_float) { show(opaque(&atof)(TEXT("1.5")) * 2); }
SCENARIO(wide_length) { show(wcslen(WIDE(L"hello"))); }
SCENARIO(wide_compare) { show(wcscmp(WIDE(L"hello"), L"hello")); }

SCENARIO(memcpy_overlap) {
    unsigned char *block = filled(32);
    memcpy(opaque(block), block, 32);
    memmove(block + 1, block, 16);
    memcpy(block + 16 - bug, block, 16);
}
SCENARIO(strcpy_overlap) {
    char *block = strcpy((char *)filled(32), "hello");
    puts(strcpy(block + 6 - bug, block));
}
SCENARIO(strncat_overlap) {
    char *block = strcpy((char *)filled(32), "hello");
    puts(strncat(opaque(block), block + 2, 3 + bug));
}
SCENARIO(next_field) { puts(__strcpy_chk((char *)filled(32), HIDE("12345678") + 1 - bug, SIZE(8))); }
SCENARIO(fortified_fill) { __memset_chk(filled(32), 0, 8 + bug, SIZE(8)); }

SCENARIO(unread_bytes) {
    char *text = BARE("12 ab"), *end;
    CHECK(memchr(text, 'b', SIZE(99)) == text + 4);
#ifdef __linux__
    CHECK(rawmemchr(text, 'b') == text + 4);
#endif
    CHECK(strchr(text, 'b') == text + 4 && strpbrk(text, "b") == text + 4);
    CHECK(strstr(text, "ab") == text + 3 && strcspn(text, "b") == 4);
    CHECK(strncmp(text, "12 ab!", 5) == 0 && strcmp(text, "12 ac") < 0);
    CHECK(strncasecmp(text, "12 AB!", 5) == 0 && strnlen(text, 5) == 5);
    CHECK(strtol(text, &end, 10) == 12 && end == text + 2 && opaque(&atoi)(text) == 12);
    CHECK(strtod(text, NULL) == 12 && strtold(text, &end) == 12 && strtof(text, &end) == 12);
    puts(strndup(text, 5));
    puts(strncpy(calloc(6, 1), text, 5));
}
SCENARIO(empty_ranges) {
    char *null = opaque((char *)NULL), *end = (char *)filled(8) + 8;
    memcpy(null, opaque(null), SIZE(0));
    memset(end, 0, SIZE(0));
    CHECK(!memcmp(end, null, SIZE(0)) && !strncmp(end, "a", SIZE(0)) && !strnlen(end, SIZE(0)));
}
// The shortcuts that call another function in place of the program's.
SCENARIO(same_results) {
    char *a = (char *)filled(9000), *b = (char *)filled(9000);
    for (size_t end = 0; end < 9000; end += 499) {
        char kept = a[end];
        a[end] = 0;
        printf("%d %d ", strcmp(a, b) < 0, strncmp(b, a, SIZE(99999)) > 0);
        printf("%ld %d ", strchr(a, 0) - a, strchr(a, 50) == a + 49);
        printf("%ld %d\n", stpcpy(b, a) - b, strcmp(a, b));
        a[end] = b[end] = kept;
    }
}
