//! Real libraries do real work in the loader: guarded, they give the same results and stop a bug.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, anyhow, ensure};
use libtest_mimic::Trial;
use weavec_tests::macos::Architecture::{self, Arm64, X86_64};
use weavec_tests::macos::Loader;
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;
use weavec_tests::workspace;

use crate::Guarded;
use crate::inputs::{OLD_PILLOW, PILLOW, PSYCOPG_ARM64, PSYCOPG_X86_64, Wheel, ZMQ};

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
    static LOADERS: [OnceLock<Result<Loader>>; 2] = [const { OnceLock::new() }; 2];
    JOBS.iter().map(move |(job, architecture, wheel, paths)| {
        crate::trial(
            format!("computing::{}::{job}", architecture.name()),
            move |dir| {
                let loader = LOADERS[*architecture as usize]
                    .get_or_init(|| Loader::prepare(*architecture, tool));
                for path in &paths[1..] {
                    wheel.copy(path, dir)?;
                }
                let library = Guarded::make(tool, wheel, paths[0], dir)?;
                library.check()?;
                let loader = loader.as_ref().map_err(|error| anyhow!("{error:#}"))?;
                compare(loader, job, &library.path, dir)
            },
        )
    })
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
        let words = loader.words(&program, is_guarded, &[]);
        let library = if is_guarded {
            guarded.into()
        } else {
            guarded.with_extension("")
        };
        Command::new(&words[0])
            .args(&words[1..])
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
