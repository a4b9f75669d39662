//! Stack traces.

mod x86_64;

/// The registers from which a stack can be unwound.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

/// Names a recorded stack.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TraceId(pub u32);

impl TraceId {
    pub const NONE: Self = Self(0);
    pub const BITS: u32 = 22;
}

pub fn init() {}

pub fn capture(_: &Caller) -> TraceId {
    TraceId::NONE
}
