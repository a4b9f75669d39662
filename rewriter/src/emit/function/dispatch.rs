//! Writes jumps through tables: the guard, the table's copy, and the cold code behind both.

use std::collections::HashMap;

use weavec_arch::buffer::{Label, Target};
use weavec_arch::{
    Address, Assembler, Dispatch, DispatchGuard, Register, RegisterSet, TableFormat, TableLoad,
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
        let key = (*table, dispatch.target_register, dispatch.entry_register);
        let known = self.table_numbers.get(&key).copied();
        let request = TableLoad {
            dispatch: *dispatch,
            original: self.analysis.jumps.tables[*table].address,
            copy: Target::Table(known.unwrap_or(self.tables.len() as u32)),
            guard: *guard,
            otherwise: self.out.buffer().new_label(),
        };
        let (instructions, live) = (&self.analysis.function.instructions, &self.analysis.live);
        if !(self.out).load_from_table(&instructions[load], &request, live.dead_before(load)) {
            return false;
        }
        if *guard != DispatchGuard::default() {
            let start = request.otherwise;
            self.cold.push(Cold::Dispatch { start, load, jump });
        }
        if known.is_none() {
            self.table_numbers.insert(key, self.tables.len() as u32);
            self.copy_table(*table, dispatch, jump);
        }
        true
    }

    fn copy_table(&mut self, table: usize, dispatch: &Dispatch, jump: usize) {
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
