//! The kernel's view of the process's threads.

use core::ffi::{CStr, c_int};

use super::file::{File, parse_number};
use crate::os::signal::Mask;

/// What a thread that has not answered a signal is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has ended, or it is a worker of the kernel's with no registers of the program's.
    Absent,
    Running {
        blocked: Mask,
    },
    /// It has not run for as long as `switches` stays the same.
    Asleep {
        blocked: Mask,
        switches: usize,
        interruptible: bool,
    },
    Unknown,
}

/// Visits every thread's id. `None` if `/proc` cannot tell.
pub fn for_each(buffer: &mut [u8], mut visit: impl FnMut(u32)) -> Option<()> {
    // A `/proc` of another namespace gives ids that mean nothing here.
    open_task_file(super::tid(), "stat")?;
    File::open(c"/proc/self/task")?.for_each_name(buffer, |name| {
        if let Some(tid) = parse_number(name, 10) {
            visit(tid as u32);
        }
    })
}

/// If every other thread is asleep on a lock, a condition or the like: a number that changes when
/// any of them runs.
pub fn others_waiting_on_futexes() -> Option<usize> {
    let switches_so_far = |tid| {
        let mut buffer = [0; 1024];
        let switches = match status(tid, &mut buffer) {
            Status::Absent => return Some(0),
            Status::Asleep { switches, .. } => switches,
            Status::Running { .. } | Status::Unknown => return None,
        };
        let len = open_task_file(tid, "syscall")?.read_at(0, &mut buffer)?;
        let number = parse_number(buffer[..len].split(|&byte| byte == b' ').next()?, 10)?;
        (number == libc::SYS_futex as usize).then_some(switches + tid as usize)
    };
    let (me, mut total) = (super::tid(), Some(0));
    for_each(&mut [0; 1024], |tid| {
        if tid != me {
            total = total.and_then(|total| Some(total + switches_so_far(tid)?));
        }
    })?;
    total
}

pub fn exists(tid: u32) -> bool {
    // SAFETY: signal 0 is not delivered.
    unsafe { sys!(SYS_tgkill, super::pid(), tid, 0) != Err(libc::ESRCH) }
}

/// Sends a signal that carries `value`. `false` if the thread has ended.
pub fn send(tid: u32, signal: c_int, value: usize) -> bool {
    #[repr(C)]
    struct Queued {
        signal: c_int,
        errno: c_int,
        code: c_int,
        sender: usize,
        value: usize,
        rest: [usize; 12],
    }
    let pid = super::pid();
    let info = Queued {
        signal,
        errno: 0,
        code: libc::SI_QUEUE,
        sender: pid as usize,
        value,
        rest: [0; 12],
    };
    // SAFETY: `Queued` is laid out as the `siginfo_t` that the kernel reads.
    unsafe { sys!(SYS_rt_tgsigqueueinfo, pid, tid, signal, &raw const info) != Err(libc::ESRCH) }
}

/// The value of a signal that this process may have sent itself with [`send`].
pub fn sent_value(info: &libc::siginfo_t) -> Option<usize> {
    // SAFETY: a queued signal has these fields.
    unsafe {
        (info.si_code == libc::SI_QUEUE && info.si_pid() as u32 == super::pid())
            .then(|| info.si_value().sival_ptr as usize)
    }
}

pub fn status(tid: u32, buffer: &mut [u8]) -> Status {
    match read_status(tid, buffer) {
        Some(status) => status,
        None if exists(tid) => Status::Unknown,
        None => Status::Absent,
    }
}

fn read_status(tid: u32, buffer: &mut [u8]) -> Option<Status> {
    let (mut state, mut blocked, mut switches) = (None, None, 0);
    open_task_file(tid, "status")?.for_each_line(buffer, |line| {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        match (parts.next(), parts.next()) {
            (Some(b"State"), Some(value)) => state = value.trim_ascii().first().copied(),
            (Some(b"SigBlk"), Some(value)) => blocked = parse_number(value, 16),
            (Some(name), Some(value)) if name.ends_with(b"ctxt_switches") => {
                switches += parse_number(value, 10).unwrap_or(0);
            }
            _ => {}
        }
    })?;
    let blocked = Mask(blocked? as u64);
    Some(match state? {
        b'Z' | b'X' => Status::Absent,
        _ if is_kernel_worker(tid, buffer)? => Status::Absent,
        b'R' => Status::Running { blocked },
        state => Status::Asleep {
            blocked,
            switches,
            interruptible: state == b'S',
        },
    })
}

fn is_kernel_worker(tid: u32, buffer: &mut [u8]) -> Option<bool> {
    const PF_IO_WORKER: usize = 0x10;
    /// Counted from the end of the thread's name, which may hold anything.
    const FLAGS_FIELD: usize = 7;
    let len = open_task_file(tid, "stat")?.read_at(0, buffer)?;
    let fields = buffer[..len].rsplit(|&byte| byte == b')').next()?;
    let flags = fields.split(|&byte| byte == b' ').nth(FLAGS_FIELD)?;
    Some(parse_number(flags, 10)? & PF_IO_WORKER != 0)
}

fn open_task_file(tid: u32, name: &str) -> Option<File> {
    use core::fmt::Write;

    let mut path = arrayvec::ArrayString::<48>::new();
    write!(path, "/proc/self/task/{tid}/{name}\0").ok()?;
    File::open(CStr::from_bytes_with_nul(path.as_bytes()).ok()?)
}
