//@ build: common
//@ macos x86_64 build: common
//@ macos arm64 build: clang -O1 chained stripped
//@ flags: -D_GNU_SOURCE -fno-builtin -U_FORTIFY_SOURCE -Wno-format-security
//@ bug string format after_floats positional precision wide listed: heap-buffer-overflow "READ of size"
//@ bug wide_format: heap-buffer-overflow "READ of size"
//@ bug stored_count: heap-buffer-overflow "WRITE of size 2"
//@ bug print_into print_limited: heap-buffer-overflow "WRITE of size 10"
//@ bug scan_word scan_set scan_late scan_number scan_positional: heap-buffer-overflow "WRITE of size"
//@ ok: unread unusual registered unconverted
//@ macos not-applicable scan_set unusual registered: they use extensions of glibc
//@ arm64 not-in-loader after_floats positional: long double differs from that of glibc
#ifdef __linux__
#include <printf.h>
#endif
#include <stdarg.h>

#include "guards.h"

SCENARIO(string) { printf(HIDE("%d %s\n"), 1, TEXT("hello")); }
SCENARIO(format) { printf(TEXT("%d\n"), 1); }
SCENARIO(after_floats) {
    printf(HIDE("%g %Lg %d %d %d %d %d %d %g %g %g %g %g %g %g %g %Lg %*s\n"), 1., 2.L, 3, 4, 5, 6,
           7, 8, 9., 1., 2., 3., 4., 5., 6., 7., 8.L, 9, TEXT("hello"));
}
SCENARIO(positional) { printf(HIDE("%4$s %1$Lg %3$*2$d\n"), 1.L, 2, 3, TEXT("hello")); }
SCENARIO(precision) { printf(HIDE("%.*s\n"), 5, BARE("hello")); }
SCENARIO(wide) { printf(HIDE("%ls\n"), WIDE(L"hello")); }
SCENARIO(wide_format) { show(swprintf((wchar_t *)filled(80), 20, L"%d %s", 1, TEXT("hello"))); }
SCENARIO(stored_count) { printf(HIDE("abc%hn\n"), tight(2)); }

static void print_list(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stdout, format, values);
    va_end(values);
}
SCENARIO(listed) { print_list("%g %s\n", 1.5, TEXT("hello")); }

SCENARIO(print_into) { show(sprintf(tight(10), HIDE("%d-%s"), 123, "hello")); }
SCENARIO(print_limited) { show(snprintf(tight(10), SIZE(99), HIDE("%d-%s"), 123, "hello")); }

SCENARIO(scan_word) { show(sscanf("1 hello", HIDE("%*d %s"), tight(6))); }
#ifdef __linux__
SCENARIO(scan_set) { show(sscanf("]%a b", HIDE("%[]%a]%ms"), tight(4), filled(8))); }
#endif
SCENARIO(scan_late) {
    int n[7];
    show(sscanf("1 2 3 4 5 6 % hello", HIDE("%d%d%d%d%d%d%n %% %s"), n, n + 1, n + 2, n + 3, n + 4,
                n + 5, n + 6, tight(6)));
    show(checksum(n, sizeof n));
}
SCENARIO(scan_number) { show(sscanf("1.5", HIDE("%lf"), tight(8))); }
SCENARIO(scan_positional) { show(sscanf("1 2", HIDE("%2$hhd %1$ld"), tight(8), filled(1))); }

SCENARIO(unread) {
    printf(HIDE("%.3s %.0s %p %s\n"), BARE("abc"), filled(1) + 1, NULL, NULL);
    show(snprintf(NULL, 0, HIDE("%d"), 123));
    show(snprintf(tight(3), 3, HIDE("%s"), "truncated"));
}
#ifdef __linux__
SCENARIO(unusual) {
    char *line = (char *)filled(40);
    errno = ENOENT;
    sprintf(line, HIDE("%m %.1f%%"), 1.5);
    CHECK(errno == ENOENT);
    printf(HIDE("%s %y %hhd %zu %c %#x\n"), line, 1, (size_t)2, 'c', 4);
}

static int calls;
static int print_custom(FILE *out, const struct printf_info *info, const void *const *values) {
    (void)info, (void)values;
    return fprintf(out, "<%d>", ++calls);
}
static int describe_custom(const struct printf_info *info, size_t count, int *types, int *sizes) {
    (void)info, (void)sizes;
    if (count) types[0] = PA_POINTER;
    return 1;
}
SCENARIO(registered) {
    char *line = (char *)filled(16);
    register_printf_specifier('S', print_custom, describe_custom);
    sprintf(line, HIDE("%S %s"), filled(1), "text");
    puts(line);
}
#endif
SCENARIO(unconverted) {
    show(sscanf("1 x", HIDE("%d %d %s"), filled(4), filled(1), filled(1)));
    show(sscanf("hello", HIDE("%2c%2s"), filled(2), filled(3)));
}
