//! The files that a successful run writes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use goblin::elf::Elf;
use goblin::elf::program_header::{PT_GNU_STACK, PT_LOAD, PT_PHDR};
use weavec_tests::process::Run;

use crate::{Sandbox, ensure_guarded};

fn guarded(name: &str, flags: &[&str]) -> Result<Sandbox> {
    let sandbox = Sandbox::with_program(name, flags)?;
    sandbox.guard()?;
    Ok(sandbox)
}

#[test]
fn the_runtime_is_written_beside_the_output() -> Result<()> {
    let sandbox = Sandbox::with_program("beside", &[])?;
    let summary = sandbox.guard()?;
    assert!(summary.accesses_checked > 0 && summary.outcome.stdout.is_empty());
    let files = sandbox.files_written()?;
    let prefix = concat!("libweavec-rt-", env!("CARGO_PKG_VERSION"), "-");
    assert_eq!(files.len(), 2, "{files:?}");
    assert!(
        files[0].starts_with(prefix) && files[0].ends_with(".so"),
        "{files:?}"
    );
    ensure_guarded(&sandbox.output)
}

#[test]
fn runs_after_a_move_and_through_a_link() -> Result<()> {
    let sandbox = guarded("moved", &[])?;
    let (moved, link) = (sandbox.dir.join("a folder"), sandbox.dir.join("link"));
    fs::rename(sandbox.dir.join("out"), &moved)?;
    fs::remove_file(&sandbox.input)?;
    symlink(moved.join("output"), &link)?;
    ensure_guarded(&moved.join("output"))?;
    ensure_guarded(&link)
}

#[test]
fn takes_bare_file_names() -> Result<()> {
    let sandbox = Sandbox::with_program("bare", &[])?;
    let mut command = sandbox.tool.command(Path::new("input"), Path::new("copy"));
    command.current_dir(&sandbox.dir).succeed()?;
    ensure_guarded(&sandbox.dir.join("copy"))
}

#[test]
fn is_the_same_whatever_the_run_or_thread_count() -> Result<()> {
    let mut sandbox = Sandbox::new("deterministic")?;
    sandbox.input = "/bin/bash".into();
    let mut outputs = Vec::new();
    for threads in ["1", "2", "7"] {
        sandbox
            .command()
            .env("RAYON_NUM_THREADS", threads)
            .succeed()?;
        outputs.push(fs::read(&sandbox.output)?);
    }
    assert!(outputs.iter().all(|output| *output == outputs[0]));
    Ok(())
}

#[test]
fn keeps_permissions_but_never_set_uid() -> Result<()> {
    let sandbox = Sandbox::with_program("permissions", &[])?;
    for mode in [0o755, 0o500, 0o777, 0o640, 0o4755, 0o2750] {
        fs::set_permissions(&sandbox.input, Permissions::from_mode(mode))?;
        sandbox.guard()?;
        assert_eq!(fs::metadata(&sandbox.output)?.mode() & 0o7777, mode & 0o777);
    }
    let runtime = sandbox.output.with_file_name(&sandbox.files_written()?[0]);
    assert_eq!(
        fs::metadata(runtime)?.mode() & 0o7446,
        0o444,
        "all may only read the runtime"
    );
    Ok(())
}

#[test]
fn replaces_an_old_output_by_rename() -> Result<()> {
    let sandbox = Sandbox::with_program("rename", &[])?;
    let (input, other_name) = (fs::read(&sandbox.input)?, sandbox.dir.join("other name"));
    fs::write(&sandbox.output, "old")?;
    fs::hard_link(&sandbox.output, &other_name)?;
    sandbox.guard()?;
    assert_eq!(fs::read(other_name)?, b"old");
    assert!(fs::read(&sandbox.input)? == input);
    ensure_guarded(&sandbox.output)
}

#[test]
fn repairs_a_damaged_runtime() -> Result<()> {
    let sandbox = guarded("repair", &[])?;
    fs::write(
        sandbox.output.with_file_name(&sandbox.files_written()?[0]),
        "damaged",
    )?;
    sandbox.guard()?;
    ensure_guarded(&sandbox.output)
}

#[test]
fn checks_none_moves_code_and_links_no_runtime() -> Result<()> {
    let sandbox = Sandbox::with_program("checks-none", &[])?;
    let options = ["--checks".into(), "none".into()];
    let summary = sandbox
        .tool
        .guard(&sandbox.input, &sandbox.output, &options)?;
    assert_eq!(summary.accesses_checked, 0);
    assert_eq!(sandbox.files_written()?, ["output"]);

    let (input, output) = (fs::read(&sandbox.input)?, fs::read(&sandbox.output)?);
    let (input, output) = (Elf::parse(&input)?, Elf::parse(&output)?);
    let code_segments = |elf: &Elf| {
        elf.program_headers
            .iter()
            .filter(|h| h.is_executable())
            .count()
    };
    assert_eq!(output.libraries, input.libraries);
    assert!(code_segments(&output) > code_segments(&input));
    let unchecked = Command::new(&sandbox.output).arg("bug").succeed()?;
    assert!(unchecked.stderr.is_empty(), "{unchecked}");
    Ok(())
}

#[test]
fn survives_strip() -> Result<()> {
    for (name, flag) in [("strip-pie", "-pie"), ("strip-fixed", "-no-pie")] {
        let sandbox = guarded(name, &["-g", flag])?;
        let strip = Command::new("strip").arg(&sandbox.output).succeed()?;
        ensure!(strip.stderr.is_empty(), "strip complained\n{strip}");
        ensure_guarded(&sandbox.output)?;
    }
    Ok(())
}

#[test]
fn readelf_finds_nothing_to_warn_of() -> Result<()> {
    let sandbox = guarded("readelf", &["-g"])?;
    let mut readelf = Command::new("readelf");
    readelf
        .args(["--all", "--debug-dump=frames"])
        .arg(&sandbox.output);
    assert_eq!(readelf.succeed()?.stderr_text(), "");
    Ok(())
}

#[test]
fn an_independent_reader_agrees() -> Result<()> {
    for (name, flags) in [
        (
            "read-runpath",
            ["-pie", "-Wl,-rpath,/opt/lib,--enable-new-dtags"],
        ),
        (
            "read-rpath",
            ["-no-pie", "-Wl,-rpath,/opt/lib,--disable-new-dtags"],
        ),
    ] {
        let sandbox = guarded(name, &flags)?;
        let (input, output) = (fs::read(&sandbox.input)?, fs::read(&sandbox.output)?);
        let (before, after) = (Elf::parse(&input)?, Elf::parse(&output)?);

        assert_eq!(
            after.libraries[0],
            format!("$ORIGIN/{}", sandbox.files_written()?[0])
        );
        assert_eq!(after.libraries[1..], before.libraries);
        assert_eq!(
            (&after.rpaths, &after.runpaths),
            (&before.rpaths, &before.runpaths)
        );
        assert_eq!(after.interpreter, before.interpreter);
        assert_eq!(after.header.e_type, before.header.e_type);
        assert_eq!(symbols(&after)[..before.dynsyms.len()], symbols(&before));
        ensure_sound_segments(&after, output.len())?;
    }
    Ok(())
}

fn symbols<'a>(elf: &Elf<'a>) -> Vec<(Option<&'a str>, u64)> {
    let describe =
        |symbol: goblin::elf::Sym| (elf.dynstrtab.get_at(symbol.st_name), symbol.st_value);
    elf.dynsyms.iter().map(describe).collect()
}

fn ensure_sound_segments(elf: &Elf, file_size: usize) -> Result<()> {
    let of_kind = |kind| elf.program_headers.iter().filter(move |h| h.p_type == kind);
    let mut end = 0;
    for load in of_kind(PT_LOAD) {
        ensure!(load.vm_range().start >= end, "out of order: {load:?}");
        ensure!(
            load.file_range().end <= file_size,
            "beyond the file: {load:?}"
        );
        ensure!(
            load.p_vaddr % load.p_align == load.p_offset % load.p_align,
            "misaligned: {load:?}"
        );
        ensure!(
            !(load.is_write() && load.is_executable()),
            "writable code: {load:?}"
        );
        end = load.vm_range().end;
    }
    let stack = of_kind(PT_GNU_STACK).next().context("no PT_GNU_STACK")?;
    ensure!(!stack.is_executable(), "an executable stack");

    // Kernels before 5.18 take AT_PHDR to be the first segment's base plus e_phoff.
    let headers = of_kind(PT_PHDR).next().context("no PT_PHDR")?;
    let first = of_kind(PT_LOAD).next().context("no PT_LOAD")?;
    let assumed = first.p_vaddr - first.p_offset + elf.header.e_phoff;
    ensure!(
        headers.p_vaddr == assumed,
        "AT_PHDR would be wrong on an older kernel"
    );
    Ok(())
}
