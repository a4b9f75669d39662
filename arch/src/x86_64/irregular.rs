//! Checks for accesses whose extent depends on a mask, a vector of indices or a count.
//!
//! A probe could fault where these do not, so each works out its range and asks the runtime.

use iced_x86::Register::EAX;
use iced_x86::{
    Code, EncodingKind, Instruction as Iced, MemoryOperand, Mnemonic, OpKind,
    Register as IcedRegister,
};
use weavec_loader::abi::Entry;

use super::access::{bit_number, has_vector_mask, is_masked};
use super::branches::EQUAL;
use super::emitter::{Emitter, emit};
use super::registers::*;
use crate::buffer::Target;
use crate::{Access, Register, RegisterSet};

const DIRECTION_FLAG: i32 = 1 << 10;
const WIDEST_VECTOR: i32 = 64;

pub fn check(out: &mut Emitter, raw: &Iced, access: &Access, dead: RegisterSet) {
    let keep_flags = !dead.includes(RegisterSet::FLAGS);
    if raw.is_string_instruction() {
        out.with_saved(&[RDI, RSI, RAX], true, |out| {
            if is_repeated(raw) {
                out.copy_register(RAX, RCX);
            } else {
                emit!(out, Mov_r32_imm32, EAX, 1);
            }
            check_strings(out, raw, 0);
        });
    } else if raw.is_vsib() {
        out.with_saved(&[RDI, RSI, RAX, RDX], keep_flags, |out| {
            check_lanes(out, raw, access)
        });
    } else {
        out.with_saved(&[RDI, RSI, RAX], keep_flags, |out| {
            load_address(out, raw, RDI);
            if is_masked(raw) {
                check_selected(out, raw, access.store);
            } else {
                emit!(out, Mov_rm64_imm32, iced(RSI), i32::from(access.size));
                check_range(out, access.store);
            }
        });
    }
}

/// Puts the address of the memory operand, less any vector index, in `to`. It may change `rsi`.
fn load_address(out: &mut Emitter, raw: &Iced, to: Register) {
    let is_lookup = raw.mnemonic() == Mnemonic::Xlatb;
    let index = if raw.is_vsib() || is_lookup {
        IcedRegister::None
    } else {
        raw.memory_index()
    };
    let scale = if index == IcedRegister::None {
        1
    } else {
        raw.memory_index_scale()
    };
    let spilled = if raw.memory_base() == iced(RSP) {
        out.buffer.frame().spilled
    } else {
        0
    };
    let displacement = i64::from(raw.memory_displacement32() as i32 + spilled);
    let operand = MemoryOperand::with_base_index_scale_displ_size(
        raw.memory_base(),
        index,
        scale,
        displacement,
        8,
    );

    let bit_number = bit_number(raw);
    bit_number.inspect(|&register| out.save(&[register]));
    if bit_number.is_some() && spilled != 0 {
        emit!(
            out,
            Lea_r64_m,
            iced(to),
            MemoryOperand {
                displacement: displacement + 8,
                ..operand
            }
        );
    } else {
        emit!(out, Lea_r64_m, iced(to), operand);
    }
    if is_lookup {
        emit!(out, Movzx_r32_rm8, IcedRegister::ESI, IcedRegister::AL);
        emit!(out, Add_r64_rm64, iced(to), iced(RSI));
    } else if bit_number.is_some() {
        // Sign-extend it, and count whole operands.
        let size = raw.memory_size().size() as u32;
        out.restore(&[RSI]);
        emit!(out, Shl_rm64_imm8, iced(RSI), 64 - 8 * size);
        emit!(
            out,
            Sar_rm64_imm8,
            iced(RSI),
            64 - 8 * size + (8 * size).ilog2()
        );
        emit!(
            out,
            Lea_r64_m,
            iced(to),
            indexed(Some(to), RSI, size as u8, 0)
        );
    }
}

fn is_repeated(raw: &Iced) -> bool {
    raw.has_rep_prefix() || raw.has_repne_prefix()
}

/// `rep cmps` and `rep scas`, which stop where the data says.
pub fn is_search(raw: &Iced) -> bool {
    raw.is_string_instruction() && is_repeated(raw) && raw.rflags_modified() != 0
}

/// Runs a search, which only reads, and then checks as much as it read.
pub fn search(out: &mut Emitter, raw: &Iced, bytes: &[u8]) {
    out.with_saved(&[RDX], false, |out| {
        out.copy_register(RDX, RCX);
        // Laid out as in `check`, under what the search leaves.
        out.save(&[RDI, RSI, RAX]);
        out.buffer.bytes.extend(bytes);
        emit!(out, Pushfq);
        out.buffer.spilled(8);
        out.save(&[RDI, RSI]);
        out.copy_register(RAX, RDX);
        emit!(out, Sub_r64_rm64, iced(RAX), iced(RCX));
        check_strings(out, raw, 24);
        out.restore(&[RDI, RSI]);
        emit!(out, Popfq);
        out.buffer.spilled(-8);
        out.restore(&[RAX]);
        out.reserve(-16);
    });
}

/// Checks `rax` elements at each of the instruction's pointers. `rax`, `rsi` and `rdi` are saved
/// from `saved_at` up the stack, and the caller restores the direction flag.
fn check_strings(out: &mut Emitter, raw: &Iced, saved_at: i32) {
    let element = raw.memory_size().size() as i32;
    emit!(
        out,
        Lea_r64_m,
        iced(RSI),
        indexed(None, RAX, element as u8, 0)
    );
    // `rax` becomes the distance from a pointer to its range's start.
    let forwards = out.buffer.new_label();
    emit!(out, Pushfq);
    out.buffer.spilled(8);
    out.restore(&[RAX]);
    emit!(out, And_rm32_imm32, EAX, DIRECTION_FLAG);
    out.jump_if(EQUAL, Target::Label(forwards));
    emit!(out, Cld);
    emit!(out, Mov_r32_imm32, EAX, element);
    emit!(out, Sub_r64_rm64, iced(RAX), iced(RSI));
    out.buffer.bind(forwards);

    for (kind, saved) in [(OpKind::MemorySegRSI, 8), (OpKind::MemoryESRDI, 16)] {
        if raw.op_kinds().any(|used| used == kind) {
            emit!(out, Mov_r64_rm64, iced(RDI), at(RSP, saved_at + saved));
            emit!(out, Add_r64_rm64, iced(RDI), iced(RAX));
            check_range(out, raw.op0_kind() == kind && raw.rflags_modified() == 0);
        }
    }
}

/// Checks from the first selected element at `rdi` to the last.
fn check_selected(out: &mut Emitter, raw: &Iced, store: bool) {
    let element = element_size(raw);
    let done = out.buffer.new_label();
    load_mask(out, raw, raw.memory_size().size() / usize::from(element));
    out.jump_if(EQUAL, Target::Label(done));
    if is_packing(raw) {
        emit!(out, Popcnt_r64_rm64, iced(RSI), iced(RAX));
        emit!(out, Lea_r64_m, iced(RSI), indexed(None, RSI, element, 0));
    } else {
        emit!(out, Bsr_r64_rm64, iced(RSI), iced(RAX));
        emit!(out, Bsf_r64_rm64, iced(RAX), iced(RAX));
        emit!(out, Sub_r64_rm64, iced(RSI), iced(RAX));
        emit!(
            out,
            Lea_r64_m,
            iced(RDI),
            indexed(Some(RDI), RAX, element, 0)
        );
        emit!(
            out,
            Lea_r64_m,
            iced(RSI),
            indexed(None, RSI, element, element.into())
        );
    }
    check_range(out, store);
    out.buffer.bind(done);
}

/// Checks each selected element of a gather or scatter.
fn check_lanes(out: &mut Emitter, raw: &Iced, access: &Access) {
    let indices = raw.memory_index();
    let wide_indices = raw.is_vsib64();
    let index_size = if wide_indices { 8 } else { 4 };
    let data = raw.op_register(u32::from(access.store));
    let lanes = (indices.size() / index_size).min(data.size() / usize::from(access.size));

    load_address(out, raw, RDX);
    out.reserve(WIDEST_VECTOR);
    let spill = match (raw.encoding(), indices.size()) {
        (EncodingKind::VEX, 16) => Code::VEX_Vmovdqu_xmmm128_xmm,
        (EncodingKind::VEX, _) => Code::VEX_Vmovdqu_ymmm256_ymm,
        (_, 16) => Code::EVEX_Vmovdqu64_xmmm128_k1z_xmm,
        (_, 32) => Code::EVEX_Vmovdqu64_ymmm256_k1z_ymm,
        _ => Code::EVEX_Vmovdqu64_zmmm512_k1z_zmm,
    };
    out.push(Iced::with2(spill, at(RSP, 0), indices));
    load_mask(out, raw, lanes);
    emit!(out, Mov_rm64_imm32, iced(RSI), i32::from(access.size));

    let (next, done) = (out.buffer.new_label(), out.buffer.new_label());
    out.buffer.bind(next);
    emit!(out, Bsf_r64_rm64, iced(RDI), iced(RAX));
    out.jump_if(EQUAL, Target::Label(done));
    emit!(out, Btr_rm64_r64, iced(RAX), iced(RDI));
    let load = if wide_indices {
        Code::Mov_r64_rm64
    } else {
        Code::Movsxd_r64_rm32
    };
    out.push(Iced::with2(
        load,
        iced(RDI),
        indexed(Some(RSP), RDI, index_size as u8, 0),
    ));
    emit!(
        out,
        Lea_r64_m,
        iced(RDI),
        indexed(Some(RDX), RDI, raw.memory_index_scale() as u8, 0)
    );
    check_range(out, access.store);
    out.jump(Target::Label(next));
    out.buffer.bind(done);
    out.reserve(-WIDEST_VECTOR);
}

fn element_size(raw: &Iced) -> u8 {
    match raw.op0_kind() {
        OpKind::MemorySegRDI => 1,
        _ => raw.memory_size().element_size() as u8,
    }
}

/// Puts one bit for each of `lanes` in `rax`, and sets the zero flag if none is selected.
fn load_mask(out: &mut Emitter, raw: &Iced, lanes: usize) {
    let mask = match raw.op_mask() {
        IcedRegister::None if has_vector_mask(raw) && raw.op0_kind() == OpKind::MemorySegRDI => {
            raw.op2_register()
        }
        IcedRegister::None if has_vector_mask(raw) => raw.op1_register(),
        IcedRegister::None => raw.op2_register(),
        mask => mask,
    };
    let (code, to) = match (mask.size(), element_size(raw)) {
        _ if mask.is_k() && lanes <= 16 => (Code::VEX_Kmovw_r32_kr, EAX),
        _ if mask.is_k() => (Code::VEX_Kmovq_r64_kr, iced(RAX)),
        (8, _) => (Code::Pmovmskb_r32_mm, EAX),
        (_, 1) => (Code::Pmovmskb_r32_xmm, EAX),
        (16, 4) => (Code::VEX_Vmovmskps_r32_xmm, EAX),
        (16, _) => (Code::VEX_Vmovmskpd_r32_xmm, EAX),
        (_, 4) => (Code::VEX_Vmovmskps_r32_ymm, EAX),
        _ => (Code::VEX_Vmovmskpd_r32_ymm, EAX),
    };
    out.push(Iced::with2(code, to, mask));
    let unused = 64 - lanes.min(64) as u32;
    emit!(out, Shl_rm64_imm8, iced(RAX), unused);
    emit!(out, Shr_rm64_imm8, iced(RAX), unused);
    emit!(out, Test_rm64_r64, iced(RAX), iced(RAX));
}

/// Compressing stores and expanding loads keep their selected elements side by side in memory.
fn is_packing(raw: &Iced) -> bool {
    use Mnemonic::*;
    let compresses = [
        Vcompressps,
        Vcompresspd,
        Vpcompressb,
        Vpcompressw,
        Vpcompressd,
        Vpcompressq,
    ];
    let expands = [
        Vexpandps, Vexpandpd, Vpexpandb, Vpexpandw, Vpexpandd, Vpexpandq,
    ];
    compresses.contains(&raw.mnemonic()) || expands.contains(&raw.mnemonic())
}

/// Checks `rsi` bytes at `rdi`.
fn check_range(out: &mut Emitter, store: bool) {
    out.call_through(Target::Import(Entry::Range { store }));
}
