//! The functions that only glibc has.

use libc::{c_int, epoll_event, pollfd, rlimit};

use super::stdio::{POINTER, scans};
use super::strings::WIDE_ITEMS;
use super::system::{STAT, STATFS, STATVFS};

const EVENT: u8 = size_of::<epoll_event>() as u8;

guards! {
    copy mempcpy, __mempcpy: [Reads(1, Size(2)), Writes(0, Size(2)), Apart(MemcpyOverlap, Size(2))];
    copy_fortified __mempcpy_chk:
        [ObjectSize(3, Byte), Reads(1, Size(2)), Writes(0, Size(2)), Apart(MemcpyOverlap, Size(2))];
    plain explicit_bzero: [Writes(0, Size(1))];
    plain __explicit_bzero_chk: [ObjectSize(2, Byte), Writes(0, Size(1))];
    two_ranges __memcmpeq: [Reads(0, Size(2)), Reads(1, Size(2))];
    find_byte memrchr: [FindsFromEnd];
    plain rawmemchr, __rawmemchr: [FindsInMemory(Byte, Unlimited)];
    one_string __strdup, __xpg_basename: [Text(0, Byte)];
    one_string __strndup: [TextUpTo(0, Byte, Size(1))];
    copy_string_to_end __stpcpy: [Copies(StrcpyOverlap, Byte, Unlimited)];
    two_strings strverscmp: [Compares(Byte, Exact, Unlimited)];
    one_string strchrnul: [FindsInText(Byte, Character)];
    plain __strtok_r: [TextUpTo(0, Byte, Fixed(1)), Text(1, Byte)];
    plain wmempcpy:
        [Reads(1, WIDE_ITEMS), Writes(0, WIDE_ITEMS), Apart(WmemcpyOverlap, WIDE_ITEMS)];
    plain __wmemcpy_chk, __wmempcpy_chk:
        [ObjectSize(3, Wide), Reads(1, WIDE_ITEMS), Writes(0, WIDE_ITEMS), Apart(WmemcpyOverlap, WIDE_ITEMS)];
    plain __wmemmove_chk: [ObjectSize(3, Wide), Reads(1, WIDE_ITEMS), Writes(0, WIDE_ITEMS)];
    plain __wmemset_chk: [ObjectSize(3, Wide), Writes(0, WIDE_ITEMS)];
    plain __wcscpy_chk, __wcpcpy_chk: [ObjectSize(2, Wide), Copies(WcscpyOverlap, Wide, Unlimited)];
    plain __wcsncpy_chk, __wcpncpy_chk:
        [ObjectSize(3, Wide), Copies(WcsncpyOverlap, Wide, Size(2))];
    plain __wcscat_chk: [ObjectSize(2, Wide), Appends(WcscatOverlap, Wide, Unlimited)];
    plain __wcsncat_chk: [ObjectSize(3, Wide), Appends(WcsncatOverlap, Wide, Size(2))];
    plain wcschrnul: [FindsInText(Wide, Character)];
    plain __mbstowcs_chk: [TextUpTo(1, Byte, Size(2)), Produces(0, Wide, Size(2))];
    plain __wcstombs_chk: [TextUpTo(1, Wide, Fixed(1)), Produces(0, Byte, Size(2))];
    plain __isoc23_strtol, __isoc23_strtoul, __isoc23_strtoll, __isoc23_strtoull,
        __isoc23_strtoimax, __isoc23_strtoumax: [Parses(Byte)];
    plain __isoc23_wcstol, __isoc23_wcstoul: [Parses(Wide)];

    plain __printf_chk: [Prints(1, Byte, Variadic)];
    plain error, __fprintf_chk, __dprintf_chk, __syslog_chk: [Prints(2, Byte, Variadic)];
    plain __vprintf_chk: [Prints(1, Byte, List)];
    plain __vfprintf_chk, __vdprintf_chk, __vsyslog_chk: [Prints(2, Byte, List)];
    plain __asprintf_chk: [Writes(0, POINTER), Prints(2, Byte, Variadic)];
    plain __vasprintf_chk: [Writes(0, POINTER), Prints(2, Byte, List)];
    plain __wprintf_chk: [Prints(1, Wide, Variadic)];
    plain __fwprintf_chk: [Prints(2, Wide, Variadic)];
    plain __vwprintf_chk: [Prints(1, Wide, List)];
    plain __vfwprintf_chk: [Prints(2, Wide, List)];
    plain __swprintf_chk: [Prints(4, Wide, Variadic), Produces(0, Wide, Size(1))];
    plain __vswprintf_chk: [Prints(4, Wide, List), Produces(0, Wide, Size(1))];
    plain register_printf_specifier, register_printf_function: [RegistersConversion];
    plain register_printf_modifier: [RegistersModifier];
    plain __isoc99_scanf, __isoc23_scanf: [scans(true, 0, Byte, Variadic)];
    plain __isoc99_fscanf, __isoc23_fscanf: [scans(true, 1, Byte, Variadic)];
    plain __isoc99_vscanf, __isoc23_vscanf: [scans(true, 0, Byte, List)];
    plain __isoc99_vfscanf, __isoc23_vfscanf: [scans(true, 1, Byte, List)];
    plain __isoc99_wscanf: [scans(true, 0, Wide, Variadic)];
    plain __isoc99_fwscanf: [scans(true, 1, Wide, Variadic)];
    plain __isoc99_sscanf, __isoc23_sscanf: [Text(0, Byte), scans(true, 1, Byte, Variadic)];
    plain __isoc99_vsscanf, __isoc23_vsscanf: [Text(0, Byte), scans(true, 1, Byte, List)];
    plain __isoc99_swscanf, __isoc23_swscanf: [Text(0, Wide), scans(true, 1, Wide, Variadic)];
    plain __isoc99_vswscanf: [Text(0, Wide), scans(true, 1, Wide, List)];
    one_string fputs_unlocked: [Text(0, Byte)];
    plain fputws_unlocked: [Text(0, Wide)];
    records fwrite_unlocked: [Reads(0, Product(1, 2))];
    records fread_unlocked: [ReceivesRecords(1)];
    plain __fread_chk, __fread_unlocked_chk: [ReceivesRecords(2)];
    read_line fgets_unlocked: [ReturnsText(0, Byte)];
    plain __gets_chk, __fgets_chk, __fgets_unlocked_chk: [ReturnsText(0, Byte)];
    plain fgetws_unlocked, __fgetws_chk, __fgetws_unlocked_chk: [ReturnsText(0, Wide)];
    plain __getdelim: [ReceivesLine];
    plain fopen64, freopen64: [Text(0, Byte), Text(1, Byte)];

    parked __read_chk, pread64, __pread_chk, __pread64_chk: [Receives(1, Size(2))];
    parked pwrite64: [Sends(1, Size(2))];
    parked preadv64, preadv2, preadv64v2: [Vectors { store: true }];
    parked pwritev64, pwritev2, pwritev64v2: [Vectors { store: false }];
    parked __recv_chk, __recvfrom_chk: [ReceivesMessage(1, Size(2), 4)];
    parked accept4: [StoresSized(1, 2)];
    parked getrandom: [Receives(0, Size(1))];
    parked __poll_chk, ppoll, __ppoll_chk: [Writes(0, IntItems(1, size_of::<pollfd>() as u8))];
    parked epoll_wait, epoll_pwait, epoll_pwait2: [ReceivesItems(1, EVENT, IntItems(2, EVENT))];
    plain pipe2: [Writes(0, Len::of::<[c_int; 2]>())];
    plain open64, __open_2, __open64_2, creat64, eaccess, euidaccess, truncate64, scandir64,
        mkstemp64, mkostemp64, canonicalize_file_name: [Text(0, Byte)];
    one_string secure_getenv: [Text(0, Byte)];
    plain openat64, __openat_2, __openat64_2, inotify_add_watch: [Text(1, Byte)];
    plain renameat2: [Text(1, Byte), Text(3, Byte)];
    plain stat64, lstat64: [Text(0, Byte), Writes(1, STAT)];
    plain fstat64: [Writes(1, STAT)];
    plain fstatat64, __xstat, __xstat64, __lxstat, __lxstat64: [Text(1, Byte), Writes(2, STAT)];
    plain __fxstat, __fxstat64: [Writes(2, STAT)];
    plain statx: [Text(1, Byte), Writes(4, Len::of::<libc::statx>())];
    plain statfs64: [Text(0, Byte), Writes(1, STATFS)];
    plain fstatfs64: [Writes(1, STATFS)];
    plain statvfs64: [Text(0, Byte), Writes(1, STATVFS)];
    plain fstatvfs64: [Writes(1, STATVFS)];
    plain __readlink_chk: [Text(0, Byte), Receives(1, Size(2))];
    plain __readlinkat_chk: [Text(1, Byte), Receives(2, Size(3))];
    plain __realpath_chk: [Text(0, Byte), ReturnsText(1, Byte)];
    plain __getcwd_chk: [ReturnsText(0, Byte)];
    plain __gethostname_chk: [StoresText(0, Size(1))];
    plain __xpg_strerror_r: [StoresText(1, Size(2))];
    plain strerror_r: [ReturnsText(1, Byte)];
    plain getrlimit64: [Writes(1, Len::of::<rlimit>())];
    plain setrlimit64: [Reads(1, Len::of::<rlimit>())];
    plain sysinfo: [Writes(0, Len::of::<libc::sysinfo>())];
}

/// Where `wanted` is in a string, or else where that ends.
///
/// # Safety
/// As for `strchr`.
#[inline(always)]
pub unsafe fn find_or_end(string: usize, wanted: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { strchrnul.call([string, wanted, 0, 0]) }
}
