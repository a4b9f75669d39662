//! The code that an image needs once.

use std::ops::Range;

use iced_x86::Register::{AL, EAX, EDX};
use weavec_loader::abi::Entry;

use super::RED_ZONE;
use super::branches::{ABOVE_OR_EQUAL, BELOW, EQUAL};
use super::emitter::{Emitter, emit, unresolved};
use super::registers::*;
use crate::buffer::{Assembled, Target};
use crate::{Address, Routine, translation};

pub fn assemble(routine: &Routine) -> Assembled {
    let mut out = Emitter::new();
    match routine {
        Routine::Translator { keeps_flags, code } => translator(&mut out, *keeps_flags, code),
        Routine::Load { initialiser } => {
            // An initialiser is passed `argc`, `argv` and the environment.
            out.save(&[RDI, RSI, RDX]);
            out.load_address(RDI, Target::Descriptor);
            out.call_through(Target::Import(Entry::ImageLoaded));
            out.restore(&[RDI, RSI, RDX]);
            match initialiser {
                Some(initialiser) => out.jump(Target::Copy(*initialiser)),
                None => emit!(out, Retnq),
            }
        }
        Routine::Unload { finaliser } => {
            if let Some(finaliser) = finaliser {
                out.reserve(8);
                out.call(Target::Copy(*finaliser));
                out.reserve(-8);
            }
            out.load_address(RDI, Target::Descriptor);
            emit!(out, Jmp_rm64, unresolved());
            out.refer_to(Target::Import(Entry::ImageUnloading));
        }
    }
    out.finish()
}

/// Called below the red zone with a jump's target pushed; it pops both. It leaves in one of three
/// ways, and none keeps anything where a signal could overwrite it:
///
/// - no copy: returns with the carry clear, and the caller makes the original jump;
/// - the flags and `rax` are dead at the copy: returns with the carry set and the copy in `rax`;
/// - otherwise returns straight to the copy, which is exact but mispredicted.
///
/// With `keeps_flags` the second way is not used, and the flags stay as they were.
fn translator(out: &mut Emitter, keeps_flags: bool, code: &Range<Address>) {
    const _: () = assert!(translation::PAGE_SIZE == 1 << u8::BITS);
    let [exact, no_copy] = [(); 2].map(|()| out.buffer.new_label());
    out.save(&[RAX, RCX, RDX]);
    if keeps_flags {
        out.flags_to_rax(true);
        out.save(&[RAX]);
    }
    let frame = out.buffer.frame();
    let return_address = frame.spilled;
    let skip_if_zero = |out: &mut Emitter, register| {
        emit!(out, Test_rm32_r32, register, register);
        out.jump_if(EQUAL, Target::Label(no_copy));
    };

    emit!(out, Mov_r64_rm64, iced(RAX), at(RSP, return_address + 8));
    out.load_address(RCX, Target::Original(code.start));
    emit!(out, Sub_r64_rm64, iced(RAX), iced(RCX));
    emit!(
        out,
        Cmp_rm64_imm32,
        iced(RAX),
        (code.end - code.start) as i32
    );
    out.jump_if(ABOVE_OR_EQUAL, Target::Label(no_copy));
    emit!(out, Movzx_r32_rm8, EDX, AL);
    emit!(out, Shr_rm32_imm8, EAX, u8::BITS);
    out.load_address(RCX, Target::TranslationTable);
    emit!(out, Mov_r32_rm32, EAX, indexed(Some(RCX), RAX, 4, 0));
    skip_if_zero(out, EAX);
    emit!(out, Add_r64_rm64, iced(RCX), iced(RAX));
    emit!(out, Movzx_r32_rm16, EDX, indexed(Some(RCX), RDX, 2, 4));
    skip_if_zero(out, EDX);
    emit!(out, Movsxd_r64_rm32, iced(RAX), at(RCX, 0));
    emit!(out, Add_r64_rm64, iced(RAX), iced(RCX));
    emit!(out, Shr_rm32_imm8, EDX, 1);
    emit!(out, Lea_r64_m, iced(RAX), indexed(Some(RAX), RDX, 1, 0));

    if !keeps_flags {
        out.jump_if(BELOW.negated(), Target::Label(exact));
        out.restore(&[RCX, RDX]);
        out.reserve(-8);
        emit!(out, Retnq_imm16, RED_ZONE + 8);
        out.buffer.set_frame(frame);
    }
    out.buffer.bind(exact);
    emit!(out, Mov_rm64_r64, at(RSP, return_address), iced(RAX));
    // Every way here has the carry clear.
    out.buffer.bind(no_copy);
    if keeps_flags {
        out.restore(&[RAX]);
        out.flags_from_rax(true);
    }
    out.restore(&[RAX, RCX, RDX]);
    emit!(out, Retnq_imm16, RED_ZONE + 8);
}
