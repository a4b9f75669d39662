//! Writes the descriptions of the added code, and one search table over old and new.

use std::ops::Range;

use gimli::constants::*;
use gimli::write::{
    Address as Value, CallFrameInstruction as Step, CommonInformationEntry, EhFrame, EndianVec,
    Expression, FrameDescriptionEntry, FrameTable, Result, Writer,
};
use gimli::{Encoding, Format, LittleEndian, Pointer};
use weavec_arch::{Address, Convention, StubUnwinding};

use super::{Frames, Rows, Steps};
use crate::program::size;

const RELATIVE: DwEhPe = DwEhPe(DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0);

#[derive(Default)]
pub struct FrameCopy {
    pub range: Range<Address>,
    pub steps: Steps,
    pub personality: Option<Pointer>,
    pub exception_table: Option<Address>,
    pub is_signal_frame: bool,
}

pub struct FrameWriter {
    table: FrameTable,
    /// Where the descriptions will lie.
    address: Address,
    common: CommonInformationEntry,
    return_address: gimli::Register,
}

impl FrameWriter {
    pub fn new(address: Address, convention: &Convention) -> Self {
        let encoding = Encoding {
            address_size: 8,
            format: Format::Dwarf32,
            version: 1,
        };
        let return_address = gimli::Register(convention.return_address_column);
        let mut common = CommonInformationEntry::new(encoding, 1, -1, return_address);
        common.fde_address_encoding = RELATIVE;
        Rows::entry_steps(convention)
            .into_iter()
            .for_each(|step| common.add_instruction(step));
        Self {
            table: FrameTable::default(),
            address,
            common,
            return_address,
        }
    }

    /// gimli takes the section to start at zero.
    fn value(&self, address: Address) -> Value {
        Value::Constant((address - self.address) as u64)
    }

    pub fn add(&mut self, frame: FrameCopy) {
        if frame.range.is_empty() {
            return;
        }
        let mut common = self.common.clone();
        common.signal_trampoline = frame.is_signal_frame;
        common.lsda_encoding = frame.exception_table.map(|_| RELATIVE);
        common.personality = frame.personality.map(|pointer| match pointer {
            Pointer::Direct(at) => (RELATIVE, self.value(Address(at))),
            Pointer::Indirect(at) => (RELATIVE | DW_EH_PE_indirect, self.value(Address(at))),
        });
        let mut description =
            FrameDescriptionEntry::new(self.value(frame.range.start), size(&frame.range) as u32);
        description.lsda = frame.exception_table.map(|table| self.value(table));
        for (offset, step) in frame.steps {
            description.add_instruction(offset, step);
        }
        let common = self.table.add_cie(common);
        self.table.add_fde(common, description);
    }

    /// A stub unwinds as if a signal had interrupted the code that it resumes.
    pub fn add_stubs(&mut self, stubs: Range<Address>, thunks: Range<Address>, how: StubUnwinding) {
        let resume = Step::ValExpression(
            self.return_address,
            Expression::raw(how.stub_return_address),
        );
        let steps = vec![
            (0, Step::CfaExpression(Expression::raw(how.stub_cfa))),
            (0, resume),
        ];
        self.add(FrameCopy {
            range: stubs,
            steps,
            is_signal_frame: true,
            ..FrameCopy::default()
        });

        let mut steps = vec![(0, Step::CfaExpression(Expression::raw(how.thunk_cfa)))];
        steps
            .extend((how.thunk_return_offset).map(|at| (0, Step::Offset(self.return_address, at))));
        self.add(FrameCopy {
            range: thunks,
            steps,
            ..FrameCopy::default()
        });
    }

    /// The descriptions, and the search table, which must lie right after them.
    pub fn finish(self, original: &Frames) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut section = EhFrame(EndianVec::new(LittleEndian));
        self.table.write_eh_frame(&mut section)?;
        section.write_u32(0)?;
        let descriptions = section.0.into_vec();

        let added = Frames::of_section(self.address, &descriptions).expect("gimli reads its own");
        let frames = original
            .all
            .iter()
            .chain(&added.all)
            .filter(|frame| !frame.range.is_empty());
        let mut entries: Vec<_> = frames
            .filter_map(|frame| Some((frame.range.start, frame.description()?)))
            .collect();
        entries.sort();

        let address = self.address + descriptions.len() as u64;
        let mut search = EndianVec::new(LittleEndian);
        search.write(&[
            1,
            RELATIVE.0,
            DW_EH_PE_udata4.0,
            (DW_EH_PE_datarel | DW_EH_PE_sdata4).0,
        ])?;
        search.write_sdata(self.address - (address + 4), 4)?;
        search.write_u32(entries.len() as u32)?;
        for (start, description) in entries {
            search.write_sdata(start - address, 4)?;
            search.write_sdata(description - address, 4)?;
        }
        Ok((descriptions, search.into_vec()))
    }
}
