//! Finds unwinding rules through a Mach-O image's `__unwind_info`.

use super::eh_frame::rule_in_entry;
use super::rule::{Base, Rule, Saved};
use crate::mach::compact::{self, Frame};
use crate::module::Module;
use crate::os;

/// The rule for the frame that is executing the instruction at `address`.
pub fn rule_at(address: usize) -> Option<Rule> {
    if os::is_signal_return(address.wrapping_add(1)) {
        return Some(Rule::SIGNAL);
    }
    let image = Module::at(address)?.image();
    let offset = u32::try_from(address - image.base()).ok()?;
    let entry = compact::look_up(image.section("__TEXT", "__unwind_info")?, offset)?;
    let (frame, return_address) = if cfg!(target_arch = "aarch64") {
        (compact::arm64_frame(entry.encoding), None)
    } else {
        let code = (image.base() + entry.start as usize) as *const u32;
        // SAFETY: the encoding leads to an operand in the function's prologue.
        let immediate = |at| Some(unsafe { code.byte_add(at).read_unaligned() });
        (compact::x86_64_frame(entry.encoding, immediate), Some(-8))
    };
    match frame? {
        Frame::Linked => {
            let (return_address, fp) = (Some(-8), Some(-16));
            Rule::new(Base::FramePointer, 16, Saved { return_address, fp })
        }
        Frame::Sized { bytes, fp } => Rule::new(
            Base::StackPointer,
            bytes.into(),
            Saved { return_address, fp },
        ),
        Frame::Dwarf(hint) => {
            let section = image.section("__TEXT", "__eh_frame")?;
            let found = compact::find_entry(section, hint as usize, address)?;
            // SAFETY: the image's own index led there.
            unsafe { rule_in_entry(section.as_ptr().addr() + found, address) }
        }
    }
}
