//! Compiles the programs, keeping object files between runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use sha2::{Digest, Sha256};
use weavec_tests::arm64;
use weavec_tests::process::Run;

use crate::programs::Program;
use crate::sources;

pub const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/drivers");
const COMPILE_LIMIT: Duration = Duration::from_secs(30 * 60);

/// One way of compiling every program.
pub struct Build {
    name: &'static str,
    flags: &'static [&'static str],
}

pub const NATIVE: Build = Build {
    name: "native",
    flags: &["-O2", "-pthread"],
};

pub const ASAN: Build = Build {
    name: "asan",
    flags: &["-O2", "-pthread", "-fsanitize=address"],
};

/// Builds `program` under `cache` and returns the stripped executable. A copy with symbols, for
/// reading profiles, lies beside it.
pub fn compile(program: &Program, build: &Build, cache: &Path, for_arm64: bool) -> Result<PathBuf> {
    let root = sources::fetch(program, &cache.join("sources"))?;
    let tool = |name: &str| {
        if for_arm64 {
            arm64::tool(name)
        } else {
            name.into()
        }
    };
    let folder = cache
        .join(if for_arm64 { "arm64" } else { "" })
        .join(build.name);
    let objects = folder.join("objects").join(format!(
        "{}-{}",
        program.name,
        recipe_digest(program, build, &tool(program.compiler))?
    ));
    if !objects.exists() {
        eprintln!("Compiling {} ({})", program.name, build.name);
        fs::create_dir_all(&objects)?;
    }
    for file in program.embedded {
        embed(&root.join(file), &objects)?;
    }

    let compiler = || {
        let mut command = Command::new(tool(program.compiler));
        command.current_dir(&root);
        command.args(build.flags).args(program.flags);
        command.args(["-I.", "-I"]).arg(&objects);
        command
    };
    let mut link = compiler();
    for source in sources::list(program, &root)? {
        let object = objects.join(&source).with_extension("o");
        if !object.exists() {
            let partial = objects.join("partial.o");
            compiler()
                .arg("-c")
                .arg(&source)
                .arg("-o")
                .arg(&partial)
                .succeed_within(COMPILE_LIMIT)?;
            fs::create_dir_all(object.parent().unwrap_or(&objects))?;
            fs::rename(partial, &object)?;
        }
        link.arg(object);
    }
    if let Some(driver) = program.driver {
        link.args(["-Wall", "-Wextra", "-Werror"]);
        link.arg(Path::new(DRIVERS).join(driver));
    }

    let executable = folder.join(program.name);
    let with_symbols = executable.with_extension("symbols");
    link.args(["-lm", "-o"]).arg(&with_symbols).succeed()?;
    Command::new(tool("strip"))
        .arg(with_symbols)
        .arg("-o")
        .arg(&executable)
        .succeed()?;
    Ok(executable)
}

/// Identifies everything but the file's name that decides what an object file holds.
fn recipe_digest(program: &Program, build: &Build, compiler: &str) -> Result<String> {
    let compiler_version = Command::new(compiler).arg("--version").succeed()?;
    let recipe = (program.package, program.root, program.flags, build.flags);
    let digest = Sha256::new()
        .chain_update(compiler_version.stdout)
        .chain_update(format!("{recipe:?}"))
        .finalize();
    Ok(format!("{digest:.12x}"))
}

/// Writes `file` into `folder` as the initialiser of a C string.
fn embed(file: &Path, folder: &Path) -> Result<()> {
    let values: String = fs::read(file)?.iter().map(|b| format!("{b},")).collect();
    let header = folder.join(file.file_name().unwrap_or_default());
    Ok(fs::write(header.with_added_extension("h"), values + "0\n")?)
}
