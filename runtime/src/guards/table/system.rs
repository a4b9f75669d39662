//! Descriptors, paths, sockets, time and the environment.

use libc::{c_int, pollfd, rlimit, rusage, time_t, timespec, timeval, tm};

pub(super) const STAT: Len = Len::of::<libc::stat>();
pub(super) const STATFS: Len = Len::of::<libc::statfs>();
pub(super) const STATVFS: Len = Len::of::<libc::statvfs>();
const TIME: Len = Len::of::<time_t>();
const TIMESPEC: Len = Len::of::<timespec>();
const TM: Len = Len::of::<tm>();

guards! {
    parked read, pread: [Receives(1, Size(2))];
    parked write, pwrite, send: [Sends(1, Size(2))];
    parked readv, preadv: [Vectors { store: true }];
    parked writev, pwritev: [Vectors { store: false }];
    parked recv: [ReceivesMessage(1, Size(2), 3)];
    parked recvfrom: [ReceivesMessage(1, Size(2), 3), StoresSized(4, 5)];
    parked sendto: [Sends(1, Size(2)), Sends(4, IntItems(5, 1))];
    parked recvmsg: [Message { store: true }];
    parked sendmsg: [Message { store: false }];
    parked accept: [StoresSized(1, 2)];
    parked connect: [Sends(1, IntItems(2, 1))];
    parked poll: [Writes(0, IntItems(1, size_of::<pollfd>() as u8))];
    parked nanosleep: [Reads(0, TIMESPEC)];
    plain bind: [Sends(1, IntItems(2, 1))];
    plain getsockname, getpeername: [StoresSized(1, 2)];
    plain getsockopt: [StoresSized(3, 4)];
    plain pipe: [Writes(0, Len::of::<[c_int; 2]>())];
    plain socketpair: [Writes(3, Len::of::<[c_int; 2]>())];
    plain getentropy: [Writes(0, Size(1))];

    plain open, creat, access, unlink, remove, mkdir, rmdir, chdir, chroot, chmod, chown, lchown,
        truncate, mkfifo, mknod, utime, utimes, opendir, scandir, pathconf, mkstemp, mkostemp,
        mkstemps, mkdtemp, system, putenv, unsetenv, getpwnam, getgrnam, gethostbyname:
        [Text(0, Byte)];
    one_string getenv: [Text(0, Byte)];
    plain openat, faccessat, unlinkat, mkdirat, fchmodat, fchownat, utimensat, setlocale, inet_pton:
        [Text(1, Byte)];
    plain rename, link, symlink, setenv, getaddrinfo, fnmatch: [Text(0, Byte), Text(1, Byte)];
    plain renameat, linkat: [Text(1, Byte), Text(3, Byte)];
    plain symlinkat: [Text(0, Byte), Text(2, Byte)];
    plain stat, lstat: [Text(0, Byte), Writes(1, STAT)];
    plain fstat: [Writes(1, STAT)];
    plain fstatat: [Text(1, Byte), Writes(2, STAT)];
    plain statfs: [Text(0, Byte), Writes(1, STATFS)];
    plain fstatfs: [Writes(1, STATFS)];
    plain statvfs: [Text(0, Byte), Writes(1, STATVFS)];
    plain fstatvfs: [Writes(1, STATVFS)];
    plain readlink: [Text(0, Byte), Receives(1, Size(2))];
    plain readlinkat: [Text(1, Byte), Receives(2, Size(3))];
    plain realpath: [Text(0, Byte), ReturnsText(1, Byte)];
    plain getcwd: [ReturnsText(0, Byte)];
    plain gethostname, getlogin_r: [StoresText(0, Size(1))];
    plain ttyname_r: [StoresText(1, Size(2))];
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
    plain getrlimit: [Writes(1, Len::of::<rlimit>())];
    plain setrlimit: [Reads(1, Len::of::<rlimit>())];
    plain uname: [Writes(0, Len::of::<libc::utsname>())];
    plain times: [Writes(0, Len::of::<libc::tms>())];
    plain wait: [Writes(0, Len::of::<c_int>())];
    plain waitpid: [Writes(1, Len::of::<c_int>())];
}
