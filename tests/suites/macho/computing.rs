//! Real files do real work in the loader: guarded, they give the same results, and stop a bug.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use weavec_tests::macos::Architecture::{self, Arm64, X86_64};
use weavec_tests::macos::Loader;
use weavec_tests::parallel::once;
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;
use weavec_tests::workspace;

use crate::Guarded;
use crate::inputs::{NINJA, OLD_PILLOW, PILLOW, PSYCOPG_ARM64, PSYCOPG_X86_64, Wheel, ZMQ};

const SODIUM: &str = "zmq/.dylibs/libsodium.26.dylib";
const CRYPTO: &str = "psycopg2/.dylibs/libcrypto.3.dylib";
const LZMA: &str = "PIL/.dylibs/liblzma.5.dylib";
const WEBP: &str = "PIL/.dylibs/libwebp.7.dylib";

/// Each names a job of `compute.c`, and its library followed by those that it needs.
const JOBS: &[(&str, Architecture, Wheel, &[&str])] = &[
    (
        "zlib",
        X86_64,
        OLD_PILLOW,
        &["PIL/.dylibs/libz.1.2.11.dylib"],
    ),
    (
        "zlib",
        Arm64,
        PILLOW,
        &["PIL/.dylibs/libz.1.3.1.zlib-ng.dylib"],
    ),
    ("lzma", X86_64, OLD_PILLOW, &[LZMA]),
    ("lzma", Arm64, PILLOW, &[LZMA]),
    ("webp", X86_64, OLD_PILLOW, &[WEBP]),
    (
        "webp",
        Arm64,
        PILLOW,
        &[WEBP, "PIL/.dylibs/libsharpyuv.0.dylib"],
    ),
    ("sodium", X86_64, ZMQ, &[SODIUM]),
    ("sodium", Arm64, ZMQ, &[SODIUM]),
    ("crypto", X86_64, PSYCOPG_X86_64, &[CRYPTO]),
    ("crypto", Arm64, PSYCOPG_ARM64, &[CRYPTO]),
];

pub fn trials(tool: &'static Tool) -> impl Iterator<Item = Trial> {
    let libraries = JOBS.iter().map(move |(job, architecture, wheel, paths)| {
        crate::trial(
            format!("computing::{}::{job}", architecture.name()),
            move |dir| {
                for path in &paths[1..] {
                    wheel.copy(path, dir)?;
                }
                let library = Guarded::make(tool, wheel, paths[0], dir)?;
                library.check()?;
                compare(loader(*architecture, tool)?, job, &library.path, dir)
            },
        )
    });
    libraries.chain([crate::trial("computing::x86_64::ninja".into(), |dir| {
        plan_a_build(tool, dir)
    })])
}

pub fn loader(architecture: Architecture, tool: &Tool) -> Result<&'static Loader> {
    static LOADERS: [OnceLock<Result<Loader>>; 2] = [const { OnceLock::new() }; 2];
    once(&LOADERS[architecture as usize], || {
        Loader::prepare(architecture, tool)
    })
}

/// A C++ program. Debian's libc++ can stand in for Apple's only on x86-64.
fn plan_a_build(tool: &Tool, dir: &Path) -> Result<()> {
    let guarded = Guarded::make(tool, &NINJA, "ninja/data/bin/ninja", dir)?.path;
    let mut manifest = String::from("rule cc\n  command = cc $flags $in -o $out\n");
    for n in 1..300 {
        manifest += &format!(
            "build d/../{n}.o: cc {}.o | {}.o\n  flags = -D{n}\n",
            n / 2,
            n - 1
        );
    }
    fs::write(dir.join("build.ninja"), manifest)?;
    for job in ["commands", "targets", "compdb"] {
        let run = |program: &Path, is_guarded| {
            let mut ninja = loader(X86_64, tool)?.command(program, is_guarded);
            ninja.args(["-t", job]).current_dir(dir).succeed()
        };
        let native = run(&guarded.with_extension(""), false)?;
        ensure!(
            native.stdout_text().contains("299.o"),
            "the job fails without the tool\n{native}"
        );
        run(&guarded, true)?.ensure_same_as(&native)?;
    }
    Ok(())
}

fn compare(loader: &Loader, job: &str, guarded: &Path, dir: &Path) -> Result<()> {
    let (source, program) = (
        workspace::root().join("tests/suites/macho/compute.c"),
        dir.join("compute"),
    );
    let mut compile = loader.clang(false);
    compile
        .args(["-O1", "-Wall", "-Wextra", "-Werror", "-o"])
        .args([&program, &source])
        .succeed()?;
    let run = |is_guarded: bool, mode: &str| {
        let library = if is_guarded {
            guarded.into()
        } else {
            guarded.with_extension("")
        };
        loader
            .command(&program, is_guarded)
            .arg(library)
            .args([job, mode])
            .run()
    };
    let native = run(false, "ok")?;
    let is_sound = native.status.success() && native.stdout_text().ends_with("finished\n");
    ensure!(is_sound, "the job fails without the tool\n{native}");
    run(true, "ok")?.ensure_same_as(&native)?;

    // The program is not guarded, and the loader shows its images under /proc.
    let stopped = run(true, "bug")?;
    let report = stopped.stderr_text();
    let innermost = report.lines().find(|line| line.contains("#0 "));
    ensure!(
        report.contains("heap-use-after-free")
            && innermost.is_some_and(|it| it.contains("(/proc/self/fd/")),
        "the library's own code did not stop the bug\n{stopped}"
    );
    Ok(())
}
