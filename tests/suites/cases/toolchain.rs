//! The ways in which a case can be compiled and linked.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::platform::{Platform, Toolbox};
use crate::spec::Companion;

/// `build: common`, for cases about the runtime, where the shape of the code matters little.
const COMMON: &[&str] = &["gcc -O2", "clang -O2 no-pie lld stripped"];

/// `build: matrix`: both compilers at each level, with every linker, PIE and not.
const MATRIX: &[&str] = &[
    "gcc -O0",
    "gcc -O1 no-pie gold stripped",
    "gcc -O2 stripped",
    "gcc -O2 stripped unchecked",
    "gcc -O2 no-pie stripped no-unwind",
    "gcc -O3 mold -fcf-protection -fno-plt",
    "gcc -Os lld stripped no-unwind",
    "clang -O0 no-pie mold stripped",
    "clang -O2 lld",
    "clang -O2 stripped no-unwind",
    "clang -O3 no-pie stripped -fcf-protection",
    "clang -Oz gold stripped",
];

/// `build: frames`: the options that shape a frame, and what is known of its variables.
const FRAMES: &[&str] = &[
    "gcc -O0",
    "gcc -O0 stripped -fstack-protector-strong -fstack-clash-protection",
    "gcc -O1 -fno-omit-frame-pointer -fstack-protector-all",
    "gcc -O2",
    "gcc -O2 stripped -fstack-protector-strong -fstack-clash-protection",
    "gcc -O3 no-pie stripped -fno-omit-frame-pointer",
    "gcc -Os -maccumulate-outgoing-args",
    "clang -O0 -fstack-protector-strong",
    "clang -O0 no-pie stripped -fomit-frame-pointer",
    "clang -O1 stripped -fstack-protector-all",
    "clang -O2 -fstack-clash-protection",
    "clang -O3 stripped -fno-omit-frame-pointer -fstack-protector-strong",
    "clang -Os no-pie",
];

/// What the larger sets mean on arm64, where every run is emulated.
const ARM64_MATRIX: &[&str] = &[
    "gcc -O0 no-pie",
    "gcc -O2 stripped -mbranch-protection=standard",
    "gcc -Os gold stripped -fomit-frame-pointer",
    "clang -O2 lld -mbranch-protection=standard",
    "clang -Oz no-pie stripped",
];

/// What the sets mean on macOS. Each has both kinds of fixup, and with the frame pointer omitted
/// the larger ones have every kind of compact unwind encoding.
const MACOS_COMMON: &[&str] = &["clang -O2 chained", "clang -O1 classic stripped"];
const MACOS_MATRIX: &[&str] = &[
    "clang -O0 classic",
    "clang -O2 chained",
    "clang -Os classic stripped -fomit-frame-pointer",
];

const ARM64_FRAMES: &[&str] = &[
    "gcc -O0 no-pie",
    "gcc -O2 -fstack-protector-strong -mbranch-protection=standard",
    "gcc -Os gold stripped -fomit-frame-pointer",
    "clang -O0 -fstack-protector-strong",
    "clang -O2 lld -mbranch-protection=standard",
    "clang -Oz no-pie stripped",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Compiler {
    Gcc,
    Clang,
    Rustc,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub name: String,
    pub platform: Platform,
    compiler: Compiler,
    flags: Vec<String>,
    is_pie: bool,
    pub is_stripped: bool,
    pub has_sections: bool,
    pub has_payload: bool,
    /// False under `--checks none`, where only correct runs mean anything.
    pub is_checked: bool,
}

impl Build {
    /// Reads a `build` line: one build, or the name of a set followed by words for each member.
    pub fn parse(words: &[String], platform: Platform) -> Result<Vec<Self>> {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (set, extra) = match words.as_slice() {
            ["common", extra @ ..] if platform.is_macos => (MACOS_COMMON, extra),
            ["matrix" | "frames", extra @ ..] if platform.is_macos => (MACOS_MATRIX, extra),
            ["common", extra @ ..] => (COMMON, extra),
            ["frames", extra @ ..] if platform.is_arm64() => (ARM64_FRAMES, extra),
            ["matrix", extra @ ..] if platform.is_arm64() => (ARM64_MATRIX, extra),
            ["frames", extra @ ..] => (FRAMES, extra),
            ["matrix", extra @ ..] => (MATRIX, extra),
            _ => return Ok(vec![Self::from_words(&words, platform)?]),
        };
        let member = |line: &&str| {
            Self::from_words(
                &line.split(' ').chain(extra.to_vec()).collect::<Vec<_>>(),
                platform,
            )
        };
        set.iter().map(member).collect()
    }

    fn from_words(words: &[&str], platform: Platform) -> Result<Self> {
        let (compiler, options) = words.split_first().context("an empty `build` line")?;
        let names: Vec<_> = words.iter().map(|w| w.trim_start_matches('-')).collect();
        let mut build = Self {
            name: names.join("_").replace([',', '='], "-"),
            compiler: match *compiler {
                "gcc" => Compiler::Gcc,
                "clang" => Compiler::Clang,
                "rustc" => Compiler::Rustc,
                other => bail!("unknown compiler `{other}`"),
            },
            platform,
            flags: Vec::new(),
            is_pie: true,
            is_stripped: false,
            has_sections: true,
            has_payload: false,
            is_checked: true,
        };
        for &option in options {
            match option {
                "bfd" | "gold" | "lld" | "mold" => build.flags.push(format!("-fuse-ld={option}")),
                "chained" => build.flags.push("-Wl,-fixup_chains".into()),
                "classic" => build.flags.push("-Wl,-no_fixup_chains".into()),
                "no-unwind" => build.flags.push("-fno-asynchronous-unwind-tables".into()),
                "no-pie" => build.is_pie = false,
                "stripped" => build.is_stripped = true,
                "no-sections" => build.has_sections = false,
                "payload" => build.has_payload = true,
                "unchecked" => build.is_checked = false,
                flag if flag.starts_with('-') => build.flags.push(flag.into()),
                other => bail!("unknown build option `{other}`"),
            }
        }
        Ok(build)
    }

    pub fn has_symbols(&self) -> bool {
        self.has_sections && !self.is_stripped
    }

    pub fn compile_program(&self, tools: &Toolbox, source: &Path, output: &Path) -> Command {
        let mut command = self.compile(tools, source, output);
        let flags: &[&str] = match (self.compiler, self.is_pie) {
            (Compiler::Rustc, true) => &["-C", "relocation-model=pie"],
            (Compiler::Rustc, false) => &["-C", "relocation-model=static"],
            (_, true) if self.platform.is_macos => &[],
            (_, false) if self.platform.is_macos => &["-Wl,-no_pie"],
            (_, true) => &["-fPIE", "-pie"],
            (_, false) => &["-fno-pie", "-no-pie"],
        };
        command.args(flags);
        command
    }

    /// On macOS a plugin is a bundle.
    pub fn compile_companion(
        &self,
        tools: &Toolbox,
        companion: &Companion,
        output: &Path,
    ) -> Command {
        let mut command = self.compile(tools, &companion.source, output);
        let name = output.file_name().unwrap_or_default().display();
        match (self.platform.is_macos, companion.is_linked) {
            (true, true) => {
                command.args(["-dynamiclib", "-install_name", &format!("@rpath/{name}")])
            }
            (true, false) => command.arg("-bundle"),
            (false, _) => command.args(["-fPIC", "-shared", &format!("-Wl,-soname,{name}")]),
        };
        command.args(&companion.flags);
        command.current_dir(companion.source.with_file_name(""));
        command
    }

    /// Makes a program look for libraries in its own folder.
    pub fn search_flag(&self) -> &'static str {
        match self.platform.is_macos {
            true => "-Wl,-rpath,@loader_path",
            false => "-Wl,-rpath,$ORIGIN",
        }
    }

    fn compile(&self, tools: &Toolbox, source: &Path, output: &Path) -> Command {
        let is_cpp = source.extension().is_some_and(|name| name == "cpp");
        let mut command = match self.compiler {
            Compiler::Gcc => tools.gcc(is_cpp),
            Compiler::Clang => tools.clang(is_cpp),
            Compiler::Rustc => tools.rustc(),
        };
        if self.compiler == Compiler::Rustc {
            command.args(["--edition=2024", "-Dwarnings"]);
        } else {
            command.args(["-Wall", "-Wextra", "-Werror", "-pthread", "-D_GNU_SOURCE"]);
            command.arg(if is_cpp { "-std=gnu++17" } else { "-std=gnu17" });
            command.arg("-I").arg(crate::cases_dir().join("include"));
        }
        if self.has_symbols() {
            command.arg("-g");
        }
        command.args(&self.flags).arg(source).arg("-o").arg(output);
        command
    }
}
