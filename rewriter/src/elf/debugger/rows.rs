//! The line table of one unit of the input, with every row: a breakpoint may be set on any.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gimli::UnitRef;

use super::Reader;

#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    pub file: u64,
    pub line: u64,
    pub is_statement: bool,
}

/// By address.
pub struct Rows(Vec<Row>);

impl Rows {
    /// As far as they can be read.
    pub fn of(unit: UnitRef<Reader>) -> Self {
        let mut all = Vec::new();
        let mut rows = unit.line_program.clone().map(|program| program.rows());
        let mut is_discarded = None;
        while let Some(Ok(Some((_, row)))) = rows.as_mut().map(|it| it.next_row()) {
            // The linker leaves the rows of code that it dropped at address zero.
            if !*is_discarded.get_or_insert(row.address() == 0) && !row.end_sequence() {
                all.push(Row {
                    address: row.address(),
                    file: row.file_index(),
                    line: row.line().map_or(0, u64::from),
                    is_statement: row.is_stmt(),
                });
            }
            is_discarded.take_if(|_| row.end_sequence());
        }
        all.sort_by_key(|row| row.address);
        Self(all)
    }

    pub fn within(&self, range: Range<u64>) -> &[Row] {
        let before = |address| self.0.partition_point(|row| row.address < address);
        &self.0[before(range.start)..before(range.end.max(range.start))]
    }
}

pub fn path_of(unit: UnitRef<Reader>, file: u64) -> Option<PathBuf> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(file)?;
    let folder = file
        .directory(header)
        .filter(|_| file.directory_index() != 0);
    let names = folder.into_iter().chain([file.path_name()]);
    let parts = (unit.comp_dir.into_iter()).chain(names.flat_map(|it| unit.attr_string(it)));
    Some(parts.map(|it| OsStr::from_bytes(it.slice())).collect())
}
