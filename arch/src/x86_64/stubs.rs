//! The fixed-size pieces between a probe and the runtime, and the jumps at entry points.
//!
//! ```text
//! stub:   add rsp, -128;  call thunk;  jmp resume          one for each check
//! thunk:  push rdi;  lea rdi, [access];  jmp [runtime]     one for each shape of access
//! ```
//!
//! Since all are alike and aligned, one unwind entry describes all stubs and one all thunks.

use gimli::constants::*;
use weavec_loader::abi::x86_64_stub::{CALL_AT, JUMP_END, SIZE};

use super::RED_ZONE;
use super::emitter::{Emitter, emit, unresolved};
use super::registers::*;
use crate::buffer::{FixupKind, OutOfRange};
use crate::{Address, Shape, StubUnwinding};

/// Sets the displacement that ends at `end` in `code`, which lies at `at`.
fn point(code: &mut [u8], end: usize, at: Address, to: Address) -> Result<(), OutOfRange> {
    FixupKind::Relative32.apply(&mut code[end - 4..], at + end as u64, to)
}

pub fn write_jump(code: &mut [u8], at: Address, to: Address) -> Result<(), OutOfRange> {
    if let [opcode, displacement] = code {
        let distance = i8::try_from(to - (at + 2)).map_err(|_| OutOfRange { from: at, to })?;
        (*opcode, *displacement) = (0xEB, distance as u8);
        return Ok(());
    }
    code[0] = 0xE9;
    point(code, 5, at, to)
}

pub fn write_stub(
    code: &mut [u8],
    at: Address,
    thunk: Address,
    resume: Address,
) -> Result<(), OutOfRange> {
    code[..=CALL_AT].copy_from_slice(&[0x48, 0x83, 0xC4, -RED_ZONE as u8, 0xE8]);
    point(code, CALL_AT + 5, at, thunk)?;
    write_jump(
        &mut code[JUMP_END - 5..JUMP_END],
        at + (JUMP_END - 5) as u64,
        resume,
    )
}

pub fn write_thunk(
    code: &mut [u8],
    at: Address,
    shape: &Shape,
    slot: Address,
) -> Result<(), OutOfRange> {
    let mut out = Emitter::new();
    out.buffer.spilled(RED_ZONE + 8);
    out.save(&[RDI]);
    emit!(
        out,
        Lea_r64_m,
        iced(RDI),
        memory(out.rebased(shape.operand), 0)
    );
    emit!(out, Jmp_rm64, unresolved());
    let bytes = &out.buffer.bytes;
    code[..bytes.len()].copy_from_slice(bytes);
    point(code, bytes.len(), at, slot)
}

pub fn unwinding() -> StubUnwinding {
    let literal = |value: usize| DW_OP_lit0.0 + value as u8;
    let (rsp, rip) = ([DW_OP_breg7.0, 0], [DW_OP_breg16.0, 0]);
    let offset_in_stub = [rip[0], rip[1], literal(SIZE - 1), DW_OP_and.0];
    let jump_end = [
        &rip[..],
        &[
            literal(SIZE - 1),
            DW_OP_or.0,
            literal(SIZE - 1 - JUMP_END),
            DW_OP_minus.0,
        ],
    ];
    // A thunk's frame takes in the red zone, so a stub has it only between `add` and `call`.
    let red_zone_at_call = [
        literal(CALL_AT),
        DW_OP_eq.0,
        literal(7),
        DW_OP_shl.0,
        DW_OP_plus.0,
    ];
    let add_displacement = [
        DW_OP_dup,
        DwOp(literal(4)),
        DW_OP_minus,
        DW_OP_deref_size,
        DwOp(4),
        DW_OP_const1u,
        DwOp(32),
        DW_OP_shl,
        DW_OP_const1u,
        DwOp(32),
        DW_OP_shra,
        DW_OP_plus,
    ];
    let pushed_after_start = [
        literal(0),
        DW_OP_ne.0,
        literal(3),
        DW_OP_shl.0,
        DW_OP_plus.0,
    ];
    let frame = [DW_OP_const1u.0, RED_ZONE as u8 + 8, DW_OP_plus.0];
    StubUnwinding {
        stub_cfa: [&rsp[..], &offset_in_stub, &red_zone_at_call].concat(),
        stub_return_address: [&jump_end.concat()[..], &add_displacement.map(|op| op.0)].concat(),
        thunk_cfa: [&rsp[..], &offset_in_stub, &pushed_after_start, &frame].concat(),
        thunk_return_offset: Some(-RED_ZONE - 8),
    }
}
