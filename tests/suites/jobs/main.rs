//! Hardening a release, and testing prebuilt programs, as a user types them.

mod cache;
mod debugger;
mod folders;
mod packaging;
mod pages;
mod run;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::Value;
use weavec_tests::process::{Outcome, Run};
use weavec_tests::tool::{COMMANDS, Tool};
use weavec_tests::{packages, workspace};

static TOOL: LazyLock<Tool> = LazyLock::new(|| {
    let needed = [
        "gcc", "binutils", "gdb", "afl++", "python3", "man-db", "strace",
    ];
    packages::install(&needed).expect("the packages install");
    Tool::build_with(&COMMANDS).expect("the commands build")
});

const OVERFLOW: &str = "heap-buffer-overflow";

/// A folder with `release/bin/parser`, its library, and a `good` and a `bad` input.
struct Work {
    dir: PathBuf,
    commands: PathBuf,
}

impl Work {
    fn new(name: &str) -> Result<Self> {
        Self::with_commands(name, TOOL.folder())
    }

    fn with_commands(name: &str, commands: &Path) -> Result<Self> {
        let dir = workspace::scratch_dir(&format!("jobs/{name}"))?;
        let commands = commands.into();
        let work = Self { dir, commands };
        work.shell(
            "mkdir -p release/{bin,lib}
             $CC $C/parse.c -shared -fPIC -o release/lib/libparse.so
             $CC $C/parser.c -Lrelease/lib -lparse -Wl,-rpath,'$ORIGIN/../lib' -o release/bin/parser
             echo colour=red >good; echo a_name_that_is_far_too_long=1 >bad",
        )?;
        Ok(work)
    }

    /// `$C` is the folder of this suite.
    fn run(&self, script: &str) -> Result<Outcome> {
        let path = format!("{}:{}", self.commands.display(), env::var("PATH")?);
        Command::new("bash")
            .args(["-c", &format!("set -e; ulimit -Sc 0; exec 2>&1\n{script}")])
            .env("PATH", path)
            .env("C", workspace::root().join("tests/suites/jobs"))
            .env("CC", "gcc -O2 -g -Wall -Wextra -Werror")
            .env("WEAVEC_CACHE", self.dir.join("cache"))
            .current_dir(&self.dir)
            .run()
    }

    /// What the script prints on both streams. It must succeed.
    fn shell(&self, script: &str) -> Result<String> {
        self.expect(script, 0, &[])
    }

    /// The script must end with `status`, and print each of `texts`.
    fn expect(&self, script: &str, status: i32, texts: &[&str]) -> Result<String> {
        let outcome = self.run(&format!("{script}\nexit"))?;
        let output = outcome.stdout_text();
        ensure!(
            outcome.status.code() == Some(status) && texts.iter().all(|it| output.contains(it)),
            "expected the status {status} and {texts:?}\n{outcome}"
        );
        Ok(output)
    }

    /// The program must pass the good input, and stop at the bad one.
    fn ensure_guarded(&self, parser: &str) -> Result<()> {
        assert_eq!(self.shell(&format!("{parser} good"))?, "6\n");
        self.expect(&format!("{parser} bad"), 134, &[OVERFLOW])?;
        Ok(())
    }

    fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.dir.join(name))?)?)
    }
}
