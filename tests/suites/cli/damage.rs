//! Damaged input is guarded or refused: the tool never panics, crashes or hangs.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use weavec_fuzz::Part;
use weavec_fuzz::seeds::{self, Seeds};
use weavec_tests::packages;
use weavec_tests::process::{Outcome, Run};

use crate::{Sandbox, ensure_one_message};

/// For each part of each file.
const MUTATIONS: u64 = 40;
const LIMIT: Duration = Duration::from_secs(30);

/// The fuzzers' seeds: ELF and Mach-O, for both architectures.
struct Subjects {
    sandbox: Sandbox,
    seeds: Seeds,
}

impl Subjects {
    fn new(name: &str) -> Result<Self> {
        let sandbox = Sandbox::new(name)?;
        packages::install(seeds::PACKAGES)?;
        let folder = sandbox.dir.join("seeds");
        let seeds = Seeds { folder };
        Ok(Self { sandbox, seeds })
    }

    fn guard(&self, file: &[u8]) -> Result<Outcome> {
        fs::write(&self.sandbox.input, file)?;
        let mut command = self.sandbox.command();
        command.arg("--runtime").arg(self.seeds.runtime_for(file));
        let outcome = command.run_within(LIMIT)?;
        if !outcome.status.success() {
            ensure_one_message(&outcome, "")?;
        }
        Ok(outcome)
    }
}

#[test]
fn in_every_part_of_every_kind_of_file() -> Result<()> {
    let subjects = Subjects::new("damaged")?;
    let mut files = subjects.seeds.build()?;
    // Nobody here built this one, which has symbol versions too.
    files.push("/usr/bin/apt-config".into());
    for path in files {
        let intact = fs::read(&path)?;
        let outcome = subjects.guard(&intact)?;
        assert!(outcome.status.success(), "{}: {outcome}", path.display());
        let parts = Part::ALL
            .into_iter()
            .filter(|part| !part.regions(&intact).is_empty());
        assert!(parts.clone().count() >= 3, "{}", path.display());
        for part in parts {
            for seed in 0..MUTATIONS {
                let mut damaged = intact.clone();
                part.damage(&mut damaged, seed);
                let case = || format!("{}, {part:?}, seed {seed}", path.display());
                subjects.guard(&damaged).with_context(case)?;
            }
        }
    }
    Ok(())
}

/// Code and tables then pass for section headers, which describe sections of any size and place.
#[test]
fn with_section_headers_in_the_wrong_place() -> Result<()> {
    const SECOND_BYTE_OF_THEIR_OFFSET: usize = 0x29;
    let subjects = Subjects::new("misplaced-sections")?;
    subjects.seeds.build()?;
    for name in ["x86_64-gcc", "arm64-gcc"] {
        let mut file = fs::read(subjects.seeds.folder.join(name))?;
        for place in 0..file[SECOND_BYTE_OF_THEIR_OFFSET] {
            file[SECOND_BYTE_OF_THEIR_OFFSET] = place;
            (subjects.guard(&file)).with_context(|| format!("{name}, place {place}"))?;
        }
    }
    Ok(())
}
