//! The runtime's idea of the system's records, against Apple's headers.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use weavec_runtime::mach::suspension::{ARM64_STATES, X86_64_STATES};
use weavec_test_macho::file::File;
use weavec_test_macho::fixups::Target;
use weavec_tests::process::Run;
use weavec_tests::zig::Zig;

use crate::Runtime;

/// Compiles C for the runtime's architecture, into the file `output` of a new folder.
pub fn compile(runtime: &Runtime, source: &str, flags: &[&str]) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("source.c"), source)?;
    Command::new(Zig::prepare()?.program)
        .args(["cc", "-target", &format!("{}-macos", runtime.architecture)])
        .args(["-Wall", "-Wextra", "-Werror", "source.c", "-o", "output"])
        .args(flags)
        .current_dir(&folder)
        .succeed()?;
    Ok(folder)
}

/// The values of constant expressions in C.
fn evaluate(runtime: &Runtime, expressions: &[String]) -> Result<Vec<u64>> {
    let source = format!(
        "#include <mach/mach.h>\n#include <malloc/malloc.h>\n#include <stddef.h>\n\
         __attribute__((section(\"__DATA,__values\"))) long values[] = {{ {} }};\n",
        expressions.join(", ")
    );
    let bytes = fs::read(
        compile(runtime, &source, &["-shared"])?
            .path()
            .join("output"),
    )?;
    let library = File::read(&bytes)?;
    let values = library
        .sections()
        .find(|it| it.name == "__values")
        .context("no values")?;
    let (words, _) = bytes[values.offset as usize..].as_chunks();
    Ok(words[..expressions.len()]
        .iter()
        .map(|word| u64::from_le_bytes(*word))
        .collect())
}

/// Checks that each field of the record at `start` leads to the function of this name, or is null.
fn check_fields(runtime: &Runtime, record: &str, start: u64, fields: &str) -> Result<()> {
    let fields = fields
        .split_whitespace()
        .map(|it| it.split_once('=').unwrap_or((it, it)));
    let offsets = Vec::from_iter(
        fields
            .clone()
            .map(|it| format!("offsetof({record}, {})", it.0)),
    );
    for ((field, function), offset) in fields.zip(evaluate(runtime, &offsets)?) {
        let found = runtime.name_at(start + offset)?;
        let is_right = match function {
            "" => found.is_empty(),
            _ => found.contains(&format!("{}{function}17h", function.len())),
        };
        ensure!(is_right, "{field} leads to {found:?}");
    }
    Ok(())
}

pub fn zone_is_as_declared(runtime: &Runtime) -> Result<()> {
    let symbols = runtime.file.symbols()?;
    let zone = symbols
        .iter()
        .find(|it| it.name.contains("4zone4ZONE"))
        .context("no zone")?
        .address;
    let functions = "size malloc calloc valloc free realloc memalign claimed_address \
                     batch_malloc= batch_free= free_definite_size= pressure_relief=";
    check_fields(runtime, "malloc_zone_t", zone, functions)?;
    let others =
        ["version", "zone_name", "introspect"].map(|it| format!("offsetof(malloc_zone_t, {it})"));
    let offsets = evaluate(runtime, &others)?;
    let leads_to = |offset: u64| match runtime.pointer_at(zone + offset) {
        Some(Target::Local(address)) => Some(address),
        _ => None,
    };
    // The next version has more fields.
    ensure!(runtime.file.at(zone + offsets[0])?.u32()? == 10);
    let name = leads_to(offsets[1]).context("no name")?;
    ensure!(runtime.file.contents(&(name..name + 7))? == b"WeaveC\0");
    let functions = "enumerator check statistics zone_locked force_lock=before_fork \
                     force_unlock=after_fork reinit_lock=after_fork_in_child discharge=";
    let introspection = leads_to(offsets[2]).context("no introspection")?;
    check_fields(runtime, "malloc_introspection_t", introspection, functions)
}

pub fn thread_states_are_as_declared(runtime: &Runtime) -> Result<()> {
    let (states, names) = match runtime.is_arm64() {
        true => (ARM64_STATES, "ARM_THREAD ARM_NEON"),
        false => (X86_64_STATES, "x86_THREAD x86_AVX512 x86_AVX x86_FLOAT"),
    };
    let names = names
        .split(' ')
        .flat_map(|it| ["", "_COUNT"].map(|end| format!("{it}_STATE64{end}")));
    let declared = evaluate(runtime, &Vec::from_iter(names))?;
    let ours = states
        .iter()
        .flat_map(|&(flavour, count)| [flavour as u64, count.into()]);
    ensure!(
        ours.eq(declared.iter().copied()),
        "the headers have {declared:?}"
    );
    Ok(())
}
