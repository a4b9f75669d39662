//! Small programs that are built to have what real files only sometimes have.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use weavec_tests::macos::{Architecture, Loader};
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;
use weavec_tests::workspace;

use crate::computing::loader;
use crate::runtime_option;

const FRAME_BUILDS: [(&str, &str); 3] = [
    (
        "protected",
        "-fstack-protector-strong -Wl,-ignore_optimization_hints",
    ),
    ("unlisted", "-Wl,-no_function_starts,-x"),
    (
        "undescribed",
        "-fno-asynchronous-unwind-tables -fno-unwind-tables -fno-exceptions",
    ),
];

pub fn trials(tool: &'static Tool) -> Vec<Trial> {
    let mut trials = Vec::new();
    for architecture in Architecture::ALL {
        let name = |test| format!("built::{}::{test}", architecture.name());
        let bench = move || loader(architecture, tool).map(|loader| Bench { tool, loader });
        // Apple's compiler always describes x86-64 code.
        let builds = &FRAME_BUILDS[..2 + usize::from(architecture == Architecture::Arm64)];
        for &(build, flags) in builds {
            trials.push(crate::trial(name(build), move |dir| {
                bench()?.frames(flags, dir)
            }));
        }
        trials.push(crate::trial(name("libraries"), move |dir| {
            bench()?.libraries(dir)
        }));
    }
    trials
}

struct Bench {
    tool: &'static Tool,
    loader: &'static Loader,
}

impl Bench {
    fn compile(&self, source: &str, flags: &str, dir: &Path) -> Result<()> {
        let mut clang = self.loader.clang(false);
        clang.arg(
            workspace::root()
                .join("tests/suites/macho/built")
                .join(source),
        );
        clang
            .args(["-O1", "-Wall", "-Wextra", "-Werror"])
            .args(flags.split(' '));
        clang.current_dir(dir).succeed().map(drop)
    }

    fn run(&self, program: &Path, is_guarded: bool, words: &[&str]) -> Command {
        let mut command = self.loader.command(program, is_guarded);
        command.args(words);
        command
    }

    fn ensure_stops(&self, program: &Path, word: &str, kind: &str) -> Result<()> {
        let outcome = self.run(program, true, &[word]).run()?;
        ensure!(outcome.stderr_text().contains(kind), "no {kind}\n{outcome}");
        Ok(())
    }

    fn frames(&self, flags: &str, dir: &Path) -> Result<()> {
        self.compile("frames.c", &format!("{flags} -o a"), dir)?;
        let (input, output) = (dir.join("a"), dir.join("guarded"));
        self.tool.guard(&input, &output, &[runtime_option()?])?;
        let native = self.run(&input, false, &["ok"]).succeed()?;
        self.run(&output, true, &["ok"])
            .run()?
            .ensure_same_as(&native)?;
        self.ensure_stops(&output, "stack", "stack-buffer-overflow")?;
        self.ensure_stops(&output, "heap", "heap-buffer-overflow")
    }

    fn libraries(&self, dir: &Path) -> Result<()> {
        for folder in ["app/bin", "app/lib/deep", "moved", "whole"] {
            fs::create_dir_all(dir.join(folder))?;
        }
        for flags in [
            "-DLOWER -shared -install_name @executable_path/../lib/c.dylib -o app/lib/c.dylib",
            "-DMIDDLE -shared -install_name @loader_path/deep/b.dylib app/lib/c.dylib -o app/lib/deep/b.dylib",
            "-DUPPER -shared -install_name @rpath/a.dylib app/lib/deep/b.dylib -o app/lib/a.dylib",
            "app/lib/a.dylib -rpath @loader_path/../lib -o app/bin/main",
        ] {
            self.compile("chain.c", flags, dir)?;
        }
        let (input, runtime) = (dir.join("app/bin/main"), runtime_option()?);
        let native = self.run(&input, false, &[]).succeed()?;

        // Alone, it finds its first library where that was. The last is found from the program.
        let moved = dir.join("moved/main");
        fs::create_dir(dir.join("lib"))?;
        fs::copy(dir.join("app/lib/c.dylib"), dir.join("lib/c.dylib"))?;
        self.tool
            .guard(&input, &moved, std::slice::from_ref(&runtime))?;
        self.run(&moved, true, &[]).run()?.ensure_same_as(&native)?;

        let whole = dir.join("whole/main");
        let options = [runtime, "--with-libs".into()];
        self.tool.guard(&input, &whole, &options)?;
        for folder in ["app", "lib"] {
            fs::remove_dir_all(dir.join(folder))?;
        }
        self.run(&whole, true, &[]).run()?.ensure_same_as(&native)?;
        self.ensure_stops(&whole, "bug", "heap-buffer-overflow")?;

        // A weak library may be missing, and no other.
        self.compile(
            "chain.c",
            "-DLOWER -shared -install_name @rpath/c.dylib -o c.dylib",
            dir,
        )?;
        for (link, may_lack) in [("-weak_library c.dylib", true), ("c.dylib", false)] {
            self.compile("chain.c", &format!("-Dupper=lower {link} -o lone"), dir)?;
            let outcome = self
                .tool
                .command(&dir.join("lone"), &dir.join("whole/lone"))
                .args(&options)
                .run()?;
            let names_it = outcome.stderr_text().contains("@rpath/c.dylib");
            ensure!(
                names_it && outcome.status.success() == may_lack,
                "{outcome}"
            );
        }
        Ok(())
    }
}
