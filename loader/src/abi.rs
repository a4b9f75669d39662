//! The constants and runtime entry points that guarded code relies on.
//!
//! Guarded code *probes* memory: it compares one byte of an access with [`POISON`], and only on
//! a match asks the runtime, which alone knows the shadow. So every heap byte that is not
//! addressable must hold [`POISON`] or fault.

/// Rare in text (no UTF-8 byte), in small integers and in floats' exponents. Eight of them make
/// a non-canonical address.
pub const POISON: u8 = 0xF5;

/// The fewest unaddressable bytes between two objects. Two addressable bytes no further apart
/// than this prove everything between them addressable.
pub const MIN_REDZONE: u32 = 16;

/// What an access does with its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verb {
    /// Passes if it is naturally aligned, [`WORD`] bytes or more, and partly addressable.
    Load,
    /// A load of [`WORD`] bytes or more that the program goes on to store to, so all must be
    /// addressable.
    Update,
    Store,
}

/// The narrowest load that may run past an object's end on purpose.
pub const WORD: u16 = 4;

/// A function of the runtime that guarded code imports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Entry {
    /// `__weavec_{load,update,store}{1,2,4,8,16,32,64}`: tests one access against the shadow.
    ///
    /// On x86-64 it is jumped to with the address in `rdi`. The stack, of any alignment, holds
    /// the program's `rdi`, a return address in a stub, and the program's 128-byte red zone. It
    /// ends with `pop rdi; ret 128`, and changes only the status flags.
    ///
    /// On arm64 it is reached by `br x16` with the address in `x0`, tag and all, a return address
    /// in a stub in `x30`, and an [`aarch64_stub::FRAME`] at `sp`. It ends with
    /// `ldr x0, [sp, #16]; ret`, and changes only `x16`: not `sp`, the flags or any vector state.
    Access { verb: Verb, size: u8 },
    /// `__weavec_{load,store}_range`: tests every byte of a range, which may be empty.
    ///
    /// On x86-64 it is called with the start in `rdi` and the length in `rsi`, on a stack of any
    /// alignment, and changes only the status flags.
    ///
    /// On arm64 it is called by `blr x16` with the start in `x0`, tag and all, the length in `x1`,
    /// and an [`aarch64_stub::FRAME`] at `sp`, which the caller's unwind row describes. It changes
    /// only `x0`, `x1` and `x16`: not the flags or any vector state.
    Range { store: bool },
    /// `__weavec_alloca`: makes the [`crate::frames::Allocation`] at its first argument the newest
    /// of the [`crate::frames::Allocations`] at its second, and poisons its redzones.
    ///
    /// It is called as [`Self::Range`] is.
    Allocate,
    /// `__weavec_unalloca`: takes each allocation below its first argument off the
    /// [`crate::frames::Allocations`] at its second, and clears its redzones.
    ///
    /// It is called as [`Self::Range`] is, from below all of them. After a `longjmp` the chain may
    /// lead anywhere, so it follows only links that rise from the stack pointer towards the frame.
    Release,
    /// `__weavec_image_loaded(&Descriptor)`, a C function. A library calls it before its own
    /// initialisers. A program does not: the runtime finds its descriptor at start-up.
    ImageLoaded,
    /// `__weavec_image_unloading(&Descriptor)`, a C function. A library calls it after its own
    /// finalisers, at `dlclose` and at exit.
    ImageUnloading,
}

impl Entry {
    /// The symbol that the runtime exports.
    pub fn symbol(self) -> alloc::string::String {
        match self {
            Self::Access { verb, size } => alloc::format!("__weavec_{verb:?}{size}").to_lowercase(),
            Self::Range { store: false } => "__weavec_load_range".into(),
            Self::Range { store: true } => "__weavec_store_range".into(),
            Self::Allocate => "__weavec_alloca".into(),
            Self::Release => "__weavec_unalloca".into(),
            Self::ImageLoaded => "__weavec_image_loaded".into(),
            Self::ImageUnloading => "__weavec_image_unloading".into(),
        }
    }
}

/// The stub that a probe jumps to on x86-64: `add rsp, -128; call thunk; jmp resume`.
pub mod x86_64_stub {
    /// The size of every stub, and its alignment.
    pub const SIZE: usize = 16;
    /// Where the `call` starts.
    pub const CALL_AT: usize = 4;
    /// Where the `jmp` ends; the four bytes before hold its displacement.
    pub const JUMP_END: usize = 14;
}

/// The stub that a probe jumps to on arm64, which lies after its function's body:
/// `stp x16, x30, [sp, #-32]!; bl thunk; ldp x16, x30, [sp], #32; b resume`.
pub mod aarch64_stub {
    /// How far the `b` is from the return address of the `bl`.
    pub const JUMP_AFTER_RETURN: usize = 4;
    /// The bytes under the program's stack pointer that hold its `x16`, `x30` and `x0`, in that
    /// order. A call that is not from a stub keeps `x1` in the last word.
    pub const FRAME: usize = 32;
    /// Where in the frame the program's `x30` is. In a leaf function it is the return address.
    pub const LINK_AT: usize = 8;
    /// Where in the frame the program's `x0` is.
    pub const ARGUMENT_AT: usize = 16;
}
