//! Checks the accesses whose place or size is known only as they run, or that no probe covers.

use weavec_loader::abi::Entry;

use super::emitter::Emitter;
use super::gather::Gather;
use super::scalable::{Broadcast, Contiguous};
use super::word::*;
use super::{encode, memory};
use crate::{Access, Operand};

pub fn check(out: &mut Emitter, word: Word, access: &Access) {
    if let Some(contiguous) = Contiguous::of(word) {
        return contiguous.check(out);
    } else if let Some(gather) = Gather::of(word) {
        return gather.check(out);
    }
    let [start, length, spare] = [x(0), x(1), IP0];
    let (operand, store) = (access.operand, access.store);
    out.call_runtime(Entry::Range { store }, |out| {
        if memory::is_authenticated(word) {
            let displacement = 0;
            out.address(
                start,
                out.rebased(Operand {
                    displacement,
                    ..operand
                }),
            );
            out.push(encode::strip_signature(start));
            out.add(start, start, operand.displacement);
        } else {
            out.address(start, out.rebased(operand));
        }

        if memory::clears_line(word) {
            // The processor gives the log of the line's size, in words.
            out.push(encode::line_size_log(spare));
            out.set(length, 4);
            out.push(encode::shift_left(length, length, spare));
            out.add(spare, length, -1);
            out.push(encode::and_not(start, start, spare));
        } else if let Some(broadcast) = Broadcast::of(word) {
            broadcast.set_length(out, length);
        } else {
            out.set(length, access.size.into());
        }
    });
}
