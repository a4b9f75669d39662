//! What the rewriter knows of an instruction, on any architecture.

use crate::{Address, Register, RegisterSet};

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: Address,
    pub length: u8,
    pub flow: Flow,
    pub role: Role,
    pub reads: RegisterSet,
    /// The registers that it reads as operands, and not to form an address or implicitly.
    pub values: RegisterSet,
    /// Certain to lose their old value.
    pub overwrites: RegisterSet,
    /// May lose their old value.
    pub changes: RegisterSet,
    /// Its access through a memory operand. Pushes and pops of the stack are not counted.
    pub access: Option<Access>,
    pub operation: Operation,
    /// The address that it names relative to itself, whether it accesses it or not.
    pub reference: Option<Address>,
    /// An immediate wide enough to be an address in a position-dependent program.
    pub immediate: Option<Address>,
}

impl Instruction {
    pub fn end(&self) -> Address {
        self.address + u64::from(self.length)
    }
}

/// The last of `trace` that may change the register, as any call may.
pub(crate) fn last_change(trace: &[Instruction], register: Register) -> Option<usize> {
    (trace.iter()).rposition(|step| step.changes.contains(register) || step.flow.is_call())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(Address),
    /// Goes to its target or to the next instruction.
    Branch(Address),
    Call(Address),
    IndirectJump,
    IndirectCall,
    Return,
    /// Raises a signal, whose handler may resume after it.
    Trap,
}

impl Flow {
    pub fn target(self) -> Option<Address> {
        match self {
            Self::Jump(target) | Self::Branch(target) | Self::Call(target) => Some(target),
            _ => None,
        }
    }

    /// The target of a jump or branch.
    pub fn jump_target(self) -> Option<Address> {
        self.target().filter(|_| !self.is_call())
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::IndirectCall)
    }

    /// Whether the next instruction ordinarily follows.
    pub fn continues(self) -> bool {
        matches!(self, Self::Next | Self::Branch(_)) || self.is_call()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// What linkers and assemblers align code with.
    Padding,
    /// Marks where an indirect branch may land.
    Landing,
    /// May let another thread or the kernel free memory: atomics, fences, system calls.
    Barrier,
    /// Compilers do not emit it, so it suggests that data is being decoded.
    Unusual,
}

/// How many of an index's low bits count, if not all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extension {
    None,
    Unsigned(u8),
    Signed(u8),
}

/// `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub extension: Extension,
    pub scale: u8,
    pub displacement: i32,
}

impl Operand {
    pub fn at(base: Register, displacement: i32) -> Self {
        Self {
            base: Some(base),
            index: None,
            extension: Extension::None,
            scale: 1,
            displacement,
        }
    }

    pub fn registers(&self) -> RegisterSet {
        RegisterSet::from(self.base) | self.index
    }

    /// With `to`, if there is one, in place of `from`.
    pub(crate) fn renamed(self, from: Register, to: Option<Register>) -> Self {
        let rename = |used| to.filter(|_| used == from).unwrap_or(used);
        Self {
            base: self.base.map(rename),
            index: self.index.map(rename),
            ..self
        }
    }

    /// The same address in terms of what `register` was computed from, if an operand can say it.
    pub fn substitute(self, register: Register, value: &Self) -> Option<Self> {
        match (self.base == Some(register), self.index == Some(register)) {
            (false, false) => Some(self),
            (true, false) if self.index.is_none() => value.moved(self.displacement.into()),
            (true, false) if value.index.is_none() => Self {
                base: value.base,
                ..self
            }
            .moved(value.displacement.into()),
            (false, true) if self.extension != Extension::None => None,
            // Only an index that stays the same register is sure to be encodable.
            (false, true) if (value.base, value.index) == (self.index, None) => {
                self.moved(i64::from(value.displacement) * i64::from(self.scale))
            }
            _ => None,
        }
    }

    /// `None` if the displacement would not leave room for an access and a spill.
    pub fn moved(self, distance: i64) -> Option<Self> {
        const MARGIN: i64 = 1 << 16;
        let displacement = i64::from(self.displacement).checked_add(distance)?;
        (i64::from(i32::MIN) + MARGIN..i64::from(i32::MAX) - MARGIN)
            .contains(&displacement)
            .then_some(Self {
                displacement: displacement as i32,
                ..self
            })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub form: AccessForm,
    pub operand: Operand,
    pub size: u16,
    pub store: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessForm {
    /// Touches exactly `size` bytes at `operand`, a power of two up to 64.
    Plain,
    /// At a place that the instruction alone fixes: a global, or a thread-local.
    Fixed,
    /// Masked, gathered, repeated or oddly sized. Only the architecture knows its extent.
    Irregular,
    /// Its extent cannot be worked out.
    Unknown,
}

/// An architecture's own number for a test of the status flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub(crate) u8);

impl Condition {
    /// Both supported architectures pair conditions by their lowest bit.
    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// The little arithmetic that the analyses follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Other,
    /// `to = value`, in 64 bits: an address computation, a move, an addition.
    Compute {
        to: Register,
        value: Operand,
    },
    /// `to = reference`, or `to = immediate`.
    Constant {
        to: Register,
    },
    /// `to` is the start of a page of the image, for an offset to be added to.
    Page {
        to: Register,
        /// From the instruction to the page.
        distance: i32,
    },
    /// The access's bytes, perhaps extended, and nothing else, go to `to`.
    Load {
        to: Register,
    },
    /// Each half of the access goes to a register.
    LoadPair([Register; 2]),
    /// Stores the whole of the vector registers with these numbers, one after the other.
    StoreVectors(u8, Option<u8>),
    /// Besides making its access, it adds to the access's base.
    Writeback {
        base: Register,
        by: i32,
    },
    /// The store that pairs with it may fail, however often it is tried, if any other access
    /// comes between them.
    LoadExclusive,
    StoreExclusive,
    /// If `when` holds, `to` takes the value of `from`, or else of the access. If not, its value
    /// depends on `otherwise` alone.
    Select {
        to: Register,
        from: Option<Register>,
        otherwise: Option<Register>,
        when: Condition,
    },
    /// Touches memory and leaves it as it was, as `-fstack-clash-protection` does to each new page.
    Touch,
    /// Loads the stack protector's value.
    Canary {
        to: Register,
    },
    /// Rounds the stack pointer down to a multiple of this power of two.
    Realign(u8),
    Push(Option<Register>),
    Pop(Option<Register>),
}
