//! Finds the loads of the stack protector's value, where that is an imported variable.

use weavec_arch::{Address, Flow, Instruction, Operand, Operation, Register};

/// `slot` is the word that holds the variable's address.
pub fn mark_loads(code: &mut [Instruction], slot: Address) {
    for index in 0..code.len() {
        let holder = match code[index].operation {
            Operation::Load { to } if code[index].reference == Some(slot) => Some((index, to)),
            Operation::Page { to, distance } => {
                let offset = slot - code[index].address.offset(distance.into());
                (offset.try_into().ok()).and_then(|offset| load_through(code, index, to, offset))
            }
            _ => None,
        };
        if let Some((load, to)) = holder.and_then(|(at, holder)| load_through(code, at, holder, 0))
        {
            code[load].operation = Operation::Canary { to };
        }
    }
}

/// The next use of `base` after the instruction at `index`, if it loads the word at `offset`.
fn load_through(
    code: &[Instruction],
    index: usize,
    base: Register,
    offset: i32,
) -> Option<(usize, Register)> {
    const NEARBY: usize = 16;
    let following = (index + 1..code.len()).take(NEARBY);
    let mut straight = following.take_while(|&it| code[it].flow == Flow::Next);
    let user = straight.find(|&it| (code[it].reads | code[it].changes).contains(base))?;
    let (Operation::Load { to }, Some(access)) = (code[user].operation, code[user].access) else {
        return None;
    };
    (access.size == 8 && access.operand == Operand::at(base, offset)).then_some((user, to))
}
