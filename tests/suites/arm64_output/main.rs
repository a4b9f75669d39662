//! Reads guarded arm64 code for what an emulator forgives and a processor or kernel does not.

#![cfg(target_os = "linux")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use goblin::elf::Elf;
use goblin::elf::program_header::PT_LOAD;
use weavec_tests::arm64::{self, Arm64};
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;
use weavec_tests::workspace;

const LARGEST_PAGE: u64 = 64 << 10;

#[test]
fn output_suits_real_hardware() -> Result<()> {
    let (tool, runtime) = (Tool::build()?, Arm64::prepare()?.runtime);
    let dir = workspace::scratch_dir("arm64_output")?;
    let (native, guarded) = (dir.join("native"), dir.join("guarded"));
    Command::new(arm64::tool("gcc"))
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-mno-outline-atomics"])
        .arg(workspace::root().join("tests/suites/arm64_output/exclusives.c"))
        .arg("-o")
        .arg(&native)
        .succeed()?;
    let expected = between_exclusives(&native, ".text")?;
    assert_eq!(expected, [vec![], vec![], vec![], vec!["ldr"]]);

    for checks in ["filter", "shadow"] {
        let options = [
            format!("--runtime={}", runtime.display()),
            format!("--checks={checks}"),
        ];
        let summary = tool.guard(&native, &guarded, &options)?.outcome;
        let unchecked = "unguarded 1 accesses: between an exclusive load and its store";
        ensure!(summary.stderr_text().contains(unchecked), "{summary}");
        assert_eq!(between_exclusives(&guarded, ".weavec.text")?, expected);
        assert_eq!(arm64::emulator().arg(&guarded).succeed()?.stdout, b"4\n");
    }

    let bytes = fs::read(&guarded)?;
    let mut free_from = 0;
    for load in (Elf::parse(&bytes)?.program_headers.iter()).filter(|it| it.p_type == PT_LOAD) {
        assert_eq!(load.p_vaddr % LARGEST_PAGE, load.p_offset % LARGEST_PAGE);
        assert!(load.p_vaddr >= free_from, "two segments share a page");
        free_from = (load.p_vaddr + load.p_memsz).next_multiple_of(LARGEST_PAGE);
    }
    Ok(())
}

/// For each exclusive load, the accesses and calls on the ways to its store. Sorted.
fn between_exclusives(file: &Path, section: &str) -> Result<Vec<Vec<String>>> {
    let listing = Command::new(arm64::tool("objdump"))
        .args(["--disassemble", "--no-show-raw-insn", "--section", section])
        .arg(file)
        .succeed()?;
    let listing = listing.stdout_text();
    let hexadecimal = |text: &str| u64::from_str_radix(text.trim(), 16).ok();
    let code = BTreeMap::from_iter(listing.lines().filter_map(|line| {
        let (address, text) = line.split_once(":\t")?;
        let (mnemonic, operands) = text.split_once('\t').unwrap_or((text, ""));
        let target =
            (operands.split_once(" <")).and_then(|it| hexadecimal(it.0.rsplit(' ').next()?));
        Some((
            hexadecimal(address)?,
            (mnemonic, operands.contains('['), target),
        ))
    }));
    let is = |at: &u64, names: [&str; 2]| code.get(at).is_some_and(|it| names.contains(&it.0));
    let (loads, stores) = (["ldxr", "ldaxr"], ["stxr", "stlxr"]);
    let reached_from = |start: u64| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(at) = pending.pop() {
            let Some(&(mnemonic, _, target)) = code.get(&at) else {
                continue;
            };
            if reached.insert(at) && !is(&at, loads) && !is(&at, stores) {
                pending.extend(target.filter(|_| !["bl", "adrp"].contains(&mnemonic)));
                pending.extend((!["b", "br", "ret"].contains(&mnemonic)).then_some(at + 4));
            }
        }
        reached
    };
    let intrudes = |at: &u64| {
        let (mnemonic, is_access, _) = code[at];
        (is_access || mnemonic == "bl")
            && !is(at, stores)
            && reached_from(*at).iter().any(|it| is(it, stores))
    };
    let between = |load: &u64| {
        let intruders = reached_from(load + 4).into_iter().filter(intrudes);
        Vec::from_iter(intruders.map(|at| code[&at].0.to_owned()))
    };
    let mut all = Vec::from_iter(code.keys().filter(|it| is(it, loads)).map(between));
    all.sort();
    Ok(all)
}
