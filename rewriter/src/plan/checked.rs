//! The accesses that have been checked on every way to an instruction, with nothing since that
//! could have freed their memory.

use weavec_arch::{Access, Instruction, Operand, Operation, RegisterSet, Role};
use weavec_loader::abi::{MIN_REDZONE, WORD};

const MOST_REMEMBERED: usize = 24;

#[derive(Clone, Copy, PartialEq)]
struct Fact {
    /// The access's last byte, which is the one probed.
    last: Operand,
    size: u16,
    /// The check would not have passed a word that is only partly addressable.
    strict: bool,
    /// Its index in the plan, while it is certain to be followed by the current instruction.
    check: Option<usize>,
}

#[derive(Clone, Default)]
pub struct Checked(Vec<Fact>);

pub enum Cover {
    Whole,
    /// This earlier check would do, without its allowance for partly addressable words.
    IfStricter(usize),
    None,
}

fn last_byte(access: &Access) -> Operand {
    let displacement = access.operand.displacement + i32::from(access.size) - 1;
    Operand {
        displacement,
        ..access.operand
    }
}

impl Checked {
    /// What holds on each of several ways in.
    pub fn on_all<'a>(mut ways: impl Iterator<Item = &'a Self>) -> Self {
        let detached = |&fact: &Fact| Fact {
            check: None,
            ..fact
        };
        let first = ways.next().map_or(&[][..], |first| &first.0);
        let mut facts = Vec::from_iter(first.iter().map(detached));
        for way in ways {
            facts.retain(|&fact| way.0.iter().any(|other| detached(other) == fact));
        }
        Self(facts)
    }

    /// Forgets what rests on the `changed` registers, or everything if that is `None`.
    pub fn keep_unchanged(&mut self, changed: impl FnOnce() -> Option<RegisterSet>) {
        match (!self.0.is_empty()).then(changed).flatten() {
            Some(changed) => self.0.retain(|it| !it.last.registers().intersects(changed)),
            None => self.0.clear(),
        }
    }

    pub fn cover(&self, access: &Access) -> Cover {
        let last = last_byte(access);
        if self.encloses(last, access.size) {
            return Cover::Whole;
        }
        let mut cover = Cover::None;
        for fact in self
            .0
            .iter()
            .filter(|fact| fact.last == last && fact.size >= access.size)
        {
            if fact.strict || !access.store && access.size == fact.size {
                return Cover::Whole;
            }
            cover = fact
                .check
                .filter(|_| fact.size >= WORD)
                .map_or(cover, Cover::IfStricter);
        }
        cover
    }

    /// Whether checked bytes lie on both sides of `last`, too close for a redzone to fit between.
    fn encloses(&self, last: Operand, size: u16) -> bool {
        let beside = self.0.iter().filter(|fact| {
            Operand {
                displacement: last.displacement,
                ..fact.last
            } == last
        });
        let distances = beside.map(|fact| {
            (
                i64::from(fact.last.displacement) - i64::from(last.displacement),
                fact,
            )
        });
        // Of a word that may be partly addressable, only the first byte is certain.
        let doubtful = |fact: &Fact| {
            if fact.strict {
                0
            } else {
                i64::from(fact.size) - 1
            }
        };
        let below = distances
            .clone()
            .map(|(distance, _)| distance)
            .filter(|&distance| distance < 0)
            .max();
        let above = distances
            .filter(|(distance, fact)| distance - doubtful(fact) >= 0)
            .map(|(distance, _)| distance)
            .min();
        u32::from(size) <= MIN_REDZONE
            && below
                .zip(above)
                .is_some_and(|(below, above)| above - below <= MIN_REDZONE.into())
    }

    pub fn add(&mut self, access: &Access, strict: bool, check: Option<usize>) {
        self.remember(Fact {
            last: last_byte(access),
            size: access.size,
            strict,
            check,
        });
    }

    fn remember(&mut self, fact: Fact) {
        if self.0.len() == MOST_REMEMBERED {
            self.0.remove(0);
        }
        self.0.push(fact);
    }

    pub fn step(&mut self, instruction: &Instruction) {
        if instruction.flow.is_call() || instruction.role == Role::Barrier {
            return self.0.clear();
        }
        // After `to = from + n`, what was known of `from` is known of `to - n`.
        let mut renamed = Vec::new();
        if let Operation::Compute { to, value } = instruction.operation
            && let (Some(from), None) = (value.base, value.index)
        {
            let inverse = Operand::at(to, -value.displacement);
            let about_from = self.0.iter().filter(|fact| {
                let registers = fact.last.registers();
                registers.contains(from) && (from == to || !registers.contains(to))
            });
            renamed.extend(about_from.filter_map(|fact| {
                Some(Fact {
                    last: fact.last.substitute(from, &inverse)?,
                    ..*fact
                })
            }));
        }
        self.keep_unchanged(|| Some(instruction.changes));
        renamed.into_iter().for_each(|fact| self.remember(fact));
    }
}
