//! Finds the cheapest place for one check.

use weavec_arch::{Access, Check, Filter, Flow, Operand, Operation, RegisterSet, Role};

use super::Planner;

impl Planner<'_> {
    /// The instruction that the check of the access at `index` is to precede.
    pub(super) fn place(
        &self,
        index: usize,
        access: &Access,
        block_start: usize,
        check: &mut Check,
    ) -> usize {
        if self.can_test_value(index, access) {
            check.filter = Filter::Value;
        } else if let Some((before, operand)) = self.hoist(index, block_start, check.shape.operand)
        {
            check.shape.operand = operand;
            return before;
        }
        index
    }

    fn can_test_value(&self, index: usize, access: &Access) -> bool {
        let function = self.analysis.function;
        let frame = function.cfa_register(index);
        self.filter == Filter::Memory
            // The value that is loaded says nothing of a mirror.
            && function.instructions[index].access == Some(*access)
            && !access.store
            && access.size <= 8
            && function.instructions[index].flow == Flow::Next
            && function.next(index).is_some()
            && !function.instructions[index]
                .changes
                .intersects(frame.into())
            && !self.needs_flags_kept(index)
            && !self.frame.edits.contains_key(&index)
    }

    fn needs_flags_kept(&self, index: usize) -> bool {
        self.avoids_flags && (self.analysis.live.before(index)).intersects(RegisterSet::FLAGS)
    }

    /// The nearest place at or before `index` where no flags need saving, and the operand there.
    fn hoist(
        &self,
        mut index: usize,
        block_start: usize,
        mut operand: Operand,
    ) -> Option<(usize, Operand)> {
        const FURTHEST: usize = 32;
        let earliest = block_start.max(index.saturating_sub(FURTHEST));
        while self.needs_flags_kept(index) {
            index = index.checked_sub(1).filter(|&index| index >= earliest)?;
            let passed = &self.analysis.function.instructions[index];
            let is_edited = |index| {
                self.frame.edits.get(&index).is_some_and(|edit| {
                    !edit.before.is_empty()
                        || !edit.after.is_empty()
                        || passed.changes.intersects(operand.registers())
                })
            };
            if passed.flow.is_call() || passed.role == Role::Barrier || is_edited(index) {
                return None;
            }
            if passed.changes.intersects(operand.registers()) {
                let Operation::Compute { to, value } = passed.operation else {
                    return None;
                };
                operand = operand.substitute(to, &value)?;
            }
        }
        Some((index, operand))
    }
}
