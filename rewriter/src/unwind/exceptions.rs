//! The table that tells a personality routine where a function's handlers are (the LSDA).
//!
//! Only its call sites name code. The actions and types after them are copied whole.

use std::collections::HashSet;
use std::ops::Range;

use gimli::write::{EndianVec, Writer};
use gimli::{DwEhPe, LittleEndian, Reader};
use weavec_arch::Address;

use super::{Bytes, Frame, bytes};
use crate::program::Program;

struct CallSite {
    range: Range<Address>,
    landing_pad: Option<Address>,
    action: u64,
}

pub struct ExceptionTable<'a> {
    call_sites: Vec<CallSite>,
    /// The actions, the types and the exception specifications.
    rest: &'a [u8],
    rest_address: Address,
    type_encoding: DwEhPe,
    /// Where the types lie in `rest`. They are numbered backwards from the end.
    types: Range<usize>,
}

fn read_value(reader: &mut Bytes, encoding: DwEhPe) -> Option<u64> {
    let value = match encoding.format() {
        gimli::DW_EH_PE_uleb128 => reader.read_uleb128(),
        gimli::DW_EH_PE_udata4 => reader.read_u32().map(u64::from),
        gimli::DW_EH_PE_sdata4 => reader.read_i32().map(|value| value as u64),
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => {
            reader.read_u64()
        }
        _ => return None,
    };
    value.ok()
}

fn type_size(encoding: DwEhPe) -> usize {
    if matches!(
        encoding.format(),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4
    ) {
        4
    } else {
        8
    }
}

impl<'a> ExceptionTable<'a> {
    /// `None` if it is not in the form that GCC, Clang and rustc write.
    pub fn read(program: &Program<'a>, frame: &Frame, address: Address) -> Option<Self> {
        let data = program.segments.from(address);
        let mut reader = bytes(data);
        let consumed = |reader: &Bytes| data.len() - reader.len();
        let movable = |encoding: DwEhPe| match encoding.application() {
            gimli::DW_EH_PE_pcrel => true,
            application => application == gimli::DW_EH_PE_absptr && !program.position_independent,
        };

        let mut pad_base = frame.range.start;
        let pad_base_encoding = DwEhPe(reader.read_u8().ok()?);
        if !pad_base_encoding.is_absent() {
            let relative = pad_base_encoding.application() == gimli::DW_EH_PE_pcrel;
            pad_base = if relative { address + 1 } else { Address(0) };
            pad_base += read_value(&mut reader, pad_base_encoding)?;
            movable(pad_base_encoding).then_some(())?;
        }
        let type_encoding = DwEhPe(reader.read_u8().ok()?);
        let mut types_end = None;
        if !type_encoding.is_absent() {
            movable(type_encoding).then_some(())?;
            let distance = reader.read_uleb128().ok()? as usize;
            types_end = Some(distance.checked_add(consumed(&reader))?);
        }

        let encoding = DwEhPe(reader.read_u8().ok()?);
        let length = reader.read_uleb128().ok()? as usize;
        let call_sites = read_call_sites(reader.split(length).ok()?, encoding, frame, pad_base)?;

        let rest_at = consumed(&reader);
        let types_end = types_end.map_or(Some(0), |end| end.checked_sub(rest_at))?;
        let (type_count, rest_length) = measure_rest(reader.slice(), &call_sites, types_end)?;
        let types_length = type_count.checked_mul(type_size(type_encoding))?;
        Some(Self {
            call_sites,
            rest: reader.slice().get(..rest_length)?,
            rest_address: address + rest_at as u64,
            type_encoding,
            types: types_end.checked_sub(types_length)?..types_end,
        })
    }

    pub fn landing_pads(&self) -> impl Iterator<Item = Address> {
        self.call_sites.iter().filter_map(|site| site.landing_pad)
    }

    /// Appends the table of the function's copy at `start` to `out`, which lies at `base`.
    /// `offset_from` gives the copy's offset for the code from an address on.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        base: Address,
        start: Address,
        offset_from: impl Fn(Address) -> u32,
        copy_of: impl Fn(Address) -> Address,
    ) -> gimli::write::Result<()> {
        // Pads are unsigned distances, and zero means none.
        let lowest_pad = self.landing_pads().map(&copy_of).min();
        let pad_base = lowest_pad
            .filter(|&pad| pad <= start)
            .map(|pad| pad.offset(-1));

        let mut sites = EndianVec::new(LittleEndian);
        for site in &self.call_sites {
            let (from, to) = (offset_from(site.range.start), offset_from(site.range.end));
            let pad = site
                .landing_pad
                .map_or(0, |pad| copy_of(pad) - pad_base.unwrap_or(start));
            for field in [from.into(), (to - from).into(), pad as u64, site.action] {
                sites.write_uleb128(field)?;
            }
        }
        let mut middle = EndianVec::new(LittleEndian);
        middle.write_u8(gimli::DW_EH_PE_uleb128.0)?;
        middle.write_uleb128(sites.len() as u64)?;
        middle.write(sites.slice())?;

        let mut head = EndianVec::new(LittleEndian);
        match pad_base {
            None => head.write_u8(gimli::DW_EH_PE_omit.0)?,
            Some(pad_base) => {
                head.write_u8((gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4).0)?;
                head.write_sdata(pad_base - (base + out.len() as u64 + 1), 4)?;
            }
        }
        head.write_u8(self.type_encoding.0)?;
        if !self.type_encoding.is_absent() {
            head.write_uleb128((middle.len() + self.types.end) as u64)?;
        }
        out.extend(head.slice().iter().chain(middle.slice()));

        let moved_by = base + out.len() as u64 - self.rest_address;
        let rest_at = out.len();
        out.extend(self.rest);
        if self.type_encoding.application() == gimli::DW_EH_PE_pcrel {
            let size = type_size(self.type_encoding);
            for entry in out[rest_at..][self.types.clone()].chunks_exact_mut(size) {
                // Zero stays zero: it catches everything.
                if let Some(value @ 1..) = read_value(&mut bytes(entry), self.type_encoding) {
                    entry.copy_from_slice(
                        &value.wrapping_sub(moved_by as u64).to_le_bytes()[..size],
                    );
                }
            }
        }
        Ok(())
    }
}

fn read_call_sites(
    mut table: Bytes,
    encoding: DwEhPe,
    frame: &Frame,
    pad_base: Address,
) -> Option<Vec<CallSite>> {
    let mut sites: Vec<CallSite> = Vec::new();
    while !table.is_empty() {
        let mut next = || {
            let start = frame.range.start + read_value(&mut table, encoding)?;
            let range = start..start + read_value(&mut table, encoding)?;
            let pad = read_value(&mut table, encoding)?;
            let landing_pad = (pad != 0).then(|| pad_base + pad);
            Some(CallSite {
                range,
                landing_pad,
                action: table.read_uleb128().ok()?,
            })
        };
        let earliest = sites
            .last()
            .map_or(frame.range.start, |last| last.range.end);
        match next() {
            Some(site)
                if (earliest..=site.range.end).contains(&site.range.start)
                    && site.range.end <= frame.range.end =>
            {
                sites.push(site)
            }
            // Where Clang splits a function, one length runs on over the other pieces' tables.
            _ if pad_base != frame.range.start
                || sites
                    .last()
                    .is_some_and(|last| last.range.end == frame.range.end) =>
            {
                break;
            }
            _ => return None,
        }
    }
    Some(sites)
}

/// How many types the call sites' actions use, and how far the table goes on after the sites.
fn measure_rest(rest: &[u8], sites: &[CallSite], types_end: usize) -> Option<(usize, usize)> {
    let (mut types, mut length) = (0, types_end);
    let mut seen = HashSet::new();
    for site in sites {
        let mut action = (site.action as usize).checked_sub(1);
        while let Some(at) = action.filter(|&at| seen.insert(at)) {
            let mut record = bytes(rest.get(at..)?);
            let filter = record.read_sleb128().ok()?;
            let link_at = rest.len() - record.len();
            let link = record.read_sleb128().ok()?;
            action = (link != 0).then(|| link_at.wrapping_add_signed(link as isize));
            length = length.max(rest.len() - record.len());
            types = types.max(filter.max(0) as usize);
            if filter < 0 {
                let mut list = bytes(rest.get(types_end.checked_add(!filter as usize)?..)?);
                while let index @ 1.. = list.read_uleb128().ok()? {
                    types = types.max(index as usize);
                }
                length = length.max(rest.len() - list.len());
            }
        }
    }
    Some((types, length))
}
