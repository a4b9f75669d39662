//! A function's unwind rules at each address, and their restatement for its copy.

use std::rc::Rc;

use gimli::write::{CallFrameInstruction as Step, Expression};
use gimli::{AArch64, CfaRule, RegisterRule, UnwindContext, UnwindExpression};
use weavec_arch::buffer::FrameMark;
use weavec_arch::{Address, Convention, Register};

use super::{Frame, Frames, Rules, Trace};

/// Call frame instructions, each with the offset in the code at which it takes effect.
pub type Steps = Vec<(u32, Step)>;

#[derive(Clone, PartialEq)]
enum Cfa {
    Offset(gimli::Register, i32),
    Expression(Rc<Expression>),
}

#[derive(Clone)]
struct Row {
    start: Address,
    cfa: Cfa,
    /// For each saved register, the instruction that says where it is.
    rules: Rc<Vec<(gimli::Register, Step)>>,
    arguments_size: u32,
    /// The return address carries a signature.
    is_signed: bool,
}

/// Sorted, and never empty.
pub struct Rows(Vec<Row>);

impl Rows {
    /// The rules on entry to a function, which every new description starts from.
    pub fn on_entry(convention: &Convention) -> Self {
        let depth = convention.entry_stack_depth as i32;
        let return_address = gimli::Register(convention.return_address_column);
        let pushed = (depth != 0).then_some((return_address, Step::Offset(return_address, -depth)));
        Self(vec![Row {
            start: Address(0),
            cfa: Cfa::Offset(column(convention.stack_pointer), depth),
            rules: Rc::new(pushed.into_iter().collect()),
            arguments_size: 0,
            is_signed: false,
        }])
    }

    pub(super) fn entry_steps(convention: &Convention) -> Vec<Step> {
        let cfa = Step::Cfa(
            column(convention.stack_pointer),
            convention.entry_stack_depth as i32,
        );
        let entry = Self::on_entry(convention);
        [cfa]
            .into_iter()
            .chain(entry.0[0].rules.iter().map(|(_, step)| step.clone()))
            .collect()
    }

    /// `None` if the rules cannot be read, or would not hold at another address.
    pub fn read(
        frames: &Frames,
        frame: &Frame,
        convention: &Convention,
        context: &mut UnwindContext<usize>,
    ) -> Option<Self> {
        let description = match &frame.rules {
            Rules::Described(at) => frames.parse(*at).ok()?,
            Rules::Traced(trace) => return Some(Self::traced(trace, convention)),
        };
        let return_address = description.cie().return_address_register().0;
        let mut table = description
            .rows(&frames.section, &frames.bases, context)
            .ok()?;
        let expression = |expression: &UnwindExpression<usize>| {
            let parsed = expression.get(&frames.section).ok()?;
            let mut operations = parsed.operations(description.cie().encoding());
            while let Some(operation) = operations.next().ok()? {
                if matches!(operation, gimli::Operation::RegisterOffset { register, .. } if register.0 == return_address)
                {
                    return None;
                }
            }
            Some(Expression::raw(parsed.0.to_vec()))
        };

        let mut rows: Vec<Row> = Vec::new();
        let mut rules = Vec::new();
        while let Some(row) = table.next_row().ok()? {
            rules.clear();
            let mut is_signed = false;
            for (register, rule) in row.registers() {
                match (*register, rule) {
                    (AArch64::RA_SIGN_STATE, RegisterRule::Constant(state)) => {
                        is_signed = *state != 0
                    }
                    _ => rules.push((*register, restate(*register, rule, expression)?)),
                }
            }
            let unchanged = rows
                .last()
                .map(|last| &last.rules)
                .filter(|last| ***last == rules);
            rows.push(Row {
                start: Address(row.start_address()),
                cfa: match row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset } => {
                        Cfa::Offset(*register, (*offset).try_into().ok()?)
                    }
                    CfaRule::Expression(cfa) => Cfa::Expression(Rc::new(expression(cfa)?)),
                },
                rules: unchanged.cloned().unwrap_or_else(|| Rc::new(rules.clone())),
                arguments_size: row.saved_args_size().try_into().ok()?,
                is_signed,
            });
        }
        (return_address == convention.return_address_column && !rows.is_empty())
            .then_some(Self(rows))
    }

    fn traced(trace: &Trace, convention: &Convention) -> Self {
        let on_entry = Self::on_entry(convention).0.remove(0);
        let rows = trace.states.iter().map(|&(start, state)| {
            let saves = (0..)
                .zip(&trace.body.saves)
                .filter(|(bit, _)| state.saved >> bit & 1 != 0);
            let saves = saves.map(|(_, &(column, at))| {
                (
                    gimli::Register(column),
                    Step::Offset(gimli::Register(column), at),
                )
            });
            Row {
                start,
                cfa: match state.cfa() {
                    (true, offset) => Cfa::Offset(column(convention.frame_pointer), offset),
                    (false, offset) => Cfa::Offset(column(convention.stack_pointer), offset),
                },
                rules: Rc::new(on_entry.rules.iter().cloned().chain(saves).collect()),
                ..on_entry
            }
        });
        Self(rows.collect())
    }

    fn at(&self, address: Address) -> &Row {
        &self.0[self
            .0
            .partition_point(|row| row.start <= address)
            .saturating_sub(1)]
    }

    /// The canonical frame address at `address`, as a general register plus an offset.
    pub fn cfa(&self, address: Address) -> Option<(Register, i64)> {
        match self.at(address).cfa {
            Cfa::Offset(gimli::Register(number @ ..32), offset) => {
                Some((Register(number as u8), offset.into()))
            }
            _ => None,
        }
    }

    /// Whether it starts a process or a thread, and so has no caller.
    pub fn is_outermost(&self) -> bool {
        let mut rules = self.0.iter().take(2).flat_map(|row| row.rules.iter());
        rules.any(|(_, rule)| matches!(rule, Step::Undefined(_)))
    }

    /// The lowest place, from the canonical frame address, where any register is saved. `None` if
    /// some rule is more than that.
    pub fn lowest_save(&self) -> Option<i64> {
        let mut rules = self.0.iter().flat_map(|row| row.rules.iter());
        rules.try_fold(0, |lowest, (_, rule)| match rule {
            Step::Offset(_, offset) => Some(i64::from(*offset).min(lowest)),
            Step::SameValue(_) => Some(lowest),
            _ => None,
        })
    }

    /// Each register's column with each place, from the canonical frame address, where it is saved.
    pub fn saves(&self) -> impl Iterator<Item = (u16, i64)> {
        let rules = self.0.iter().flat_map(|row| row.rules.iter());
        rules.filter_map(|(register, rule)| match rule {
            Step::Offset(_, offset) => Some((register.0, i64::from(*offset))),
            _ => None,
        })
    }

    /// The rules for a frame whose saves, and the frame pointer that points among them, lie lower.
    pub fn with_saves_moved(&self, down: i32, convention: &Convention) -> Self {
        let mut rows = self.0.clone();
        for row in rows.iter_mut().filter(|_| down != 0) {
            if let Cfa::Offset(register, offset) = &mut row.cfa
                && *register == column(convention.frame_pointer)
            {
                *offset += down;
            }
            for (_, rule) in Rc::make_mut(&mut row.rules) {
                if let Step::Offset(_, offset) = rule {
                    *offset -= down;
                }
            }
        }
        Self(rows)
    }

    /// Describes code that runs in the frames that `marks` name.
    pub fn steps(&self, marks: &[FrameMark], convention: &Convention) -> Steps {
        let mut steps = Steps::new();
        let mut current = Self::on_entry(convention).0.remove(0);
        let same_offset = |left: &FrameMark, right: &FrameMark| left.offset == right.offset;
        for mark in marks.chunk_by(same_offset).filter_map(<[_]>::last) {
            let mut row = self.at(mark.original).clone();
            if let Cfa::Offset(register, offset) = &mut row.cfa
                && *register == column(convention.stack_pointer)
            {
                *offset = offset.wrapping_add(mark.grown + mark.spilled);
            }
            if let Some(depth) = mark.link_depth {
                row.find_link_at(mark.spilled - depth, convention);
            }
            difference(&current, &row, |step| steps.push((mark.offset, step)));
            current = row;
        }
        steps.shrink_to_fit();
        steps
    }
}

impl Row {
    /// The link register's value now lies this far above the stack pointer.
    fn find_link_at(&mut self, offset: i32, convention: &Convention) {
        let link = gimli::Register(convention.return_address_column);
        let is_elsewhere =
            |(register, rule): &(_, Step)| *register == link && !matches!(rule, Step::SameValue(_));
        if !self.rules.iter().any(is_elsewhere) {
            let sp = column(convention.stack_pointer);
            let rule = match self.cfa {
                Cfa::Offset(base, cfa) if base == sp => Step::Offset(link, offset - cfa),
                _ => {
                    let mut place = Expression::new();
                    place.op_breg(sp, offset.into());
                    Step::Expression(link, place)
                }
            };
            let rules = Rc::make_mut(&mut self.rules);
            rules.retain(|(register, _)| *register != link);
            rules.push((link, rule));
        }
    }
}

fn column(register: Register) -> gimli::Register {
    gimli::Register(register.0.into())
}

fn restate(
    register: gimli::Register,
    rule: &RegisterRule<usize>,
    expression: impl Fn(&UnwindExpression<usize>) -> Option<Expression>,
) -> Option<Step> {
    Some(match rule {
        RegisterRule::Undefined => Step::Undefined(register),
        RegisterRule::SameValue => Step::SameValue(register),
        RegisterRule::Offset(offset) => Step::Offset(register, (*offset).try_into().ok()?),
        RegisterRule::ValOffset(offset) => Step::ValOffset(register, (*offset).try_into().ok()?),
        RegisterRule::Register(holder) => Step::Register(register, *holder),
        RegisterRule::Expression(place) => Step::Expression(register, expression(place)?),
        RegisterRule::ValExpression(value) => Step::ValExpression(register, expression(value)?),
        RegisterRule::Architectural | RegisterRule::Constant(_) => return None,
    })
}

fn difference(from: &Row, to: &Row, mut push: impl FnMut(Step)) {
    match (&from.cfa, &to.cfa) {
        (old, new) if old == new => {}
        (Cfa::Offset(old, _), Cfa::Offset(new, offset)) if old == new => {
            push(Step::CfaOffset(*offset));
        }
        (_, Cfa::Offset(register, offset)) => push(Step::Cfa(*register, *offset)),
        (_, Cfa::Expression(expression)) => push(Step::CfaExpression((**expression).clone())),
    }
    if !Rc::ptr_eq(&from.rules, &to.rules) {
        for (register, _) in from.rules.iter() {
            if to.rules.iter().all(|(kept, _)| kept != register) {
                push(Step::Restore(*register));
            }
        }
        for rule in to.rules.iter().filter(|rule| !from.rules.contains(rule)) {
            push(rule.1.clone());
        }
    }
    if from.is_signed != to.is_signed {
        push(Step::NegateRaState);
    }
    if from.arguments_size != to.arguments_size {
        push(Step::ArgsSize(to.arguments_size));
    }
}
