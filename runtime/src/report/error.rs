//! The errors that the runtime reports.

use core::ffi::c_int;

use crate::heap::{self, Block, HEAP};
use crate::shadow::{self, Reason};
use crate::{globals, side_stack, stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    HeapBufferOverflow,
    HeapUseAfterFree,
    DoubleFree,
    InvalidFree,
    AllocDeallocMismatch,
    UseAfterPoison,
    ContainerOverflow,
    GlobalBufferOverflow,
    StackBufferOverflow,
    StackSmashing,
    StackOverflow,
    IntraObjectOverflow,
    MemcpyOverlap,
    StrcpyOverlap,
    StrncpyOverlap,
    StrcatOverlap,
    StrncatOverlap,
    WmemcpyOverlap,
    WcscpyOverlap,
    WcsncpyOverlap,
    WcscatOverlap,
    WcsncatOverlap,
    MemoryFault,
    MemoryLeak,
    /// A check that was proven needless failed, which is a fault in that proof.
    Proven,
}

impl Kind {
    /// All but the crashes, which nothing can go on from.
    pub const SUPPRESSIBLE: &[Self] = &[
        Self::MemoryLeak,
        Self::HeapBufferOverflow,
        Self::HeapUseAfterFree,
        Self::DoubleFree,
        Self::InvalidFree,
        Self::AllocDeallocMismatch,
        Self::IntraObjectOverflow,
        Self::MemcpyOverlap,
        Self::StrcpyOverlap,
        Self::StrncpyOverlap,
        Self::StrcatOverlap,
        Self::StrncatOverlap,
        Self::WmemcpyOverlap,
        Self::WcscpyOverlap,
        Self::WcsncpyOverlap,
        Self::WcscatOverlap,
        Self::WcsncatOverlap,
        Self::UseAfterPoison,
        Self::ContainerOverflow,
        Self::GlobalBufferOverflow,
        Self::StackBufferOverflow,
        Self::Proven,
    ];

    /// Users' scripts and suppression files hold these names.
    pub fn name(self) -> &'static str {
        match self {
            Self::HeapBufferOverflow => "heap-buffer-overflow",
            Self::HeapUseAfterFree => "heap-use-after-free",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::AllocDeallocMismatch => "alloc-dealloc-mismatch",
            Self::UseAfterPoison => "use-after-poison",
            Self::ContainerOverflow => "container-overflow",
            Self::GlobalBufferOverflow => "global-buffer-overflow",
            Self::StackBufferOverflow => "stack-buffer-overflow",
            Self::StackSmashing => "stack-smashing",
            Self::StackOverflow => "stack-overflow",
            Self::IntraObjectOverflow => "intra-object-overflow",
            Self::MemcpyOverlap => "memcpy-param-overlap",
            Self::StrcpyOverlap => "strcpy-param-overlap",
            Self::StrncpyOverlap => "strncpy-param-overlap",
            Self::StrcatOverlap => "strcat-param-overlap",
            Self::StrncatOverlap => "strncat-param-overlap",
            Self::WmemcpyOverlap => "wmemcpy-param-overlap",
            Self::WcscpyOverlap => "wcscpy-param-overlap",
            Self::WcsncpyOverlap => "wcsncpy-param-overlap",
            Self::WcscatOverlap => "wcscat-param-overlap",
            Self::WcsncatOverlap => "wcsncat-param-overlap",
            Self::MemoryFault => "memory-fault",
            Self::MemoryLeak => "memory-leak",
            Self::Proven => "weavec.proven",
        }
    }

    /// What it is to touch the unaddressable byte at `address`.
    pub fn of_touching(address: usize) -> Self {
        match shadow::reason(address) {
            Some(Reason::UserPoison) => Self::UseAfterPoison,
            Some(Reason::Container) => Self::ContainerOverflow,
            Some(Reason::GlobalRedzone) => Self::GlobalBufferOverflow,
            // A library call may run from one global straight into the next.
            None if globals::end_of(address.wrapping_sub(1)).is_some() => {
                Self::GlobalBufferOverflow
            }
            None if stack::is_near(address) && shadow::first_bad(address, 1).is_none() => {
                Self::StackBufferOverflow
            }
            None if HEAP.is_released(address) => Self::HeapUseAfterFree,
            None => Self::HeapBufferOverflow,
        }
    }
}

/// What the program did.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Access(crate::check::Access),
    /// A fortified call writes past the object, of this size, that the compiler described.
    PastObject(crate::check::Access, usize),
    /// The starts and ends of a copy's destination and source.
    Overlap([(usize, usize); 2]),
    Release,
    Mismatch {
        allocated_by: &'a str,
        released_by: &'a str,
    },
    /// Unchecked code wrote over poison at some earlier time.
    EarlierWrite,
    /// The stack protector found its canary overwritten.
    Smash,
    Fault(Fault),
}

#[derive(Clone, Copy)]
pub struct Fault {
    pub signal: c_int,
    /// `None` unless the processor gave the address.
    pub operation: Option<Operation>,
    /// A register holds poison bytes, as a pointer loaded from unaddressable memory would.
    pub poisoned_register: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    Execute,
}

pub struct Error<'a> {
    pub kind: Kind,
    pub action: Action<'a>,
    /// The first bad byte, or the pointer that was released.
    pub address: usize,
    /// As it was when the error was found.
    pub block: Option<Block>,
    /// The one that was overrun.
    pub global: Option<globals::Variable>,
}

impl<'a> Error<'a> {
    /// Searches for the nearest block, which takes more time and stack than a repeat can spare.
    pub fn new(kind: Kind, action: Action<'a>, address: usize) -> Self {
        let mut error = Self {
            kind,
            action,
            address,
            block: None,
            global: None,
        };
        // An access belongs to the global in which it starts, wherever its first bad byte lies.
        if let (Kind::GlobalBufferOverflow, Action::Access(access)) = (kind, action) {
            error.global = globals::nearest(access.address);
        }
        if ![
            Kind::StackBufferOverflow,
            Kind::StackSmashing,
            Kind::GlobalBufferOverflow,
        ]
        .contains(&kind)
        {
            side_stack::run(&mut || error.block = heap::describe(address));
        }
        error
    }
}
