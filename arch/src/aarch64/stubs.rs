//! The code between a stub and the runtime, the jumps at entry points, and a library's hooks.
//!
//! ```text
//! thunk:  str x0, [sp, #16];  x0 = the access's address;  br [runtime]      one for each shape
//! ```

use gimli::constants::{DW_OP_breg30, DW_OP_breg31};
use weavec_loader::abi::Entry;
use weavec_loader::abi::aarch64_stub::{ARGUMENT_AT, FRAME, LINK_AT};

use super::emitter::Emitter;
use super::encode::{self, Transfer};
use super::word::*;
use crate::buffer::{Assembled, FixupKind, OutOfRange, Target};
use crate::{Address, Routine, Shape, StubUnwinding};

pub fn write_jump(code: &mut [u8], at: Address, to: Address) -> Result<(), OutOfRange> {
    code[..4].copy_from_slice(&encode::JUMP.0.to_le_bytes());
    FixupKind::Branch.apply(code, at, to)
}

/// It changes `x16`, as a linker's veneer would. A return needs no landing at its target.
pub fn write_far_jump(code: &mut [u8], at: Address, to: Address) -> Result<(), OutOfRange> {
    let mut out = Emitter::default();
    out.load_address(IP0, Target::Original(to));
    out.push(encode::RETURN.with_register(RN, IP0));
    place(out, code, at, to)
}

pub fn write_thunk(
    code: &mut [u8],
    at: Address,
    shape: &Shape,
    slot: Address,
) -> Result<(), OutOfRange> {
    let mut out = Emitter::default();
    out.buffer.spilled(FRAME as i32);
    out.push(Transfer::store(Some(x(0))).at(SP, ARGUMENT_AT as i64));
    let mut operand = out.rebased(shape.operand);
    if operand.registers().contains(LR) {
        let uses_both = operand.registers().contains(IP0);
        let holder = if uses_both { x(0) } else { IP0 };
        out.push(Transfer::load(holder).at(SP, LINK_AT as i64));
        operand = operand.renamed(LR, Some(holder));
    }
    out.address(x(0), operand);
    out.load_pointer(IP0, Target::Original(slot));
    out.push(encode::jump_through(IP0));
    place(out, code, at, slot)
}

/// For code that names only one address.
fn place(out: Emitter, code: &mut [u8], at: Address, named: Address) -> Result<(), OutOfRange> {
    let assembled = out.finish();
    code[..assembled.code.len()].copy_from_slice(&assembled.code);
    assembled.fixups.iter().try_for_each(|fixup| {
        let field = &mut code[fixup.offset as usize..];
        fixup.kind.apply(field, at + fixup.offset.into(), named)
    })
}

/// Both are leaf functions with no frame of their own.
pub fn unwinding() -> StubUnwinding {
    StubUnwinding {
        stub_cfa: vec![DW_OP_breg31.0, 0],
        stub_return_address: vec![DW_OP_breg30.0, 0],
        thunk_cfa: vec![DW_OP_breg31.0, 0],
        thunk_return_offset: None,
    }
}

pub fn routine(routine: &Routine) -> Option<Assembled> {
    let mut out = Emitter::default();
    out.push(encode::CALL_LANDING);
    match *routine {
        Routine::Load { initialiser } => {
            // An initialiser is passed `argc`, `argv` and the environment.
            out.save([x(2), x(3)]);
            out.call_runtime(Entry::ImageLoaded, |out| {
                out.load_address(x(0), Target::Descriptor)
            });
            out.restore([x(2), x(3)]);
            match initialiser {
                Some(initialiser) => out.jump(Target::Copy(initialiser)),
                None => out.push(encode::RETURN),
            }
        }
        Routine::Unload { finaliser } => {
            if let Some(finaliser) = finaliser {
                out.with_frame(|out| out.call(Target::Copy(finaliser)));
            }
            out.load_address(x(0), Target::Descriptor);
            out.load_pointer(IP0, Target::Import(Entry::ImageUnloading));
            out.push(encode::jump_through(IP0));
        }
        // Each function has pads instead.
        Routine::Translator { .. } => return None,
    }
    Some(out.finish())
}
