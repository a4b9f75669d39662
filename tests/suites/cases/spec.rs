//! Reads the `//@ key: words` lines that open a case.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::platform::Platform;
use crate::toolchain::Build;

#[derive(Debug, Default)]
pub struct Case {
    pub source: PathBuf,
    pub builds: Vec<Build>,
    /// For the compiler, in every build.
    pub flags: Vec<String>,
    pub rewrite_options: Vec<String>,
    /// Only companions are guarded.
    pub has_unguarded_host: bool,
    pub companions: Vec<Companion>,
    /// The settings that come before every scenario.
    pub shared: Settings,
    pub scenarios: Vec<Scenario>,
}

/// A shared library that is built beside the program.
#[derive(Debug)]
pub struct Companion {
    pub source: PathBuf,
    /// A plugin is not linked: the program opens it.
    pub is_linked: bool,
    pub is_guarded: bool,
    pub flags: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    /// What its bug must cause, if it has one.
    pub report: Option<Report>,
    pub settings: Settings,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub kind: String,
    /// Text that the report holds, in this order.
    pub fragments: Vec<String>,
}

/// These apply to the scenarios that they name, or to those of the line before them, or to all if
/// they come first.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub env: Vec<(String, String)>,
    pub needs: Vec<String>,
    /// A command that runs the program.
    pub under: Vec<String>,
    /// Text that the report holds, in this order, when the build has symbols.
    pub symbols: Vec<String>,
    /// Text that the runtime adds to a correct run's standard error, in this order.
    pub notes: Vec<String>,
    pub peak_mib: Option<u64>,
    /// Options for the emulator.
    pub emulator: Vec<String>,
    /// Why the emulator cannot run it.
    pub not_emulated: Option<String>,
    /// Why the Mach-O loader cannot run it.
    pub not_in_loader: Option<String>,
    /// Why it is not compiled for this platform.
    pub not_applicable: Option<String>,
    /// Why its bug is not stopped.
    pub undetected: Option<String>,
}

impl Case {
    pub fn read(source: &Path, platform: Platform) -> Result<Self> {
        let mut case = Self {
            source: source.to_owned(),
            ..Self::default()
        };
        let mut group_start = 0;
        let text = fs::read_to_string(source)?;
        for line in text.lines().filter_map(|line| line.strip_prefix("//@")) {
            let (head, words) = split(line).with_context(|| format!("cannot read `{line}`"))?;
            let count = head
                .iter()
                .take_while(|word| Platform::TAGS.contains(&word.as_str()));
            let (tags, head) = head.split_at(count.count());
            if !tags.iter().all(|tag| platform.has_tag(tag)) {
                continue;
            }
            let (key, names) = head.split_first().context("a line has no key")?;
            match key.as_str() {
                // A case is written for Linux unless it says otherwise.
                "build" if platform.is_macos && !tags.iter().any(|tag| tag == "macos") => {}
                "build" => case.builds.extend(Build::parse(&words, platform)?),
                "host" if words == ["unguarded"] => case.has_unguarded_host = true,
                "flags" => case.flags.extend(words),
                "rewrite" => case.rewrite_options.extend(words),
                "library" | "plugin" => case.add_companion(key == "library", &words)?,
                "ok" => {
                    group_start = case.scenarios.len();
                    case.add_scenarios(&words, None);
                }
                "bug" => {
                    group_start = case.scenarios.len();
                    let (kind, fragments) = words.split_first().context("a bug needs a kind")?;
                    let (kind, fragments) = (kind.clone(), fragments.to_vec());
                    case.add_scenarios(names, Some(Report { kind, fragments }));
                }
                _ if !names.is_empty() => {
                    for name in names {
                        let scenario = case.scenarios.iter_mut().find(|it| it.name == *name);
                        let scenario = scenario.with_context(|| format!("no scenario `{name}`"))?;
                        scenario.settings.set(key, &words)?;
                    }
                }
                _ if case.scenarios.is_empty() => case.shared.set(key, &words)?,
                _ => {
                    for scenario in &mut case.scenarios[group_start..] {
                        scenario.settings.set(key, &words)?;
                    }
                }
            }
        }
        ensure!(
            !case.builds.is_empty() || platform.is_macos,
            "no `build` line"
        );
        ensure!(!case.scenarios.is_empty(), "no `ok` or `bug` line");
        Ok(case)
    }

    fn add_scenarios(&mut self, names: &[String], report: Option<Report>) {
        self.scenarios.extend(names.iter().map(|name| Scenario {
            name: name.clone(),
            report: report.clone(),
            settings: self.shared.clone(),
        }));
    }

    fn add_companion(&mut self, is_linked: bool, words: &[String]) -> Result<()> {
        let (file, rest) = words.split_first().context("a companion needs a source")?;
        let (guarded, flags): (Vec<_>, _) = rest.iter().cloned().partition(|w| w == "guarded");
        self.companions.push(Companion {
            source: self.source.with_file_name(file),
            is_linked,
            is_guarded: !guarded.is_empty(),
            flags,
        });
        Ok(())
    }
}

impl Settings {
    /// Why a run cannot be made, or would show nothing.
    pub fn reason_to_ignore(&self, platform: Platform, is_bug: bool) -> Option<String> {
        let reasons = [
            ("not applicable", &self.not_applicable, true),
            ("undetected", &self.undetected, is_bug),
            ("not emulated", &self.not_emulated, platform.is_emulated()),
            (
                "not in the loader",
                &self.not_in_loader,
                platform.is_in_loader(),
            ),
        ];
        let mut reasons = reasons.into_iter().filter(|(_, _, applies)| *applies);
        reasons.find_map(|(label, reason, _)| Some(format!("{label}: {}", reason.as_ref()?)))
    }

    fn set(&mut self, key: &str, words: &[String]) -> Result<()> {
        match (key, words) {
            ("env", _) => {
                for word in words {
                    let (name, value) = word.split_once('=').context("expected NAME=VALUE")?;
                    self.env.push((name.into(), value.into()));
                }
            }
            ("needs", _) => self.needs.extend_from_slice(words),
            ("under", _) => self.under.extend_from_slice(words),
            ("emulator", _) => self.emulator.extend_from_slice(words),
            ("not-emulated", [_, ..]) => self.not_emulated = Some(words.join(" ")),
            ("not-in-loader", [_, ..]) => self.not_in_loader = Some(words.join(" ")),
            ("not-applicable", [_, ..]) => self.not_applicable = Some(words.join(" ")),
            ("undetected", [_, ..]) => self.undetected = Some(words.join(" ")),
            ("symbols", _) => self.symbols.extend_from_slice(words),
            ("notes", _) => self.notes.extend_from_slice(words),
            ("peak-mib", [number]) => self.peak_mib = Some(number.parse()?),
            _ => bail!("cannot understand `{key}: {}`", words.join(" ")),
        }
        Ok(())
    }
}

/// The words before a line's first colon, and those after it.
fn split(line: &str) -> Option<(Vec<String>, Vec<String>)> {
    let (head, tail) = line.split_once(':')?;
    Some((shlex::split(head)?, shlex::split(tail)?))
}
