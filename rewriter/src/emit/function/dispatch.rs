//! Writes jumps through tables: the guard, the table's copy, and the cold code behind both.

use std::collections::HashMap;

use weavec_arch::buffer::{Label, Target};
use weavec_arch::{
    Address, Assembler, Dispatch, DispatchGuard, Register, RegisterSet, TableFormat,
};
use weavec_loader::address_map::RunKind;

use super::Writer;
use crate::analyse::Jump;
use crate::emit::TableCopy;

/// Code that goes after a part's body.
pub enum Cold {
    /// The original dispatch, for when its guard fails.
    Dispatch {
        start: Label,
        load: usize,
        jump: usize,
    },
    /// Gives registers the values that the original table would have left, and goes on.
    Landing {
        start: Label,
        jump: usize,
        target: Address,
        address: Option<Register>,
        entry: Option<(Register, i32)>,
    },
}

impl<S: Assembler> Writer<'_, S> {
    /// False, with nothing written, if the jump has to be translated after all.
    pub fn write_table_load(&mut self, load: usize, jump: usize) -> bool {
        let Jump::Table {
            dispatch,
            table,
            guard,
            ..
        } = &self.analysis.jumps.all[&jump]
        else {
            return false;
        };
        if *guard != DispatchGuard::default() {
            if self
                .analysis
                .live
                .before(load)
                .intersects(RegisterSet::FLAGS)
            {
                return false;
            }
            let start = self.out.buffer().new_label();
            self.out.guard_dispatch(dispatch, guard, start);
            self.cold.push(Cold::Dispatch { start, load, jump });
        }
        let key = (*table, dispatch.target_register, dispatch.entry_register);
        let number = match self.table_numbers.get(&key) {
            Some(&number) => number,
            None => self.copy_table(*table, dispatch, jump),
        };
        self.table_numbers.insert(key, number);
        let original = self.analysis.jumps.tables[*table].address;
        self.out.load_from_table(
            &self.analysis.function.instructions[load],
            original,
            Target::Table(number),
        );
        true
    }

    fn copy_table(&mut self, table: usize, dispatch: &Dispatch, jump: usize) -> u32 {
        let analysis = self.analysis;
        let table = &analysis.jumps.tables[table];
        let mut landings = HashMap::new();
        let mut entries = Vec::new();
        for &target in &table.targets {
            // A label's address is a value like any other, but what a relative table leaves
            // behind is the compiler's scratch unless this very function reads it.
            let live = match (analysis.function.index_of(target), table.format) {
                (Some(index), TableFormat::Absolute) => analysis.live.before(index),
                (Some(index), TableFormat::Relative) => analysis.read_here().before(index),
                (None, TableFormat::Absolute) => RegisterSet::ALL,
                (None, TableFormat::Relative) => RegisterSet::EMPTY,
            };
            let address = dispatch
                .target_register
                .filter(|&register| live.contains(register));
            let entry = dispatch
                .entry_register
                .filter(|&register| live.contains(register));
            entries.push(if address.is_none() && entry.is_none() {
                self.target(target)
            } else {
                Target::Label(*landings.entry(target).or_insert_with(|| {
                    let start = self.out.buffer().new_label();
                    let entry = entry.map(|register| (register, (target - table.address) as i32));
                    self.cold.push(Cold::Landing {
                        start,
                        jump,
                        target,
                        address,
                        entry,
                    });
                    start
                }))
            });
        }
        self.tables.push(TableCopy {
            original: table.address,
            format: table.format,
            entries,
        });
        self.tables.len() as u32 - 1
    }

    pub fn write_cold(&mut self) {
        let instructions = &self.analysis.function.instructions;
        for cold in std::mem::take(&mut self.cold) {
            match cold {
                Cold::Dispatch { start, load, jump } => {
                    self.out.buffer().bind(start);
                    for index in load..=jump {
                        self.mark_frame(index);
                        self.write_instruction(index);
                    }
                }
                Cold::Landing {
                    start,
                    jump,
                    target,
                    address,
                    entry,
                } => {
                    self.out.buffer().bind(start);
                    self.mark_frame(jump);
                    self.out
                        .buffer()
                        .start_run(instructions[jump].address, RunKind::Inserted);
                    address.inspect(|&register| self.out.set_address(register, target));
                    entry.inspect(|&(register, value)| self.out.set_constant(register, value));
                    self.out.jump(self.target(target));
                }
            }
        }
    }
}
