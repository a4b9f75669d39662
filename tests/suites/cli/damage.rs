//! Damaged input is guarded or refused: the tool never panics, crashes or hangs.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use goblin::elf::Elf;
use goblin::elf::section_header::SHF_ALLOC;
use weavec_tests::process::Run;

use crate::{Sandbox, ensure_one_message};

const SEEDS: u64 = 400;
const LIMIT: Duration = Duration::from_secs(30);

#[test]
fn in_a_small_program() -> Result<()> {
    try_seeds(&Sandbox::with_program("damaged-small", &["-no-pie"])?)
}

/// It has exception tables, jump tables and symbol versions.
#[test]
fn in_a_cpp_program() -> Result<()> {
    let sandbox = Sandbox::new("damaged-cpp")?;
    fs::copy("/usr/bin/apt-config", &sandbox.input)?;
    try_seeds(&sandbox)
}

fn try_seeds(sandbox: &Sandbox) -> Result<()> {
    let intact = fs::read(&sandbox.input)?;
    let regions = regions(&intact)?;
    for seed in 0..SEEDS {
        fs::write(&sandbox.input, damaged(&intact, &regions, seed))?;
        let outcome = sandbox.command().run_within(LIMIT);
        outcome
            .and_then(|outcome| match outcome.status.success() {
                true => Ok(()),
                false => ensure_one_message(&outcome, ""),
            })
            .with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

/// The headers and each loaded section, so that a small table is hit as often as the code.
fn regions(bytes: &[u8]) -> Result<Vec<Range<usize>>> {
    let elf = Elf::parse(bytes)?;
    let header = elf.header;
    let program_headers = header.e_phoff as usize;
    let mut regions = vec![
        0..usize::from(header.e_ehsize),
        program_headers..program_headers + usize::from(header.e_phnum * header.e_phentsize),
        header.e_shoff as usize..bytes.len(),
    ];
    let loaded = elf
        .section_headers
        .iter()
        .filter(|s| s.sh_flags & u64::from(SHF_ALLOC) != 0);
    regions.extend(loaded.filter_map(|section| section.file_range()));
    regions.retain(|region| region.len() >= 8);
    Ok(regions)
}

fn damaged(intact: &[u8], regions: &[Range<usize>], seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let mut bytes = intact.to_vec();
    for _ in 0..random.usize(1..6) {
        let region = &regions[random.usize(..regions.len())];
        let width = 1 << random.usize(0..4);
        let at = region.start + random.usize(..region.len() / width) * width;
        let values = [0, u64::MAX, u64::MAX >> (65 - 8 * width), random.u64(..)];
        let value = values[random.usize(..values.len())];
        bytes[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    bytes
}
