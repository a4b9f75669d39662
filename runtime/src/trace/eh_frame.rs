//! Derives unwinding rules from a module's `.eh_frame`, without allocating or locking.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EndianSlice, NativeEndian, Operation, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
};

use super::machine::{FRAME_POINTER, STACK_POINTER, VENDOR};
use super::rule::{Base, Rule, Saved};

/// Room for any table that a compiler or assembly programmer writes.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 48];
    type Stack = [UnwindTableRow<usize, Self>; 8];
}

/// The rule that the FDE at `entry_at` gives for the instruction at `address`.
///
/// # Safety
/// A module's own index led to `entry_at`.
pub unsafe fn rule_in_entry(entry_at: usize, address: usize) -> Option<Rule> {
    // A guarded image has two `.eh_frame`s, so the section is taken to start at this entry's CIE.
    // SAFETY: the index points at an entry, which starts with its length and the CIE's distance.
    let cie_distance = unsafe { ((entry_at + 4) as *const u32).read_unaligned() };
    let section_at = (entry_at + 4).checked_sub(cie_distance as usize)?;
    let mut section = EhFrame::from(table_at(section_at));
    section.set_vendor(VENDOR);
    let bases = BaseAddresses::default().set_eh_frame(section_at as u64);
    let offset = (entry_at - section_at).into();
    let entry = section
        .fde_from_offset(&bases, offset, EhFrame::cie_from_offset)
        .ok()?;
    if !entry.contains(address as u64) {
        return None;
    }
    if entry.is_signal_trampoline() {
        return Some(Rule::SIGNAL);
    }

    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry
        .unwind_info_for_address(&section, &bases, &mut context, address as u64)
        .ok()?;
    let return_address = match row.register(entry.cie().return_address_register()) {
        Some(RegisterRule::Offset(offset)) => Some(offset),
        None | Some(RegisterRule::SameValue) => None,
        _ => return None,
    };
    let fp = match row.register(FRAME_POINTER) {
        Some(RegisterRule::Offset(offset)) => Some(offset),
        _ => None,
    };
    let saved = Saved { return_address, fp };
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => match register {
            STACK_POINTER => Rule::new(Base::StackPointer, offset, saved),
            FRAME_POINTER => Rule::new(Base::FramePointer, offset, saved),
            _ => None,
        },
        CfaRule::Expression(expression) => {
            let expression = expression.get(&section).ok()?;
            let mut operations = expression.operations(entry.cie().encoding());
            let mut next = || operations.next().ok().flatten();
            match (next()?, next()?, next()) {
                (
                    Operation::RegisterOffset {
                        register: FRAME_POINTER,
                        offset,
                        ..
                    },
                    Operation::Deref { .. },
                    None,
                ) => Rule::new(Base::Realigned, offset, Saved { fp: None, ..saved }),
                _ => None,
            }
        }
    }
}

/// A table whose length only its contents give.
pub fn table_at(address: usize) -> EndianSlice<'static, NativeEndian> {
    // SAFETY: only the bytes that the module's own tables declare are read, as by its exceptions.
    let bytes = unsafe { core::slice::from_raw_parts(address as *const u8, u32::MAX as usize) };
    EndianSlice::new(bytes, NativeEndian)
}
