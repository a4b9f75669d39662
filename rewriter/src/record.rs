//! A summary as data: what `--summary` writes, and what each guarded image keeps for `--inspect`.

use std::iter::Sum;
use std::path::Path;

use memchr::memmem;
use object::{Object, ObjectSegment};
use serde_json::{Value, json};
use weavec_loader::descriptor::{Descriptor, Span, flags};
use zerocopy::FromBytes;

use crate::error::{Error, Result};
use crate::files::Input;
use crate::{Format, Summary, elf, macho};

/// Precedes the JSON in an image, where a zero byte ends it.
const MARKER: &str = "weavec-record:";

/// The one release whose output holds no record.
const UNRECORDED_VERSION: &str = "0.1.0";

#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub guarded_bytes: u64,
    pub code_bytes: u64,
}

impl Coverage {
    /// Rounded down, so that 100 means all.
    pub fn percent(self) -> f64 {
        let share = (u128::from(self.guarded_bytes) * 10_000).checked_div(self.code_bytes.into());
        share.unwrap_or(10_000) as f64 / 100.0
    }

    pub fn to_json(self) -> Value {
        json!({
            "percent": self.percent(),
            "guarded_bytes": self.guarded_bytes,
            "code_bytes": self.code_bytes,
        })
    }

    /// Of a file that is left as it is. It may have been guarded before.
    pub(crate) fn of_unchanged(bytes: &[u8]) -> Self {
        let recorded = |image: &Value| {
            Some(Self {
                guarded_bytes: image["coverage"]["guarded_bytes"].as_u64()?,
                code_bytes: image["coverage"]["code_bytes"].as_u64()?,
            })
        };
        let records = records(bytes).unwrap_or_default();
        let recorded = records.iter().map(recorded).sum::<Option<Self>>();
        let unguarded = || {
            let Ok(file) = object::File::parse(bytes) else {
                return bytes.len() as u64;
            };
            let code = file.segments().filter(|it| it.permissions().executable());
            let sizes = code.map(|it| it.file_range().1);
            sizes.fold(0, u64::saturating_add).min(bytes.len() as u64)
        };
        (recorded.filter(|_| !records.is_empty())).unwrap_or_else(|| Self {
            guarded_bytes: 0,
            code_bytes: unguarded(),
        })
    }
}

impl Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |total, more| Self {
            guarded_bytes: total.guarded_bytes.saturating_add(more.guarded_bytes),
            code_bytes: total.code_bytes.saturating_add(more.code_bytes),
        })
    }
}

pub fn to_json(summary: &Summary) -> Value {
    let accesses = summary.accesses.unwrap_or_default();
    let (with_redzones, with_locals) = summary.frame_counts();
    let unguarded = summary
        .unguarded()
        .map(|(count, unit, reason)| json!({ "count": count, "unit": unit, "reason": reason }));
    json!({
        "tool_version": env!("CARGO_PKG_VERSION"),
        "architecture": summary.instruction_set,
        "checks": summary.checks,
        "coverage": summary.coverage().to_json(),
        "functions": summary.functions,
        "accesses": {
            "checked": accesses.checked,
            "covered": accesses.covered,
            "cannot_reach_redzone": accesses.outside_heap,
        },
        "frames": { "with_redzones": with_redzones, "with_address_taken_locals": with_locals },
        "unguarded": Vec::from_iter(unguarded),
        "text": Vec::from_iter(summary.to_string().lines().map(str::trim)),
    })
}

/// What an image keeps. It holds no zero byte.
pub fn encode(summary: &Summary) -> String {
    format!("{MARKER}{}", to_json(summary))
}

/// The record of each image in the file that is guarded.
pub fn inspect(path: &Path) -> Result<Vec<Value>> {
    records(&Input::at(path)?.read()?)
}

fn records(bytes: &[u8]) -> Result<Vec<Value>> {
    let all = match macho::is_macho(bytes) {
        true => Vec::from_iter(macho::images(bytes)?.iter().map(|it| read(it))),
        false => vec![read(&elf::File::parse(bytes)?)],
    };
    all.into_iter().filter_map(Result::transpose).collect()
}

fn read(image: &dyn Format) -> Result<Option<Value>> {
    let Some(address) = image.descriptor() else {
        return Ok(None);
    };
    let descriptor = (image
        .segments()
        .read::<{ size_of::<Descriptor>() }>(address))
    .and_then(|bytes| Descriptor::read_from_bytes(&bytes).ok())
    .filter(|it| it.magic == weavec_loader::descriptor::MAGIC)
    .ok_or(Error::Damaged("what marks it as guarded cannot be read"))?;
    let kept = image.segments().0.iter().rev().find_map(|segment| {
        let text =
            &segment.bytes[memmem::rfind(segment.bytes, MARKER.as_bytes())? + MARKER.len()..];
        serde_json::from_slice::<Value>(text.split(|&byte| byte == 0).next()?).ok()
    });
    Ok(Some(
        kept.unwrap_or_else(|| from_descriptor(image, &descriptor)),
    ))
}

/// What can be told without a record.
fn from_descriptor(image: &dyn Format, descriptor: &Descriptor) -> Value {
    let has_runtime = (image.segments().0.last())
        .is_some_and(|added| memmem::find(added.bytes, crate::RUNTIME_PREFIX.as_bytes()).is_some());
    let checks = match descriptor.flags & flags::SHADOW_CHECKS {
        _ if !has_runtime => "none",
        0 => "filter",
        _ => "shadow",
    };
    let Span { start, end } = descriptor.excluded;
    let exclusions = end.saturating_sub(start) / size_of::<Span>() as u64;
    let mut text = vec!["code      this version did not record how much it guarded".into()];
    if exclusions > 0 {
        text.push(format!("unguarded {exclusions} ranges of code: excluded"));
    }
    json!({
        "tool_version": UNRECORDED_VERSION,
        "architecture": image.instruction_set().name(),
        "checks": checks,
        "coverage": null,
        "text": text,
    })
}
