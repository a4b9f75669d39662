//! Works out which bytes an instruction touches.

use iced_x86::{Instruction as Iced, InstructionInfo, Mnemonic, OpAccess, OpKind, Register};

use super::registers::*;
use crate::{Access, AccessForm, Extension, Operand};

/// The explicit memory operand, if it is a 64-bit sum of general registers. A vector index is
/// left out.
pub fn operand(raw: &Iced) -> Option<Operand> {
    let optional = |register| match register {
        Register::None => Some(None),
        _ => whole(register).map(Some),
    };
    let index = if raw.is_vsib() {
        None
    } else {
        optional(raw.memory_index())?
    };
    let scale = if index.is_some() {
        raw.memory_index_scale() as u8
    } else {
        1
    };
    Operand {
        extension: Extension::None,
        base: optional(raw.memory_base())?,
        index,
        scale,
        displacement: 0,
    }
    .moved(raw.memory_displacement64() as i64)
}

pub fn describe(raw: &Iced, info: &InstructionInfo) -> Option<Access> {
    let position = (0..raw.op_count()).find(|&position| is_memory(raw.op_kind(position)))?;
    let store = match info.op_access(position) {
        OpAccess::None | OpAccess::NoMemAccess => return None,
        _ if is_hint(raw) => return None,
        OpAccess::Read | OpAccess::CondRead => false,
        _ => true,
    };
    let size = match raw.memory_size().size() {
        whole if ignores_its_end(raw) => whole.min(8),
        whole => whole,
    };
    let explicit = raw.op_kind(position) == OpKind::Memory;
    let operand = if explicit {
        operand(raw)
    } else {
        Some(Operand::at(RDI, 0))
    };

    let registerless = raw.memory_base() == Register::None && raw.memory_index() == Register::None;
    let form = if matches!(raw.segment_prefix(), Register::FS | Register::GS)
        || raw.is_ip_rel_memory_operand()
        || explicit && registerless
    {
        AccessForm::Fixed
    } else if operand.is_none() && !can_form_address(raw) || size == 0 || has_unknown_extent(raw) {
        AccessForm::Unknown
    } else if operand.is_none()
        || bit_number(raw).is_some()
        || !explicit
        || is_masked(raw)
        || !size.is_power_of_two()
        || size > 64
    {
        AccessForm::Irregular
    } else {
        AccessForm::Plain
    };
    let nowhere = Operand {
        extension: Extension::None,
        base: None,
        index: None,
        scale: 1,
        displacement: 0,
    };
    let operand = operand
        .filter(|_| form != AccessForm::Fixed)
        .unwrap_or(nowhere);
    Some(Access {
        form,
        operand,
        size: size as u16,
        store,
    })
}

fn is_memory(kind: OpKind) -> bool {
    use OpKind::*;
    matches!(kind, Memory | MemorySegRSI | MemorySegRDI | MemoryESRDI)
}

/// These name memory without depending on it.
fn is_hint(raw: &Iced) -> bool {
    use Mnemonic::*;
    matches!(
        raw.mnemonic(),
        Clflush | Clflushopt | Clwb | Cldemote | Ud0 | Ud1
    )
}

/// These discard the top of each lane that they load, and vector code lets that lie out of bounds.
fn ignores_its_end(raw: &Iced) -> bool {
    use Mnemonic::*;
    let discards = matches!(
        raw.mnemonic(),
        Vmovddup
            | Vmovsldup
            | Vunpcklps
            | Vunpcklpd
            | Vpunpcklbw
            | Vpunpcklwd
            | Vpunpckldq
            | Vpunpcklqdq
    );
    discards && !is_masked(raw)
}

/// Of the moves that are wider than 16 bytes.
pub fn needs_alignment(raw: &Iced) -> bool {
    use Mnemonic::*;
    matches!(
        raw.mnemonic(),
        Vmovaps | Vmovapd | Vmovdqa | Vmovdqa32 | Vmovdqa64 | Vmovntdqa
    )
}

pub fn is_masked(raw: &Iced) -> bool {
    raw.op_mask() != Register::None || raw.is_vsib() || has_vector_mask(raw)
}

/// Takes its mask from the sign bits of its second operand.
pub fn has_vector_mask(raw: &Iced) -> bool {
    use Mnemonic::*;
    matches!(
        raw.mnemonic(),
        Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovq | Maskmovdqu | Vmaskmovdqu
    )
}

/// The register that picks the bit of a bit test, which may lie far beyond the operand.
pub fn bit_number(raw: &Iced) -> Option<crate::Register> {
    use Mnemonic::*;
    general(raw.op1_register()).filter(|_| matches!(raw.mnemonic(), Bt | Bts | Btr | Btc))
}

/// A 32-bit address cannot reach the heap, and nothing stands 2 GiB from the stack pointer.
fn can_form_address(raw: &Iced) -> bool {
    let is_usable = |register: Register| !register.is_gpr32() && register != Register::RSP;
    is_usable(raw.memory_base()) && is_usable(raw.memory_index())
}

fn has_unknown_extent(raw: &Iced) -> bool {
    use Mnemonic::*;
    match raw.mnemonic() {
        // The address is formed after the stack pointer has moved.
        Pop => raw.memory_base() == Register::RSP,
        Movdir64b | Enqcmd | Enqcmds => true,
        _ => is_masked(raw) && !matches!(raw.memory_size().element_size(), 1 | 2 | 4 | 8),
    }
}
