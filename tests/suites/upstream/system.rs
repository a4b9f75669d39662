//! Every dynamically linked file in `/usr/bin` and the system's library folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use goblin::elf::Elf;
use libtest_mimic::Trial;
use walkdir::WalkDir;
use weavec_tests::process::Run;
use weavec_tests::tool::Summary;
use weavec_tests::{packages, workspace};

use crate::{LIMIT, TOOL, plain, trial};

const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

/// Their programs only work on the files that they are given.
const HARMLESS_PACKAGES: &str = "bash bc binutils-x86-64-linux-gnu bsdextrautils bzip2 cmake \
    coreutils dash diffutils elfutils fd-find ffmpeg file findutils g++-12 gawk gcc-12 gdb gettext \
    grep gzip jq llvm-19 m4 make ninja-build patch perl-base ripgrep sed sqlite3 tar xz-utils zstd";

/// Holds the guarded libraries, under the names that the originals have.
static GUARDED: LazyLock<PathBuf> =
    LazyLock::new(|| workspace::scratch_dir("upstream/system").expect("a folder can be made"));

pub fn trials() -> Vec<Trial> {
    vec![
        trial("system/rewrite".into(), |_| rewrite_all()),
        trial("system/version".into(), |_| compare_versions()),
    ]
}

fn rewrite_all() -> Result<()> {
    packages::install(&Vec::from_iter(HARMLESS_PACKAGES.split_whitespace()))?;
    let (mut rewritten, mut thinly, mut faults) = (0, Vec::new(), Vec::new());
    let mut refused = BTreeMap::<&str, usize>::new();
    for entry in ["/usr/bin", LIBRARIES].into_iter().flat_map(WalkDir::new) {
        let entry = entry?;
        let path = entry.path();
        let bytes = match entry.file_type().is_file() {
            true => fs::read(path)?,
            false => continue,
        };
        let Some(elf) = Elf::parse(&bytes).ok().filter(|elf| elf.dynamic.is_some()) else {
            continue;
        };
        let kept = elf
            .soname
            .filter(|_| path.parent() == Some(LIBRARIES.as_ref()));
        let output = GUARDED.join(kept.unwrap_or("other"));
        let outcome = TOOL.command(path, &output).run_within(LIMIT)?;
        let is_refusal = |reason: &&str| {
            outcome.status.code() == Some(1) && outcome.stderr_text().contains(reason)
        };
        if outcome.status.success() {
            rewritten += 1;
            let percent = Summary::parse(outcome)?.percent_guarded;
            thinly.extend((percent < 90.0).then(|| format!("{percent}% of {}", path.display())));
        } else if let Some(reason) = true_reasons(&elf).find(is_refusal) {
            *refused.entry(reason).or_default() += 1;
        } else {
            faults.push(outcome.to_string());
        }
    }
    println!("{rewritten} rewritten; refused: {refused:?}; thinly guarded: {thinly:#?}");
    ensure!(
        faults.is_empty(),
        "refused without cause:\n{}",
        faults.concat()
    );
    let refused_c: usize = refused
        .iter()
        .filter(|it| !["Go code", "another architecture"].contains(it.0))
        .map(|it| it.1)
        .sum();
    ensure!(refused_c * 99 <= rewritten, "less than 99% were rewritten");
    Ok(())
}

/// The reasons to refuse a file that an independent reader can confirm.
fn true_reasons(elf: &Elf) -> impl Iterator<Item = &'static str> {
    let has_symbol =
        |name| (elf.dynsyms.iter()).any(|it| elf.dynstrtab.get_at(it.st_name) == Some(name));
    let has_section = |name| {
        (elf.section_headers.iter()).any(|it| elf.shdr_strtab.get_at(it.sh_name) == Some(name))
    };
    let is_sanitizer = ["__asan_init", "__tsan_init", "__hwasan_init"]
        .into_iter()
        .any(has_symbol);
    let is_glibc = matches!(elf.soname, Some("libc.so.6" | "ld-linux-x86-64.so.2"));
    [
        ("Go code", has_section(".go.buildinfo")),
        // Guile keeps its bytecode in ELF files.
        (
            "another architecture",
            elf.header.e_machine != goblin::elf::header::EM_X86_64,
        ),
        ("OCaml code", has_symbol("caml_call_gc")),
        ("sanitizer", is_sanitizer),
        ("the C library", is_glibc),
        (
            "statically linked",
            elf.interpreter.is_none() && elf.libraries.is_empty() && !is_glibc,
        ),
    ]
    .into_iter()
    .filter_map(|(reason, holds)| holds.then_some(reason))
}

/// Each program runs with the libraries that `system/rewrite` guarded, if it ran first.
fn compare_versions() -> Result<()> {
    let harmless = Vec::from_iter(HARMLESS_PACKAGES.split_whitespace());
    packages::install(&harmless)?;
    let listed = Command::new("dpkg")
        .arg("--listfiles")
        .args(harmless)
        .succeed()?
        .stdout_text();
    let is_program = |path: &&Path| {
        let is_in_bin = path.parent().is_some_and(|it| it.ends_with("bin"));
        is_in_bin && !path.is_symlink() && fs::read(path).is_ok_and(|it| it.starts_with(b"\x7FELF"))
    };
    let (mut same, mut faults) = (0, Vec::new());
    for program in listed.lines().map(Path::new).filter(is_program) {
        let name = program.file_name().unwrap_or_default();
        let (own, dir) = (GUARDED.join(name), workspace::scratch_dir("upstream/work")?);
        let run = |libraries: &Path| {
            let mut command = plain(&own, &dir);
            command
                .arg0(name)
                .arg("--version")
                .env("LD_LIBRARY_PATH", libraries)
                .run()
        };
        symlink(program, &own)?;
        let native = run(&dir)?;
        fs::remove_file(&own)?;
        TOOL.command(program, &own).succeed()?;
        match run(&GUARDED)?.ensure_same_as(&native) {
            Ok(()) => same += 1,
            Err(fault) => faults.push(fault.to_string()),
        }
        fs::remove_file(own)?;
    }
    print!("{same} programs agree ");
    ensure!(faults.is_empty() && same >= 200, "{}", faults.concat());
    Ok(())
}
