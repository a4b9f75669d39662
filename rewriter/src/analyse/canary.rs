//! Finds the loads of the stack protector's value, where that is an imported variable.

use weavec_arch::{Address, Flow, Instruction, Operation, Register};

/// `slot` is the word that holds the variable's address.
pub fn mark_loads(code: &mut [Instruction], slot: Address) {
    for index in 0..code.len() {
        let instruction = &code[index];
        let pointer_load = match instruction.operation {
            Operation::Page { distance, .. } => {
                let offset = slot - instruction.address.offset(distance.into());
                load_through_result(code, index, offset).map(|(load, _)| load)
            }
            _ => (instruction.access.is_some() && instruction.reference == Some(slot))
                .then_some(index),
        };
        if let Some((load, to)) = pointer_load.and_then(|it| load_through_result(code, it, 0)) {
            code[load].operation = Operation::Canary { to };
        }
    }
}

/// The next use of what the instruction at `index` yields, if that loads the word `offset` from it.
fn load_through_result(
    code: &[Instruction],
    index: usize,
    offset: i64,
) -> Option<(usize, Register)> {
    const NEARBY: usize = 16;
    let result = code[index].overwrites;
    let following = (index + 1..code.len()).take(NEARBY);
    let mut straight = following.take_while(|&it| code[it].flow == Flow::Next);
    let user = straight.find(|&it| (code[it].reads | code[it].changes).intersects(result))?;
    let (Operation::Load { to }, Some(access)) = (code[user].operation, code[user].access) else {
        return None;
    };
    let operand = access.operand;
    let is_plain = access.size == 8 && operand.index.is_none() && operand.registers() == result;
    (is_plain && i64::from(operand.displacement) == offset).then_some((user, to))
}
