//! What was guarded, and what was not.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;

use crate::globals::GlobalCounts;

use crate::frames::Obstacle;
use crate::record::Coverage;

/// Why some code runs without checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unguarded {
    Unidentified,
    ForeignCode,
    UnwindTables,
    Pinned,
    ReadsOwnAddress,
    Excluded,
}

impl Unguarded {
    fn reason(self) -> &'static str {
        match self {
            Self::Unidentified => "not recognised as code",
            Self::ForeignCode => "a virtual machine's own code, which compiled code never calls",
            Self::UnwindTables => "their unwind or exception tables cannot be moved",
            Self::Pinned => "tied to their address by a text relocation or a restartable sequence",
            Self::ReadsOwnAddress => "in functions that read their own address",
            Self::Excluded => "excluded",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AccessCounts {
    pub checked: u64,
    /// An earlier check of the same bytes stands for them.
    pub covered: u64,
    pub outside_heap: u64,
    pub unknown_extent: u64,
    pub speculative: u64,
    pub exclusive: u64,
    pub excluded: u64,
}

impl Sum for AccessCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |total, more| Self {
            checked: total.checked + more.checked,
            covered: total.covered + more.covered,
            outside_heap: total.outside_heap + more.outside_heap,
            unknown_extent: total.unknown_extent + more.unknown_extent,
            speculative: total.speculative + more.speculative,
            exclusive: total.exclusive + more.exclusive,
            excluded: total.excluded + more.excluded,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub instruction_set: &'static str,
    pub checks: String,
    pub functions: u64,
    pub guarded_bytes: u64,
    pub unguarded_bytes: BTreeMap<Unguarded, u64>,
    /// `None` if no checks were asked for.
    pub accesses: Option<AccessCounts>,
    /// Functions that run unguarded when they are called through a pointer.
    pub unredirected_entries: u64,
    /// How many frames with address-taken locals got redzones, and why the others did not.
    pub frames: BTreeMap<Result<(), Obstacle>, u64>,
    pub globals: GlobalCounts,
    /// Whether shadow checks were chosen without being asked for.
    pub chose_shadow: bool,
    /// What to say of memory that the file may hand out itself.
    pub private_allocators: Vec<&'static str>,
    /// For each exclusion, whether it named something in this file.
    pub exclusions_met: Vec<bool>,
    pub notes: Vec<Note>,
    /// In a universal file: the architecture that this is for, and the summaries of the others.
    pub architecture: Option<String>,
    pub other_images: Vec<Summary>,
}

/// What a file's format has to say.
#[derive(Clone, Debug)]
pub struct Note {
    pub subject: String,
    pub text: String,
}

impl Note {
    pub fn new(subject: &str, text: impl Into<String>) -> Self {
        let (subject, text) = (subject.into(), text.into());
        Self { subject, text }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "  {:9} {}", self.subject, self.text)
    }
}

const SHADOW_CHOSEN: &str = "shadow, as it poisons memory through ASan's interface";

impl Summary {
    fn found_bytes(&self) -> u64 {
        self.guarded_bytes + self.unguarded_bytes.values().sum::<u64>()
    }

    /// Itself, and the others in a universal file.
    pub fn images(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.other_images)
    }

    /// Code that was moved without checks is not guarded.
    pub fn coverage(&self) -> Coverage {
        Coverage {
            guarded_bytes: self.accesses.map_or(0, |_| self.guarded_bytes),
            code_bytes: self.found_bytes(),
        }
    }

    /// How many frames have redzones, and how many have address-taken locals.
    pub fn frame_counts(&self) -> (u64, u64) {
        let protected = self.frames.get(&Ok(())).unwrap_or(&0);
        (*protected, self.frames.values().sum())
    }

    fn share(&self) -> String {
        let moved = Coverage {
            guarded_bytes: self.guarded_bytes,
            ..self.coverage()
        };
        let verb = self.accesses.map_or("moved", |_| "guarded");
        format!("{:.2}% {verb}", moved.percent())
    }

    /// What was left as it was: how much, of what, and why.
    pub fn unguarded(&self) -> impl Iterator<Item = (u64, &'static str, &'static str)> {
        let accesses = self.accesses.unwrap_or_default();
        let code = self
            .unguarded_bytes
            .iter()
            .map(|(why, &bytes)| (bytes, "bytes", why.reason()));
        let others = [
            (
                self.unredirected_entries,
                "entry points",
                "no room for a jump, so calls through a pointer run the original",
            ),
            (
                accesses.unknown_extent,
                "accesses",
                "their extent cannot be worked out",
            ),
            (
                accesses.speculative,
                "loads",
                "speculative, and their address is gone when they are selected",
            ),
            (
                accesses.exclusive,
                "accesses",
                "between an exclusive load and its store",
            ),
            (accesses.excluded, "accesses", "excluded"),
        ];
        let frames = self
            .frames
            .iter()
            .filter_map(|(outcome, &count)| Some((count, "frames", outcome.err()?.reason())));
        (code.chain(others).chain(frames)).filter(|(count, ..)| *count > 0)
    }

    pub fn in_one_line(&self) -> String {
        let checked = self.accesses.unwrap_or_default().checked;
        let mut line = format!("{}, {checked} accesses checked", self.share());
        if let Some(bytes) = self.unguarded_bytes.get(&Unguarded::Excluded) {
            line += &format!(", {bytes} bytes excluded");
        }
        if self.chose_shadow {
            line += &format!(" against the {SHADOW_CHOSEN}");
        }
        for note in &self.private_allocators {
            line += &format!("; {note}");
        }
        if let Some(architecture) = &self.architecture {
            line = format!("{architecture}: {line}");
        }
        (self.other_images.iter()).fold(line, |line, other| line + "; " + &other.in_one_line())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(architecture) = &self.architecture {
            writeln!(out, "  image     {architecture}")?;
        }
        writeln!(
            out,
            "  code      {} ({} of {} bytes, {} functions)",
            self.share(),
            self.guarded_bytes,
            self.found_bytes(),
            self.functions,
        )?;
        match self.accesses {
            None => writeln!(out, "  accesses  0 checked: checks are off")?,
            Some(AccessCounts {
                checked,
                covered,
                outside_heap,
                ..
            }) => writeln!(
                out,
                "  accesses  {checked} checked, {covered} covered by an earlier check, {outside_heap} cannot reach a redzone",
            )?,
        }
        if self.accesses.is_some() {
            let (protected, all) = self.frame_counts();
            writeln!(
                out,
                "  frames    {protected} of {all} with address-taken locals have redzones"
            )?;
            write!(out, "{}", self.globals)?;
        }
        for note in &self.private_allocators {
            writeln!(out, "  heap      {note}")?;
        }
        if self.chose_shadow {
            writeln!(out, "  checks    {SHADOW_CHOSEN}")?;
        }
        for (count, what, reason) in self.unguarded() {
            writeln!(out, "  unguarded {count} {what}: {reason}")?;
        }
        self.notes
            .iter()
            .try_for_each(|note| write!(out, "{note}"))?;
        (self.other_images.iter()).try_for_each(|other| write!(out, "{other}"))
    }
}
