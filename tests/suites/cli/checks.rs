//! `--exclude`, and the choice of checks.

use std::fs;

use anyhow::{Context, Result};
use goblin::elf::Elf;
use weavec_tests::process::Run;

use crate::ensure_one_message;
use crate::project::Project;

fn faulty(name: &str) -> Result<Project> {
    let project = Project::new(name)?;
    project.gcc("$C/excluded.cpp -o in/reader")?;
    Ok(project)
}

#[test]
fn each_kind_of_pattern_excludes_its_code_and_no_other() -> Result<()> {
    let project = faulty("exclude-patterns")?;
    let file = fs::read(project.path("in/reader"))?;
    let elf = Elf::parse(&file)?;
    let mangled = "_ZN7library5readsEPVc";
    let symbol = (elf.syms.iter()).find(|it| elf.strtab.get_at(it.st_name) == Some(mangled));
    let symbol = symbol.context("no symbol")?;
    let (start, size) = (symbol.st_value, symbol.st_size);
    let range = format!("{start:#x}-{:#x}", start + size);
    for pattern in [
        mangled,
        "library::reads",
        "*read*",
        r"library::reads(char volatile\*)",
        "function:library::*",
        &range,
        &format!("reader+{range}"),
        &format!("address:read*+{range}"),
    ] {
        let mut tool = project.tool("in/reader -o out/main --exclude");
        let summary = tool.arg(pattern).succeed()?.stderr_text();
        assert!(
            summary.contains(&format!(" {size} bytes: excluded")),
            "{pattern}: {summary}"
        );
        project.output("out/main reads")?;
        project.ensure_stopped("out/main writes")?;
    }
    Ok(())
}

#[test]
fn the_writes_and_calls_of_excluded_code_are_not_reported() -> Result<()> {
    let project = faulty("exclude-effects")?;
    project.guard("in/reader -o out/main --exclude writes --exclude frees_twice")?;
    project.output("out/main writes")?;
    project.output("out/main frees_twice")?;
    project.ensure_stopped("out/main reads")
}

#[test]
fn damage_is_still_found_later_unless_excluded_code_may_have_done_it() -> Result<()> {
    let project = faulty("exclude-damage")?;
    project.guard("in/reader -o out/main --exclude library::reads")?;
    project.output("out/main reads")?;
    project.ensure_stopped("out/main has_kernel_write")?;
    project.guard("in/reader -o out/main --exclude has_kernel_write")?;
    project.output("out/main has_kernel_write")?;
    Ok(())
}

#[test]
fn a_library_is_excluded_by_its_name_or_its_functions() -> Result<()> {
    let project = Project::new("exclude-library")?;
    project.link("in/liba.so.1", "-DSELF=a -DID=1 -Wl,-soname,liba.so.1")?;
    project.gcc("$C/chain.c -o in/main -DNEXT=a in/liba.so.1 -Wl,-rpath,$ORIGIN")?;
    for pattern in ["liba.so.1", "liba*", "library:*/in/liba.so*", "a"] {
        let summary = project.guard(&format!(
            "in/main -o out/main --with-libs --exclude {pattern}"
        ))?;
        assert!(summary.contains("bytes excluded"), "{summary}");
        project.output("out/main bug")?;
    }
    project.guard("in/main -o out/main --with-libs --exclude main")?;
    project.ensure_stopped("out/main bug")
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error() -> Result<()> {
    let project = faulty("exclude-nothing")?;
    for pattern in [
        "write",
        "free",
        "0x1-0x2",
        "library:libc.so.6",
        "other+0x1100",
    ] {
        let arguments =
            format!("in/reader -o out/main --with-libs --exclude main --exclude {pattern}");
        let outcome = project.tool(&arguments).run()?;
        ensure_one_message(&outcome, &format!("--exclude {pattern} matches no"))?;
        assert!(project.list("out")?.is_empty());
    }
    let outcome = project
        .tool("in/reader -o out/main --exclude 0x2-0x1")
        .run()?;
    assert!(
        outcome.stderr_text().contains("START below END"),
        "{outcome}"
    );
    Ok(())
}

#[test]
fn shadow_checks_are_chosen_for_a_file_that_poisons_memory() -> Result<()> {
    let project = Project::new("shadow-choice")?;
    for (source, is_chosen) in [
        (
            "__attribute__((weak)) void __asan_poison_memory_region(); void *use() { return __asan_poison_memory_region; }",
            true,
        ),
        (r#"const char *name = "__asan_poison_memory_region";"#, true),
        (r#"const char *name = "__asan_address_is_poisoned";"#, false),
    ] {
        fs::write(project.path("use.c"), source)?;
        project.gcc("$C/program.c use.c -o in/main")?;
        let summary = project.guard("in/main -o out/chosen")?;
        assert_eq!(summary.contains("checks    shadow"), is_chosen, "{summary}");
        // The files also record whether they were asked, so only their code is compared.
        let code = |name: &str| -> Result<Vec<u8>> {
            let bytes = fs::read(project.path(name))?;
            let file = goblin::elf::Elf::parse(&bytes)?;
            let copies = file.program_headers.iter().rfind(|it| it.is_executable());
            Ok(bytes[copies.expect("it has code").file_range()].to_vec())
        };
        for checks in ["shadow", "filter"] {
            project.guard(&format!("in/main -o out/asked --checks {checks}"))?;
            let is_same = code("out/asked")? == code("out/chosen")?;
            assert_eq!(is_same, is_chosen == (checks == "shadow"));
        }
    }
    Ok(())
}
