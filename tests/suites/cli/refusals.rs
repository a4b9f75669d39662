//! Input that cannot be protected gets one message, and leaves an existing output alone.

use std::fs;
use std::process::Command;

use anyhow::Result;
use weavec_tests::process::Run;

use crate::{Sandbox, ensure_one_message};

fn ensure_refused(sandbox: &Sandbox, reason: &str) -> Result<()> {
    fs::write(&sandbox.output, "an earlier output")?;
    let mut command = sandbox
        .tool
        .command("input".as_ref(), "out/output".as_ref());
    ensure_one_message(&command.current_dir(&sandbox.dir).run()?, reason)?;
    assert_eq!(fs::read(&sandbox.output)?, b"an earlier output");
    assert_eq!(sandbox.files_written()?, ["output"]);
    Ok(())
}

fn with_contents(name: &str, contents: impl AsRef<[u8]>) -> Result<Sandbox> {
    let sandbox = Sandbox::new(name)?;
    fs::write(&sandbox.input, contents)?;
    Ok(sandbox)
}

/// The input is a dynamically linked program for `target` that needs no library.
pub fn for_target(target: &str) -> Result<Sandbox> {
    let sandbox = Sandbox::new(target)?;
    let source = sandbox.dir.join("start.c");
    fs::write(&source, "void _start(void) { for (;;) {} }")?;
    Command::new("clang-19")
        .args(["-target", target, "-nostdlib", "-pie", "-fuse-ld=lld", "-o"])
        .args([&sandbox.input, &source])
        .succeed()?;
    Ok(sandbox)
}

#[test]
fn a_script() -> Result<()> {
    ensure_refused(
        &with_contents("script", "#!/bin/sh\necho hello\n")?,
        "script",
    )
}

#[test]
fn another_architecture() -> Result<()> {
    for target in ["riscv64-linux-gnu", "powerpc64-linux-gnu"] {
        ensure_refused(&for_target(target)?, "architecture")?;
    }
    Ok(())
}

#[test]
fn a_32_bit_program() -> Result<()> {
    for target in ["i686-linux-gnu", "x86_64-linux-gnux32"] {
        ensure_refused(&for_target(target)?, "32-bit")?;
    }
    Ok(())
}

#[test]
fn go_linked_either_way() -> Result<()> {
    for program in ["fzf", "shfmt"] {
        let sandbox = Sandbox::new(program)?;
        fs::copy(format!("/usr/bin/{program}"), &sandbox.input)?;
        ensure_refused(&sandbox, "Go")?;
    }
    Ok(())
}

/// Debian 12 has no UPX, so this is a static program marked as UPX marks one: no sections, and
/// its magic four bytes after the program headers.
#[test]
fn a_packed_program() -> Result<()> {
    const SECTION_OFFSET: std::ops::Range<usize> = 40..48;
    const SECTION_COUNTS: std::ops::Range<usize> = 60..64;
    let sandbox = Sandbox::with_program("packed", &["-static"])?;
    let mut bytes = fs::read(&sandbox.input)?;
    let header = goblin::elf::Elf::parse_header(&bytes)?;
    let magic = header.e_phoff as usize + usize::from(header.e_phnum * header.e_phentsize) + 4;
    bytes[magic..magic + 4].copy_from_slice(b"UPX!");
    bytes[SECTION_OFFSET].fill(0);
    bytes[SECTION_COUNTS].fill(0);
    fs::write(&sandbox.input, bytes)?;
    ensure_refused(&sandbox, "packed")
}

#[test]
fn a_statically_linked_program() -> Result<()> {
    for flag in ["-static", "-static-pie"] {
        ensure_refused(
            &Sandbox::with_program(&flag[1..], &[flag])?,
            "statically linked",
        )?;
    }
    Ok(())
}

#[test]
fn a_guarded_program_even_when_stripped() -> Result<()> {
    let sandbox = Sandbox::with_program("twice", &[])?;
    sandbox
        .tool
        .guard(&sandbox.input, &sandbox.dir.join("once"), &[])?;
    fs::rename(sandbox.dir.join("once"), &sandbox.input)?;
    ensure_refused(&sandbox, "already guarded")?;
    Command::new("strip").arg(&sandbox.input).succeed()?;
    ensure_refused(&sandbox, "already guarded")
}

#[test]
fn a_truncated_program() -> Result<()> {
    let whole = fs::read("/bin/ls")?;
    for length in [10, 63, 200, 5000, whole.len() / 2, whole.len() - 100] {
        ensure_refused(&with_contents("truncated", &whole[..length])?, "truncated")?;
    }
    Ok(())
}

#[test]
fn things_that_are_no_program() -> Result<()> {
    ensure_refused(&with_contents("empty", "")?, "input")?;
    ensure_refused(&with_contents("text", "some notes\n".repeat(100))?, "input")?;
    ensure_refused(&Sandbox::with_program("object", &["-c"])?, "input")?;
    let sandbox = Sandbox::new("missing")?;
    ensure_refused(&sandbox, "No such file")?;
    fs::create_dir(&sandbox.input)?;
    ensure_refused(&sandbox, "input")?;
    fs::remove_dir(&sandbox.input)?;
    Command::new("mkfifo").arg(&sandbox.input).succeed()?;
    ensure_refused(&sandbox, "input")
}

#[test]
fn an_output_that_cannot_be_written() -> Result<()> {
    let mut sandbox = Sandbox::with_program("unwritable", &[])?;
    sandbox.output = sandbox.dir.join("absent/output");
    ensure_one_message(&sandbox.command().run()?, "absent")
}
