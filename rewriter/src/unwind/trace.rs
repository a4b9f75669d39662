//! Works out a function's unwind rules at each instruction from those that hold at its calls.
//!
//! Apple's compact tables describe only the finished frame. Following the stack pointer from the
//! entry shows how much of that frame exists at each instruction.

use std::collections::BTreeMap;

use weavec_arch::{Address, Convention, Flow, Instruction, Operand, Operation, RegisterSet, Role};

/// From a frame pointer up to the canonical frame address.
const FRAME_RECORD: i32 = 16;

/// More kinds of state than this at a function's calls and jumps are not a compiler's.
const MOST_GUESSES: usize = 8;

/// A frame once its prologue has run. Offsets are from the canonical frame address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// `None` if it has a frame pointer.
    pub size: Option<i32>,
    /// Each saved register's column and place. There are fewer than 32.
    pub saves: Vec<(u16, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// How far the stack pointer is under the canonical frame address.
    depth: Option<i32>,
    has_frame_pointer: bool,
    /// A bit for each of the body's saves that is in place.
    pub saved: u32,
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub body: Body,
    /// Each holds from its address until the next.
    pub states: Vec<(Address, State)>,
    /// If not, the states are right only on entry and at calls.
    pub is_exact: bool,
}

impl State {
    fn on_entry(convention: &Convention) -> Self {
        Self {
            depth: Some(convention.entry_stack_depth as i32),
            has_frame_pointer: false,
            saved: 0,
        }
    }

    fn of(body: &Body) -> Self {
        Self {
            depth: body.size,
            has_frame_pointer: body.size.is_none(),
            saved: (1 << body.saves.len()) - 1,
        }
    }

    /// The canonical frame address: whether it is found from the frame pointer, and at what offset.
    pub fn cfa(self) -> (bool, i32) {
        match self.depth.filter(|_| !self.has_frame_pointer) {
            Some(depth) => (false, depth),
            None => (true, FRAME_RECORD),
        }
    }

    fn unwinds_like(self, other: Self) -> bool {
        (self.cfa(), self.saved) == (other.cfa(), other.saved)
    }
}

impl Trace {
    /// `code` is the whole function, in order and not empty.
    pub fn follow(code: &[Instruction], body: Body, convention: &Convention) -> Self {
        let mut tracer = Tracer {
            code,
            convention,
            body: &body,
            states: vec![None; code.len()],
            resumptions: Vec::new(),
            guesses: Vec::new(),
        };
        let is_exact = tracer.run().is_some();
        let mut states: Vec<_> = match is_exact {
            true => (code.iter().zip(tracer.states))
                .filter_map(|(it, state)| Some((it.address, state?)))
                .collect(),
            false => vec![
                (code[0].address, State::on_entry(convention)),
                (code[0].end(), State::of(&body)),
            ],
        };
        states.dedup_by(|next, kept| next.1.unwinds_like(kept.1));
        states.shrink_to_fit();
        Self {
            body,
            states,
            is_exact,
        }
    }
}

struct Tracer<'a> {
    code: &'a [Instruction],
    convention: &'a Convention,
    body: &'a Body,
    states: Vec<Option<State>>,
    /// What follows a call or a trap, with its state if control does come back.
    resumptions: Vec<(usize, State)>,
    /// The states at calls and indirect jumps, in which landing pads and `switch` arms start.
    guesses: Vec<State>,
}

/// The state before each instruction that is newly reached.
type Region = BTreeMap<usize, State>;

impl Tracer<'_> {
    fn run(&mut self) -> Option<()> {
        self.claim(self.explore(0, State::on_entry(self.convention))?)?;
        let mut orphans = 0..self.code.len();
        loop {
            while let Some((index, state)) = self.resumptions.pop() {
                let start = (index..self.code.len()).find(|&it| !self.is_padding(it));
                if let Some(region) = start.and_then(|start| self.explore(start, state)) {
                    self.claim(region)?;
                }
            }
            match orphans.find(|&it| self.states[it].is_none() && !self.is_padding(it)) {
                Some(orphan) => self.claim(self.guess(orphan)?)?,
                None => return Some(()),
            }
        }
    }

    fn is_padding(&self, index: usize) -> bool {
        self.code[index].role == Role::Padding
    }

    /// `None` if no state fits, or if several do and the choice would matter.
    fn guess(&self, orphan: usize) -> Option<Region> {
        let mut fitting = (self.guesses.iter()).filter_map(|&state| self.explore(orphan, state));
        let region = fitting.next()?;
        let frame =
            RegisterSet::from(self.convention.stack_pointer) | self.convention.frame_pointer;
        let names_frame = |&index: &usize| self.code[index].reads.intersects(frame);
        (!region.keys().any(names_frame) || fitting.next().is_none()).then_some(region)
    }

    fn claim(&mut self, region: Region) -> Option<()> {
        for (index, state) in region {
            self.states[index] = Some(state);
            let flow = self.code[index].flow;
            if flow.is_call() || flow == Flow::Trap {
                self.resumptions.push((index + 1, state));
            }
            if flow.is_call() || flow == Flow::IndirectJump {
                match self.guesses.iter_mut().find(|it| it.unwinds_like(state)) {
                    // Pushed arguments make a call deeper than the body.
                    Some(known) => known.depth = known.depth.min(state.depth),
                    None => self.guesses.push(state),
                }
            }
        }
        (self.guesses.len() <= MOST_GUESSES).then_some(())
    }

    /// Goes as far as calls. `None` if the code contradicts `state`.
    fn explore(&self, start: usize, state: State) -> Option<Region> {
        let (outside, inside) = (State::on_entry(self.convention), State::of(self.body));
        let (mut region, mut pending) = (Region::new(), vec![(start, state)]);
        while let Some((index, state)) = pending.pop() {
            let Some(instruction) = self.code.get(index) else {
                continue;
            };
            if let Some(known) = self.states[index].or(region.get(&index).copied()) {
                known.unwinds_like(state).then_some(())?;
                continue;
            }
            region.insert(index, state);
            match instruction.flow {
                Flow::Next => pending.push((index + 1, self.after(instruction, state)?)),
                Flow::Branch(_) => pending.push((index + 1, state)),
                Flow::Call(_) | Flow::IndirectCall => state.unwinds_like(inside).then_some(())?,
                Flow::Return => state.unwinds_like(outside).then_some(())?,
                Flow::Jump(_) | Flow::IndirectJump | Flow::Trap => {}
            }
            if let Some(target) = instruction.flow.jump_target() {
                match self.code.binary_search_by_key(&target, |it| it.address) {
                    Ok(target) => pending.push((target, state)),
                    // A jump to the very end is one that the compiler knew to be impossible.
                    Err(_) if target == self.code[self.code.len() - 1].end() => {}
                    Err(_) => state.unwinds_like(outside).then_some(())?,
                }
            }
        }
        Some(region)
    }

    fn after(&self, instruction: &Instruction, before: State) -> Option<State> {
        let (sp, fp) = (self.convention.stack_pointer, self.convention.frame_pointer);
        let offset_of = |operand: Operand| match operand.registers() {
            base if base == sp.into() => operand.displacement.checked_sub(before.depth?),
            base if base == fp.into() && before.has_frame_pointer => {
                Some(operand.displacement - FRAME_RECORD)
            }
            _ => None,
        };
        let access = instruction.access;
        let mut state = before;

        let stored = match instruction.operation {
            Operation::Push(_) => offset_of(Operand::at(sp, -8)).map(|start| (start, 8)),
            _ => (access.filter(|it| it.store))
                .and_then(|it| Some((offset_of(it.operand)?, i32::from(it.size)))),
        };
        if before.has_frame_pointer && instruction.changes.contains(fp) {
            // It is restored from the frame record, which shows where the stack pointer was.
            let record = access.filter(|it| it.operand.registers() == sp.into());
            state.depth = Some(FRAME_RECORD + record.map_or(0, |it| it.operand.displacement));
            state.has_frame_pointer = false;
        } else if let Operation::Compute { to, value } = instruction.operation {
            let sets_up = to == fp && offset_of(value) == Some(-FRAME_RECORD);
            state.has_frame_pointer |= sets_up && self.body.size.is_none();
        }

        let deeper = |by: i32| state.depth.and_then(|depth| depth.checked_add(by));
        state.depth = match instruction.operation {
            _ if !instruction.changes.contains(sp) => state.depth,
            Operation::Push(_) => deeper(8),
            Operation::Pop(_) => deeper(-8),
            Operation::Writeback { base, by } if base == sp => deeper(-by),
            Operation::Compute { value, .. } => offset_of(value).and_then(i32::checked_neg),
            // `leave`
            _ if before.has_frame_pointer && !state.has_frame_pointer => deeper(-8),
            _ => None,
        };
        for (bit, &(_, place)) in self.body.saves.iter().enumerate() {
            if state.depth.is_some_and(|depth| depth < -place) {
                state.saved &= !(1 << bit);
            } else if stored.is_some_and(|(start, size)| start <= place && place - size < start) {
                state.saved |= 1 << bit;
            }
        }
        (state.has_frame_pointer || state.depth.is_some_and(|depth| depth >= 0)).then_some(state)
    }
}
