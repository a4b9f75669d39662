//! Memory, strings and numbers.

pub(super) const WIDE_ITEMS: Len = Items(2, Wide as u8);

guards! {
    copy memcpy: [Reads(1, Size(2)), Writes(0, Size(2)), Apart(MemcpyOverlap, Size(2))];
    copy_fortified __memcpy_chk:
        [ObjectSize(3, Byte), Reads(1, Size(2)), Writes(0, Size(2)), Apart(MemcpyOverlap, Size(2))];
    two_ranges memmove: [Reads(1, Size(2)), Writes(0, Size(2))];
    copy_fortified __memmove_chk: [ObjectSize(3, Byte), Reads(1, Size(2)), Writes(0, Size(2))];
    two_ranges bcopy: [Reads(0, Size(2)), Writes(1, Size(2))];
    fill memset: [Writes(0, Size(2))];
    fill_fortified __memset_chk: [ObjectSize(3, Byte), Writes(0, Size(2))];
    plain bzero, __bzero: [Writes(0, Size(1))];
    two_ranges memcmp, bcmp: [Reads(0, Size(2)), Reads(1, Size(2))];
    find_byte memchr: [FindsInMemory(Byte, Size(2))];
    plain memmem: [Reads(0, Size(1)), Reads(2, Size(3))];
    plain memccpy: [CopiesUntil];
    plain qsort, qsort_r: [Writes(0, Product(1, 2))];

    measure strlen: [Text(0, Byte)];
    measure_up_to strnlen: [TextUpTo(0, Byte, Size(1))];
    one_string strdup, strrchr, basename, dirname: [Text(0, Byte)];
    one_string strndup: [TextUpTo(0, Byte, Size(1))];
    copy_string strcpy: [Copies(StrcpyOverlap, Byte, Unlimited)];
    copy_string_to_end stpcpy: [Copies(StrcpyOverlap, Byte, Unlimited)];
    copy_string_fortified __strcpy_chk: [ObjectSize(2, Byte), Copies(StrcpyOverlap, Byte, Unlimited)];
    plain __stpcpy_chk: [ObjectSize(2, Byte), Copies(StrcpyOverlap, Byte, Unlimited)];
    copy_padded strncpy, stpncpy: [Copies(StrncpyOverlap, Byte, Size(2))];
    copy_padded_fortified __strncpy_chk, __stpncpy_chk: [ObjectSize(3, Byte), Copies(StrncpyOverlap, Byte, Size(2))];
    plain strcat: [Appends(StrcatOverlap, Byte, Unlimited)];
    plain __strcat_chk: [ObjectSize(2, Byte), Appends(StrcatOverlap, Byte, Unlimited)];
    plain strncat: [Appends(StrncatOverlap, Byte, Size(2))];
    plain __strncat_chk: [ObjectSize(3, Byte), Appends(StrncatOverlap, Byte, Size(2))];
    plain strlcpy: [Truncates { appends: false }];
    plain __strlcpy_chk: [ObjectSize(3, Byte), Truncates { appends: false }];
    plain strlcat: [Truncates { appends: true }];
    plain __strlcat_chk: [ObjectSize(3, Byte), Truncates { appends: true }];
    compare strcmp: [Compares(Byte, Exact, Unlimited)];
    compare_limited strncmp: [Compares(Byte, Exact, Size(2))];
    two_strings strcasecmp: [Compares(Byte, Ignored, Unlimited)];
    two_strings strncasecmp: [Compares(Byte, Ignored, Size(2))];
    // These read at least as far as the first difference.
    two_strings strcoll, strcoll_l: [Compares(Byte, Exact, Unlimited)];
    plain strxfrm: [Text(1, Byte), Produces(0, Byte, Size(2))];
    find_character strchr: [FindsInText(Byte, Character)];
    two_strings strpbrk: [Text(1, Byte), FindsInText(Byte, AnyOf)];
    two_strings strstr, strcasestr: [Text(1, Byte), FindsInText(Byte, Substring)];
    two_strings strspn: [Text(1, Byte), Spans(Byte, NoneOf)];
    two_strings strcspn: [Text(1, Byte), Spans(Byte, AnyOf)];
    plain strtok, strtok_r: [TextUpTo(0, Byte, Fixed(1)), Text(1, Byte)];
    plain strsep: [Writes(0, Len::of::<usize>()), Text(1, Byte)];

    plain wmemcpy: [Reads(1, WIDE_ITEMS), Writes(0, WIDE_ITEMS), Apart(WmemcpyOverlap, WIDE_ITEMS)];
    plain wmemmove: [Reads(1, WIDE_ITEMS), Writes(0, WIDE_ITEMS)];
    plain wmemset: [Writes(0, WIDE_ITEMS)];
    plain wmemcmp: [Reads(0, WIDE_ITEMS), Reads(1, WIDE_ITEMS)];
    plain wmemchr: [FindsInMemory(Wide, WIDE_ITEMS)];
    plain wcslen, wcsdup, wcsrchr: [Text(0, Wide)];
    plain wcsnlen: [TextUpTo(0, Wide, Size(1))];
    plain wcscpy, wcpcpy: [Copies(WcscpyOverlap, Wide, Unlimited)];
    plain wcsncpy, wcpncpy: [Copies(WcsncpyOverlap, Wide, Size(2))];
    plain wcscat: [Appends(WcscatOverlap, Wide, Unlimited)];
    plain wcsncat: [Appends(WcsncatOverlap, Wide, Size(2))];
    plain wcscmp, wcscoll: [Compares(Wide, Exact, Unlimited)];
    plain wcsncmp: [Compares(Wide, Exact, Size(2))];
    plain wcscasecmp: [Compares(Wide, Ignored, Unlimited)];
    plain wcsncasecmp: [Compares(Wide, Ignored, Size(2))];
    plain wcschr: [FindsInText(Wide, Character)];
    plain wcspbrk: [Text(1, Wide), FindsInText(Wide, AnyOf)];
    plain wcsstr: [Text(1, Wide), FindsInText(Wide, Substring)];
    plain wcsspn: [Text(1, Wide), Spans(Wide, NoneOf)];
    plain wcscspn: [Text(1, Wide), Spans(Wide, AnyOf)];
    plain mbstowcs: [TextUpTo(1, Byte, Size(2)), Produces(0, Wide, Size(2))];
    plain wcstombs: [TextUpTo(1, Wide, Fixed(1)), Produces(0, Byte, Size(2))];

    plain atoi, atol, atoll: [ParsesDecimal];
    plain atof: [ParsesFloat];
    plain strtol, strtoul, strtoll, strtoull, strtoq, strtouq, strtoimax, strtoumax, strtol_l,
        strtoul_l, strtoll_l, strtoull_l, strtod, strtof, strtold, strtod_l, strtof_l, strtold_l:
        [Parses(Byte)];
    plain wcstol, wcstoul, wcstoll, wcstoull, wcstod, wcstof, wcstold: [Parses(Wide)];
}
