//! Writes DWARF for the copies: their lines, their functions, and the calls inlined in those.
//!
//! It describes no variables, since a frame with redzones has moved them.

use std::collections::HashMap;

use addr2line::Context;
use gimli::write::{self, AttributeValue, EndianVec, FileId, LineProgram, LineString, UnitEntryId};
use gimli::{LittleEndian, Section as _, SectionId, UnitOffset, UnitRef};
use weavec_arch::Address;
use weavec_loader::name::Name;

use super::rows::{self, Row, Rows};
use super::{Copies, Reader};

type Frame<'a, 'b> = addr2line::Frame<'a, Reader<'b>>;

const ENCODING: gimli::Encoding = gimli::Encoding {
    address_size: 8,
    format: gimli::Format::Dwarf32,
    version: 4,
};

/// The sections that grow. `None` if no copy has a line.
pub fn extend(
    input: gimli::Dwarf<Reader<'_>>,
    copies: Copies,
) -> Option<[(SectionId, Vec<u8>); 4]> {
    let strings = input.debug_str.reader().slice();
    let mut sections = write::Sections::new(EndianVec::new(LittleEndian));
    for (section, old) in [
        (&mut sections.debug_info.0, input.debug_info.reader()),
        (&mut sections.debug_abbrev.0, input.debug_abbrev.reader()),
        (&mut sections.debug_line.0, input.debug_line.reader()),
    ] {
        write::Writer::write(section, old)
            .ok()
            .filter(|()| !old.is_empty())?;
    }
    let mut output = write::Dwarf::new();
    // This keeps the place of the old strings, since the table counts from its own start.
    if let Some((_, all_but_one)) = strings.split_last() {
        output.strings.add(vec![b'-'; all_but_one.len()]);
    }

    let context = Context::from_dwarf(input).ok()?;
    let (mut unit, mut end) = (None::<Unit>, copies.start);
    let (mut tables, mut previous) = (HashMap::new(), None);
    for (start, run) in copies.runs() {
        end = start + run.length.into();
        let source = context.find_dwarf_and_unit(run.original).skip_all_loads();
        let key = source.map(|it| it.header.offset().0);
        if let Some(done) = unit.take_if(|unit| Some(unit.key) != key) {
            output.units.add(done.finish(start));
        }
        let Some(source) = source else {
            continue;
        };
        let unit = unit.get_or_insert_with(|| Unit::new(source, start));
        let table = tables.entry(key).or_insert_with(|| Rows::of(source));
        let later = table.within(run.original + 1..run.original_at(run.end()));
        for original in [run.original]
            .into_iter()
            .chain(later.iter().map(|it| it.address))
        {
            // An instruction's rows go to its first check.
            if previous.replace(original) != Some(original) {
                let at = start + (original - run.original);
                let mut frames = context.find_frames(original).skip_all_loads().ok();
                let frames = Vec::from_iter(std::iter::from_fn(|| frames.as_mut()?.next().ok()?));
                unit.add_rows(at, source, table.within(original..original + 1), &frames);
                unit.add_scopes(at, &frames, &mut output.strings);
            }
        }
    }
    if let Some(last) = unit {
        output.units.add(last.finish(end));
    }
    (output.write(&mut sections).ok()).filter(|()| output.units.count() > 0)?;
    let mut all_strings = sections.debug_str.0.into_vec();
    all_strings[..strings.len()].copy_from_slice(strings);
    Some([
        (SectionId::DebugInfo, sections.debug_info.0.into_vec()),
        (SectionId::DebugAbbrev, sections.debug_abbrev.0.into_vec()),
        (SectionId::DebugLine, sections.debug_line.0.into_vec()),
        (SectionId::DebugStr, all_strings),
    ])
}

/// A stretch of copies from one unit of the input.
struct Unit {
    /// That unit's offset.
    key: usize,
    unit: write::Unit,
    start: Address,
    files: HashMap<String, FileId>,
    /// By their index in the input.
    numbered_files: HashMap<u64, Option<FileId>>,
    /// The file and line of the last row.
    row: Option<(FileId, u64)>,
    /// The function and the inlined calls in progress, outermost first, with their starts.
    scopes: Vec<(UnitOffset, UnitEntryId, Address)>,
}

fn constant(address: Address) -> write::Address {
    write::Address::Constant(address.0)
}

impl Unit {
    fn new(source: UnitRef<Reader>, start: Address) -> Self {
        let text = |text: Option<Reader>| {
            let text = text.filter(|it| !it.is_empty());
            text.map_or(b".".to_vec(), |it| it.to_vec())
        };
        let (folder, name) = (text(source.comp_dir), text(source.name));
        let mut lines = LineProgram::new(
            ENCODING,
            gimli::LineEncoding::default(),
            LineString::String(folder.clone()),
            None,
            LineString::String(name.clone()),
            None,
        );
        lines.begin_sequence(Some(constant(start)));
        let mut unit = write::Unit::new(ENCODING, lines);
        let root = unit.get_mut(unit.root());
        root.set(gimli::DW_AT_name, AttributeValue::String(name));
        root.set(gimli::DW_AT_comp_dir, AttributeValue::String(folder));
        let mut entries = source.entries();
        if let Ok(Some(first)) = entries.next_dfs()
            && let Some(gimli::AttributeValue::Language(it)) =
                first.attr_value(gimli::DW_AT_language)
        {
            root.set(gimli::DW_AT_language, AttributeValue::Language(it));
        }
        Self {
            key: source.header.offset().0,
            unit,
            start,
            files: HashMap::new(),
            numbered_files: HashMap::new(),
            row: None,
            scopes: Vec::new(),
        }
    }

    fn file(&mut self, path: &str) -> Option<FileId> {
        let known = self.files.get(path).copied();
        known.or_else(|| {
            let lines = &mut self.unit.line_program;
            let name = (!path.is_empty()).then(|| LineString::String(path.into()))?;
            let file = lines.add_file(name, lines.default_directory(), None);
            Some(*self.files.entry(path.into()).or_insert(file))
        })
    }

    fn place(&mut self, frame: &Frame) -> Option<(FileId, u64)> {
        let location = frame.location.as_ref()?;
        Some((
            self.file(location.file?)?,
            location.line.unwrap_or(0).into(),
        ))
    }

    /// `rows` are those of the instruction at `at`. Without any, it continues its frame's line.
    fn add_rows(&mut self, at: Address, source: UnitRef<Reader>, rows: &[Row], frames: &[Frame]) {
        for row in rows {
            let file = self.numbered_files.get(&row.file).copied();
            let file = file
                .unwrap_or_else(|| self.file(&rows::path_of(source, row.file)?.to_string_lossy()));
            self.numbered_files.insert(row.file, file);
            self.add_row(at, file.map(|file| (file, row.line)), row.is_statement);
        }
        if rows.is_empty() {
            let place = frames.first().and_then(|frame| self.place(frame));
            let place = place.or(self.row.map(|(file, _)| (file, 0)));
            self.add_row(at, place.filter(|_| place != self.row), true);
        }
    }

    fn add_row(&mut self, at: Address, place: Option<(FileId, u64)>, is_statement: bool) {
        if let Some((file, line)) = place {
            let row = self.unit.line_program.row();
            row.address_offset = (at - self.start) as u64;
            (row.file, row.line, row.is_statement) =
                (file, line.min(u32::MAX.into()), is_statement);
            self.unit.line_program.generate_row();
            self.row = place;
        }
    }

    /// From `at` on, the code is in these `frames`, innermost first.
    fn add_scopes(&mut self, at: Address, frames: &[Frame], strings: &mut write::StringTable) {
        let inwards = || frames.iter().rev();
        let pairs = self.scopes.iter().zip(inwards());
        let kept = pairs
            .take_while(|(open, it)| Some(open.0) == it.dw_die_offset)
            .count();
        self.close_scopes(kept, at);
        for (depth, frame) in inwards().enumerate().skip(kept) {
            let (Some(offset), Some(function)) = (frame.dw_die_offset, &frame.function) else {
                break;
            };
            let call = frames.get(frames.len() - depth);
            let call = call.and_then(|caller| self.place(caller));
            let id = match self.scopes.last() {
                Some(outer) => self.unit.add(outer.1, gimli::DW_TAG_inlined_subroutine),
                None => self.unit.add(self.unit.root(), gimli::DW_TAG_subprogram),
            };
            let (entry, name) = (self.unit.get_mut(id), Name::new(&function.name));
            let mut text = |text: String| AttributeValue::StringRef(strings.add(text));
            if name.full != name.symbol {
                entry.set(gimli::DW_AT_linkage_name, text(name.symbol));
            }
            entry.set(gimli::DW_AT_name, text(name.short));
            if let Some((file, line)) = call {
                entry.set(
                    gimli::DW_AT_call_file,
                    AttributeValue::FileIndex(Some(file)),
                );
                entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(line));
            }
            self.scopes.push((offset, id, at));
        }
    }

    fn close_scopes(&mut self, kept: usize, end: Address) {
        for (_, id, start) in self.scopes.split_off(kept) {
            self.set_extent(id, start, end);
        }
    }

    fn set_extent(&mut self, id: UnitEntryId, start: Address, end: Address) {
        let (entry, size) = (self.unit.get_mut(id), (end - start) as u64);
        entry.set(
            gimli::DW_AT_low_pc,
            AttributeValue::Address(constant(start)),
        );
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(size));
    }

    fn finish(mut self, end: Address) -> write::Unit {
        self.close_scopes(0, end);
        self.set_extent(self.unit.root(), self.start, end);
        (self.unit.line_program).end_sequence((end - self.start) as u64);
        self.unit
    }
}
