//! Chained fixups: each word that dyld writes holds its own meaning and the distance to the next.

use std::collections::BTreeMap;

use object::LittleEndian;
use object::macho::{self, DyldChainedPtrFormat};
use object::read::macho::{DyldChainedFixups, DyldChainedImport, Fixup};
use weavec_arch::Address;

use super::fixups::DAMAGED;
use super::relink::Placement;
use super::{File, LE};
use crate::emit::Slot;
use crate::error::{Error, Result};
use crate::program::CodePointer;

/// A rebase's target is its word's low bits.
const TARGET: u64 = (1 << 36) - 1;
/// Where a word has the distance to the next, in fours of bytes.
const NEXT_AT: u32 = 51;
const IS_BIND: u64 = 1 << 63;
const NO_START: u16 = 0xFFFF;
/// The header's seven words, padded.
const STARTS_AT: usize = 32;
/// What precedes the starts of a segment's pages.
const PAGE_STARTS_AT: usize = 22;

/// One segment's chains.
struct Chains {
    format: DyldChainedPtrFormat,
    page_size: u16,
    start: Address,
    /// For each page, the offset in it of the first fixup.
    firsts: Vec<u16>,
}

impl Chains {
    fn add(&mut self, offset: u64) {
        let (page, first) = (
            offset / u64::from(self.page_size),
            offset % u64::from(self.page_size),
        );
        if page as usize >= self.firsts.len() {
            self.firsts.resize(page as usize, NO_START);
            self.firsts.push(first as u16);
        }
    }

    fn write(&self, out: &mut Vec<u8>, header: Address) {
        out.extend(((PAGE_STARTS_AT + 2 * self.firsts.len()) as u32).to_le_bytes());
        out.extend(
            [self.page_size, self.format.0]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
        out.extend((self.start - header).to_le_bytes());
        // A limit that only 32-bit images have.
        out.extend([0; 4]);
        out.extend((self.firsts.len() as u16).to_le_bytes());
        out.extend(self.firsts.iter().flat_map(|it| it.to_le_bytes()));
    }
}

/// The input's chains.
struct Walk<'a> {
    table: DyldChainedFixups<'a, LittleEndian>,
    /// By the segment's number.
    chains: BTreeMap<usize, Chains>,
    rebases: Vec<CodePointer>,
    bound: Vec<Address>,
}

impl<'a> Walk<'a> {
    fn through(file: &File<'a>) -> Result<Self> {
        let table = file.table(macho::LC_DYLD_CHAINED_FIXUPS)?.ok_or(DAMAGED)?;
        let table = DyldChainedFixups::parse(LE, table).or(Err(DAMAGED))?;
        let (mut all, mut rebases, mut bound) = (BTreeMap::new(), Vec::new(), Vec::new());
        for segment in table.segments(LE).or(Err(DAMAGED))? {
            let segment = segment.or(Err(DAMAGED))?;
            let load = file.loads.get(segment.index() as usize).ok_or(DAMAGED)?;
            let mut chains = Chains {
                format: segment.header().pointer_format.get(LE),
                page_size: segment.header().page_size.get(LE),
                start: load.range().start,
                firsts: Vec::new(),
            };
            let formats = [
                macho::DYLD_CHAINED_PTR_64,
                macho::DYLD_CHAINED_PTR_64_OFFSET,
            ];
            let is_usual = formats.contains(&chains.format)
                && [4 << 10, 16 << 10].contains(&chains.page_size)
                && all.values().all(|it: &Chains| it.format == chains.format);
            is_usual.then_some(()).ok_or(DAMAGED)?;
            for fixup in segment.fixups(LE, file.base.0, load.bytes) {
                let (offset, fixup) = fixup.or(Err(DAMAGED))?;
                let slot = chains.start + offset;
                chains.add(offset);
                if let Fixup::Rebase(_) = fixup {
                    let word = u64::from_le_bytes(file.segments.read(slot).ok_or(DAMAGED)?);
                    let target = origin(chains.format, file.base) + (word & TARGET);
                    rebases.push(CodePointer { slot, target });
                } else {
                    bound.push(slot);
                }
            }
            let pages = segment.header().page_count.get(LE);
            chains
                .firsts
                .resize(chains.firsts.len().max(pages.into()), NO_START);
            all.insert(segment.index() as usize, chains);
        }
        Ok(Self {
            table,
            chains: all,
            rebases,
            bound,
        })
    }
}

/// What the targets of rebases count from, in an image whose header is at `header`.
fn origin(format: DyldChainedPtrFormat, header: Address) -> Address {
    match format {
        macho::DYLD_CHAINED_PTR_64 => Address(0),
        _ => header,
    }
}

/// The rebases, and the words that are bound to a name.
pub fn read(file: &File) -> Result<(Vec<CodePointer>, Vec<Address>)> {
    Walk::through(file).map(|walk| (walk.rebases, walk.bound))
}

/// The new table. `put` is given each word of the image that changes. `slots` are sorted.
pub fn rebuild(
    file: &File,
    slots: &[(Address, Slot)],
    place: &Placement,
    mut put: impl FnMut(Address, u64) -> Result<()>,
) -> Result<Vec<u8>> {
    let Walk {
        table,
        mut chains,
        rebases,
        ..
    } = Walk::through(file)?;
    let usual = (macho::DYLD_CHAINED_PTR_64, file.page_size() as u16);
    let (format, page_size) = chains
        .values()
        .next()
        .map_or(usual, |it| (it.format, it.page_size));
    let encode = |target: Address| {
        let offset = place.address(target) - origin(format, place.address(place.header));
        offset as u64 & TARGET
    };
    for rebase in rebases {
        let word = u64::from_le_bytes(file.segments.read(rebase.slot).ok_or(DAMAGED)?);
        put(rebase.slot, word & !TARGET | encode(rebase.target))?;
    }

    let imports = table
        .imports(LE)
        .and_then(|all| all.collect::<Result<Vec<_>, _>>());
    let mut imports = Vec::from_iter(imports.or(Err(DAMAGED))?.iter().map(Import::from));
    let mut ours = Chains {
        format,
        page_size,
        start: place.added.start,
        firsts: Vec::new(),
    };
    let page_of = |at: Address| (at - place.added.start) / i64::from(page_size);
    for (index, &(at, slot)) in slots.iter().enumerate() {
        let next = slots
            .get(index + 1)
            .filter(|next| page_of(next.0) == page_of(at));
        let meaning = match slot {
            Slot::Address(target) => encode(target),
            Slot::Import(entry) => {
                imports.push(Import {
                    library: place.runtime_ordinal.into(),
                    is_weak: false,
                    addend: 0,
                    name: format!("_{}", entry.symbol()).into(),
                });
                IS_BIND | (imports.len() as u64 - 1)
            }
        };
        put(
            at,
            meaning | next.map_or(0, |next| (next.0 - at) as u64 / 4) << NEXT_AT,
        )?;
        ours.add((at - place.added.start) as u64);
    }
    if !slots.is_empty() {
        chains.insert(place.pointers_segment, ours);
    }
    write(&chains, &imports, place)
}

struct Import {
    library: i32,
    is_weak: bool,
    addend: i64,
    name: Vec<u8>,
}

impl From<&DyldChainedImport<'_>> for Import {
    fn from(import: &DyldChainedImport) -> Self {
        Self {
            library: import.dylib.0,
            is_weak: import.weak_import,
            addend: import.addend,
            name: import.name.into(),
        }
    }
}

fn write(
    chains: &BTreeMap<usize, Chains>,
    imports: &[Import],
    place: &Placement,
) -> Result<Vec<u8>> {
    let pad = |out: &mut Vec<u8>| out.resize(out.len().next_multiple_of(8), 0);
    let mut out = vec![0; STARTS_AT];
    // dyld insists on an entry for every segment.
    out.extend((place.segment_count as u32).to_le_bytes());
    out.resize(out.len() + 4 * place.segment_count, 0);
    for (&segment, chains) in chains {
        pad(&mut out);
        let offset = (out.len() - STARTS_AT) as u32;
        out[STARTS_AT + 4 * (1 + segment)..][..4].copy_from_slice(&offset.to_le_bytes());
        chains.write(&mut out, place.header);
    }
    pad(&mut out);

    // The short form has 23 bits for a name's offset, and its highest ordinals have other meanings.
    let length: usize = imports.iter().map(|it| it.name.len() + 1).sum();
    let is_short = length < 1 << 23 && imports.iter().all(|it| it.addend == 0 && it.library < 0xF0);
    let (imports_at, mut names) = (out.len(), vec![0]);
    for import in imports {
        let (weak, name) = (u32::from(import.is_weak), names.len() as u32);
        if is_short {
            out.extend((import.library as u32 & 0xFF | weak << 8 | name << 9).to_le_bytes());
        } else {
            out.extend(
                [import.library as u32 & 0xFFFF | weak << 16, name]
                    .map(u32::to_le_bytes)
                    .as_flattened(),
            );
            out.extend(import.addend.to_le_bytes());
        }
        names.extend(import.name.iter().chain(&[0]));
    }
    let format = match is_short {
        true => macho::DYLD_CHAINED_IMPORT,
        false => macho::DYLD_CHAINED_IMPORT_ADDEND64,
    };
    let header = [
        0,
        STARTS_AT,
        imports_at,
        out.len(),
        imports.len(),
        format.0 as usize,
    ];
    out[..24].copy_from_slice(header.map(|it| (it as u32).to_le_bytes()).as_flattened());
    out.extend(names);
    (imports.len() < 1 << 24)
        .then_some(out)
        .ok_or(Error::Limit("it has too many imports".into()))
}
