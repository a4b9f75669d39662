//! Reads a function's exception table as a personality routine does.

use anyhow::{Result, bail, ensure};
use gimli::constants::{
    DW_EH_PE_indirect, DW_EH_PE_omit, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4,
    DW_EH_PE_uleb128, DwEhPe,
};
use weavec_test_macho::bytes::Cursor;
use weavec_test_macho::file::File;

/// What happens to an exception that passes through one call.
#[derive(Debug, PartialEq)]
pub enum Handler {
    /// The call is not listed, so the program ends.
    Terminate,
    Pass,
    Land {
        pad: u64,
        clauses: Vec<Clause>,
    },
}

#[derive(Debug, PartialEq)]
pub enum Clause {
    /// The place of the pointer to the type, or `None` for any type.
    Catch(i64, Option<u64>),
    /// A cleanup or an exception specification.
    Other(i64),
}

impl Handler {
    pub fn find(file: &File<'_>, lsda: u64, function: u64, address: u64) -> Result<Self> {
        let mut table = file.at(lsda)?;
        let end = lsda + table.0.len() as u64;
        let here = |table: &Cursor<'_>| end - table.0.len() as u64;
        let pads = match DwEhPe(table.u8()?) {
            format if format == DW_EH_PE_omit => function,
            format => relative(format, here(&table), &mut table)?.unwrap_or(0),
        };
        let type_format = DwEhPe(table.u8()?);
        let types = match type_format == DW_EH_PE_omit {
            true => 0,
            false => table.uleb()? + here(&table),
        };
        let site_format = DwEhPe(table.u8()?);
        let actions = table.uleb()? + here(&table);
        while here(&table) < actions {
            let mut field = || match site_format {
                format if format == DW_EH_PE_uleb128 => table.uleb(),
                format if format == DW_EH_PE_udata4 => table.u32().map(u64::from),
                format => bail!("call sites have the format {format}"),
            };
            let (start, size, pad) = (function + field()?, field()?, field()?);
            let action = table.uleb()?;
            if address < start {
                break;
            } else if address >= start + size {
                continue;
            } else if pad == 0 {
                return Ok(Self::Pass);
            }
            let (mut clauses, mut next) =
                (Vec::new(), action.checked_sub(1).map(|it| actions + it));
            while let Some(place) = next {
                let mut record = file.at(place)?;
                let (filter, link_at) = (record.sleb()?, here(&record));
                next = Some(record.sleb()?)
                    .filter(|&it| it != 0)
                    .map(|it| link_at.wrapping_add_signed(it));
                clauses.push(if filter > 0 {
                    let entry = types.wrapping_sub(4 * filter as u64);
                    Clause::Catch(filter, relative(type_format, entry, &mut file.at(entry)?)?)
                } else {
                    Clause::Other(filter)
                });
                ensure!(clauses.len() < 1000, "the actions have a cycle");
            }
            return Ok(Self::Land {
                pad: pads + pad,
                clauses,
            });
        }
        Ok(Self::Terminate)
    }

    /// With `change` applied to every address.
    pub fn moved(mut self, change: impl Fn(u64) -> u64) -> Self {
        if let Self::Land { clauses, .. } = &mut self {
            for clause in clauses {
                if let Clause::Catch(_, Some(place)) = clause {
                    *place = change(*place);
                }
            }
        }
        self.landing_at(change)
    }

    pub fn landing_at(mut self, change: impl Fn(u64) -> u64) -> Self {
        if let Self::Land { pad, .. } = &mut self {
            *pad = change(*pad);
        }
        self
    }
}

/// A 32-bit offset from `place`, in which zero stands for nothing.
fn relative(format: DwEhPe, place: u64, field: &mut Cursor<'_>) -> Result<Option<u64>> {
    let is_known = format.0 & !DW_EH_PE_indirect.0 == DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
    ensure!(is_known, "a pointer has the format {format}");
    let offset = field.u32()? as i32;
    Ok((offset != 0).then(|| place.wrapping_add_signed(offset.into())))
}
