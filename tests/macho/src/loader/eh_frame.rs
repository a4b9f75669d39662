//! Gives Linux's unwinders what libunwind would find in a Mach-O image: an `.eh_frame_hdr` that
//! leads to the image's own FDEs, and to a new one for each compact encoding.

use anyhow::Result;
use gimli::constants::{
    DW_CFA_def_cfa, DW_CFA_offset_extended, DW_EH_PE_datarel, DW_EH_PE_indirect, DW_EH_PE_pcrel,
    DW_EH_PE_sdata4, DW_EH_PE_udata4,
};
use weavec_test_macho::compact::Frame;
use weavec_test_macho::file::File;
use weavec_test_macho::unwind::{Entry, Found, Tables};

use super::machine::RETURN_ADDRESS;

const RELATIVE: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;

/// The index and the new records, for the image's link-time `address`.
pub fn build(image: &File<'_>, address: u64) -> Result<Vec<u8>> {
    let tables = Tables::read(image)?;
    let mut rows = Vec::new();
    for fde in &tables.fdes {
        let start = fde.initial_address();
        if matches!(tables.find(start)?, Some(Found::Dwarf(it)) if it.offset() == fde.offset()) {
            rows.push([start, tables.eh_frame_address + fde.offset() as u64]);
        }
    }
    let entries = tables.compact_entries()?;
    let records_address = address + 12 + 8 * (rows.len() + entries.len()) as u64;
    let mut records = Writer::at(records_address);
    for entry in &entries {
        rows.push([
            entry.code.start,
            records.describe(entry, &Frame::of(entry, image)?),
        ]);
    }
    records.word(0);
    rows.sort();

    let mut index = Writer::at(address);
    let row_format = DW_EH_PE_datarel.0 | DW_EH_PE_sdata4.0;
    index
        .bytes
        .extend([1, RELATIVE, DW_EH_PE_udata4.0, row_format]);
    index.pointer(records_address);
    index.word(rows.len() as u64);
    (rows.as_flattened().iter()).for_each(|target| index.word(target.wrapping_sub(address)));
    Ok([index.bytes, records.bytes].concat())
}

struct Writer {
    start: u64,
    bytes: Vec<u8>,
}

impl Writer {
    fn at(start: u64) -> Self {
        let bytes = Vec::new();
        Self { start, bytes }
    }

    fn here(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn word(&mut self, value: u64) {
        self.bytes.extend((value as u32).to_le_bytes());
    }

    fn pointer(&mut self, target: u64) {
        self.word(target.wrapping_sub(self.here()));
    }

    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Writes a CIE or an FDE, and gives its address.
    fn record(&mut self, body: impl FnOnce(&mut Self)) -> u64 {
        let (address, mut inner) = (self.here(), Self::at(self.here() + 4));
        body(&mut inner);
        inner.bytes.resize(inner.bytes.len().next_multiple_of(4), 0);
        self.word(inner.bytes.len() as u64);
        self.bytes.extend(inner.bytes);
        address
    }

    /// Gives the address of the FDE.
    fn describe(&mut self, entry: &Entry, frame: &Frame) -> u64 {
        let handlers = entry.personality.zip(entry.lsda);
        let cie = self.record(|out| {
            out.word(0);
            out.bytes.push(1);
            (out.bytes).extend(handlers.map_or(&b"zR\0"[..], |_| b"zPLR\0"));
            let minus_a_word = 0x78;
            out.bytes.extend([1, minus_a_word, RETURN_ADDRESS.0 as u8]);
            out.number(handlers.map_or(1, |_| 7));
            if let Some((personality, _)) = handlers {
                out.bytes.push(DW_EH_PE_indirect.0 | RELATIVE);
                out.pointer(personality);
                out.bytes.push(RELATIVE);
            }
            out.bytes.push(RELATIVE);
        });
        self.record(|out| {
            out.word(out.here() - cie);
            out.pointer(entry.code.start);
            out.word(entry.code.end - entry.code.start);
            out.number(handlers.map_or(0, |_| 4));
            handlers.inspect(|&(_, lsda)| out.pointer(lsda));
            let cfa = (DW_CFA_def_cfa, frame.base, frame.size);
            let saves = frame
                .saved
                .iter()
                .map(|it| (DW_CFA_offset_extended, it.0, it.1));
            for (operation, register, operand) in saves.chain([cfa]) {
                out.bytes.extend([operation.0, register.0 as u8]);
                out.number(operand);
            }
        })
    }
}
