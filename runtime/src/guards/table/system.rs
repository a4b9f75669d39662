//! Descriptors, paths, sockets, time and the environment.

use libc::{c_int, epoll_event, pollfd, rlimit, rusage, time_t, timespec, timeval, tm};

const STAT: Len = Len::of::<libc::stat>();
const STATFS: Len = Len::of::<libc::statfs>();
const STATVFS: Len = Len::of::<libc::statvfs>();
const TIME: Len = Len::of::<time_t>();
const TIMESPEC: Len = Len::of::<timespec>();
const TM: Len = Len::of::<tm>();
const EVENT: u8 = size_of::<epoll_event>() as u8;

guards! {
    parked read, __read_chk, pread, pread64, __pread_chk, __pread64_chk: [Receives(1, Size(2))];
    parked write, pwrite, pwrite64, send: [Sends(1, Size(2))];
    parked readv, preadv, preadv64, preadv2, preadv64v2: [Vectors { store: true }];
    parked writev, pwritev, pwritev64, pwritev2, pwritev64v2: [Vectors { store: false }];
    parked recv: [ReceivesMessage(1, Size(2), 3)];
    parked __recv_chk, __recvfrom_chk: [ReceivesMessage(1, Size(2), 4)];
    parked recvfrom: [ReceivesMessage(1, Size(2), 3), StoresSized(4, 5)];
    parked sendto: [Sends(1, Size(2)), Sends(4, IntItems(5, 1))];
    parked recvmsg: [Message { store: true }];
    parked sendmsg: [Message { store: false }];
    parked accept, accept4: [StoresSized(1, 2)];
    parked connect: [Sends(1, IntItems(2, 1))];
    parked getrandom: [Receives(0, Size(1))];
    parked poll, __poll_chk, ppoll, __ppoll_chk: [Writes(0, IntItems(1, size_of::<pollfd>() as u8))];
    parked epoll_wait, epoll_pwait, epoll_pwait2: [ReceivesItems(1, EVENT, IntItems(2, EVENT))];
    parked nanosleep: [Reads(0, TIMESPEC)];
    plain bind: [Sends(1, IntItems(2, 1))];
    plain getsockname, getpeername: [StoresSized(1, 2)];
    plain getsockopt: [StoresSized(3, 4)];
    plain pipe, pipe2: [Writes(0, Len::of::<[c_int; 2]>())];
    plain socketpair: [Writes(3, Len::of::<[c_int; 2]>())];
    plain getentropy: [Writes(0, Size(1))];

    plain open, open64, __open_2, __open64_2, creat, creat64, access, eaccess, euidaccess,
        unlink, remove, mkdir, rmdir, chdir, chroot, chmod, chown, lchown, truncate, truncate64,
        mkfifo, mknod, utime, utimes, opendir, scandir, scandir64, pathconf,
        mkstemp, mkstemp64, mkostemp, mkostemp64, mkstemps, mkdtemp, canonicalize_file_name,
        system, putenv, unsetenv, getpwnam, getgrnam, gethostbyname: [Text(0, Byte)];
    one_string getenv, secure_getenv: [Text(0, Byte)];
    plain openat, openat64, __openat_2, __openat64_2, faccessat, unlinkat, mkdirat, fchmodat,
        fchownat, utimensat, inotify_add_watch, setlocale, inet_pton: [Text(1, Byte)];
    plain rename, link, symlink, setenv, getaddrinfo, fnmatch: [Text(0, Byte), Text(1, Byte)];
    plain renameat, renameat2, linkat: [Text(1, Byte), Text(3, Byte)];
    plain symlinkat: [Text(0, Byte), Text(2, Byte)];
    plain stat, stat64, lstat, lstat64: [Text(0, Byte), Writes(1, STAT)];
    plain fstat, fstat64: [Writes(1, STAT)];
    plain fstatat, fstatat64, __xstat, __xstat64, __lxstat, __lxstat64: [Text(1, Byte), Writes(2, STAT)];
    plain __fxstat, __fxstat64: [Writes(2, STAT)];
    plain statx: [Text(1, Byte), Writes(4, Len::of::<libc::statx>())];
    plain statfs, statfs64: [Text(0, Byte), Writes(1, STATFS)];
    plain fstatfs, fstatfs64: [Writes(1, STATFS)];
    plain statvfs, statvfs64: [Text(0, Byte), Writes(1, STATVFS)];
    plain fstatvfs, fstatvfs64: [Writes(1, STATVFS)];
    plain readlink, __readlink_chk: [Text(0, Byte), Receives(1, Size(2))];
    plain readlinkat, __readlinkat_chk: [Text(1, Byte), Receives(2, Size(3))];
    plain realpath, __realpath_chk: [Text(0, Byte), ReturnsText(1, Byte)];
    plain getcwd, __getcwd_chk: [ReturnsText(0, Byte)];
    plain gethostname, __gethostname_chk, getlogin_r: [StoresText(0, Size(1))];
    plain ttyname_r, __xpg_strerror_r: [StoresText(1, Size(2))];
    plain strerror_r: [ReturnsText(1, Byte)];
    plain inet_ntop: [ReturnsText(2, Byte)];
    plain getgroups: [ReceivesItems(1, 4, IntItems(0, 4))];

    plain time: [Writes(0, TIME)];
    plain gettimeofday: [Writes(0, Len::of::<timeval>())];
    plain clock_gettime, clock_getres: [Writes(1, TIMESPEC)];
    plain localtime, gmtime, ctime: [Reads(0, TIME)];
    plain localtime_r, gmtime_r: [Reads(0, TIME), Writes(1, TM)];
    plain ctime_r, asctime_r: [ReturnsText(1, Byte)];
    plain mktime, timegm: [Writes(0, TM)];
    plain strftime: [Text(2, Byte), Produces(0, Byte, Size(1))];
    plain wcsftime: [Text(2, Wide), Produces(0, Wide, Size(1))];
    plain getrusage: [Writes(1, Len::of::<rusage>())];
    plain getrlimit, getrlimit64: [Writes(1, Len::of::<rlimit>())];
    plain setrlimit, setrlimit64: [Reads(1, Len::of::<rlimit>())];
    plain uname: [Writes(0, Len::of::<libc::utsname>())];
    plain sysinfo: [Writes(0, Len::of::<libc::sysinfo>())];
    plain times: [Writes(0, Len::of::<libc::tms>())];
    plain wait: [Writes(0, Len::of::<c_int>())];
    plain waitpid: [Writes(1, Len::of::<c_int>())];
}
