//! The map from guarded addresses back to original ones.
//!
//! Guarded code is a sequence of [`Run`]s. The encoding is a little-endian `u32` count of
//! checkpoints, the checkpoints, and a stream of LEB128 numbers:
//!
//! - a checkpoint, one per 64 runs, is `(guarded offset: u32, stream offset: u32, original: u64)`;
//! - a run is `length << 3 | kind << 1 | moved`. With `moved` set, a zigzag number follows: the
//!   run's original address less the one where the run before it left off.

use alloc::vec::Vec;

const RUNS_PER_CHECKPOINT: usize = 64;
const CHECKPOINT_SIZE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    /// The program's instructions: guarded and original addresses advance together.
    Copied,
    /// Added or resized instructions, all standing for one original instruction.
    Inserted,
    /// The probes for one access. If one faults, execution resumes at the run's end, so that the
    /// access itself takes the fault.
    Probe,
    /// The same, for an access that was proven to need none. Only `--verify` keeps these.
    ProvenProbe,
}

impl RunKind {
    pub fn is_probe(self) -> bool {
        matches!(self, Self::Probe | Self::ProvenProbe)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// From the start of the guarded code.
    pub offset: u32,
    pub length: u32,
    pub original: u64,
    pub kind: RunKind,
}

impl Run {
    /// The original address that the guarded byte at `offset` stands for.
    pub fn original_at(&self, offset: u32) -> u64 {
        match self.kind {
            RunKind::Copied => self.original + u64::from(offset - self.offset),
            _ => self.original,
        }
    }

    pub fn end(&self) -> u32 {
        self.offset + self.length
    }
}

/// Encodes runs, each of which starts where the one before ends.
pub fn encode(runs: impl IntoIterator<Item = Run>) -> Vec<u8> {
    let mut checkpoints = Vec::new();
    let mut stream = Vec::new();
    let mut expected = 0;
    for (index, run) in runs.into_iter().enumerate() {
        if index % RUNS_PER_CHECKPOINT == 0 {
            checkpoints.extend(run.offset.to_le_bytes());
            checkpoints.extend((stream.len() as u32).to_le_bytes());
            checkpoints.extend(run.original.to_le_bytes());
            expected = run.original;
        }
        let moved = run.original.wrapping_sub(expected) as i64;
        let head = u64::from(run.length) << 3 | (run.kind as u64) << 1 | u64::from(moved != 0);
        write_number(&mut stream, head);
        if moved != 0 {
            write_number(&mut stream, (moved << 1 ^ moved >> 63) as u64);
        }
        expected = run.original_at(run.end());
    }
    let count = (checkpoints.len() / CHECKPOINT_SIZE) as u32;
    [&count.to_le_bytes()[..], &checkpoints, &stream].concat()
}

/// The run that holds `offset`. It neither allocates nor locks, so signal handlers may call it.
pub fn find(map: &[u8], offset: u32) -> Option<Run> {
    let (checkpoints, stream) = split(map)?;
    let after = checkpoints.partition_point(|bytes| u128::from_le_bytes(*bytes) as u32 <= offset);
    runs_from(checkpoints[after.checked_sub(1)?], stream).find(|run| offset < run.end())
}

/// Every run, in order.
pub fn runs(map: &[u8]) -> impl Iterator<Item = Run> {
    let (checkpoints, stream) = split(map).unwrap_or_default();
    (checkpoints.iter()).flat_map(move |&checkpoint| runs_from(checkpoint, stream))
}

/// The checkpoints and the stream.
fn split(map: &[u8]) -> Option<(&[[u8; CHECKPOINT_SIZE]], &[u8])> {
    let (count, rest) = map.split_first_chunk()?;
    let (checkpoints, stream) =
        rest.split_at_checked(u32::from_le_bytes(*count) as usize * CHECKPOINT_SIZE)?;
    Some((checkpoints.as_chunks().0, stream))
}

/// The runs up to the next checkpoint.
fn runs_from(checkpoint: [u8; CHECKPOINT_SIZE], stream: &[u8]) -> impl Iterator<Item = Run> {
    let checkpoint = u128::from_le_bytes(checkpoint);
    let mut start = checkpoint as u32;
    let mut stream = stream
        .get((checkpoint >> 32) as u32 as usize..)
        .unwrap_or_default();
    let mut original = (checkpoint >> 64) as u64;
    (0..RUNS_PER_CHECKPOINT).map_while(move |_| {
        let head = read_number(&mut stream)?;
        if head & 1 != 0 {
            let zigzag = read_number(&mut stream)?;
            original = original.wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
        }
        let kinds = [
            RunKind::Copied,
            RunKind::Inserted,
            RunKind::Probe,
            RunKind::ProvenProbe,
        ];
        let run = Run {
            offset: start,
            length: (head >> 3) as u32,
            original,
            kind: kinds[(head >> 1 & 3) as usize],
        };
        start = run.end();
        original = run.original_at(start);
        Some(run)
    })
}

fn write_number(stream: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        stream.push(number as u8 | 0x80);
        number >>= 7;
    }
    stream.push(number as u8);
}

fn read_number(stream: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *stream.split_off_first()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_finds_its_run() {
        let kinds = [RunKind::Copied, RunKind::Probe, RunKind::Inserted];
        let mut runs: Vec<Run> = Vec::new();
        for index in 0..500u32 {
            let expected = runs
                .last()
                .map_or(0x40_0000, |run| run.original_at(run.end()));
            runs.push(Run {
                offset: runs.last().map_or(0, Run::end),
                length: 1 + index * 37 % 300,
                original: expected.wrapping_add_signed([0, 0, -900, 5, 0][index as usize % 5]),
                kind: kinds[index as usize % 3],
            });
        }
        let map = encode(runs.iter().copied());
        for run in &runs {
            for offset in run.offset..run.end() {
                assert_eq!(find(&map, offset), Some(*run));
            }
        }
        assert!(super::runs(&map).eq(runs.iter().copied()));
        assert_eq!(find(&map, runs[499].end()), None);
        assert_eq!(find(&encode([]), 0), None);
    }
}
