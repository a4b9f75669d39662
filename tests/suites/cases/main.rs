//! Compiles each source file under `cases/`, guards it, and runs the scenarios that its first
//! lines describe. docs/testing.md gives their syntax.

mod build;
mod machine;
mod platform;
mod spec;
mod toolchain;
mod verdict;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, Completion, Trial};
use walkdir::WalkDir;
use weavec_tests::parallel::once;
use weavec_tests::tool::Tool;
use weavec_tests::{host, process, workspace};

use build::Programs;
use platform::{Platform, Toolbox};
use spec::{Case, Settings};
use toolchain::Build;

/// Folders of companions and headers, which are no cases themselves.
const SUPPORT_FOLDERS: [&str; 2] = ["include", "lib"];

fn main() -> Result<ExitCode> {
    let arguments = Arguments::from_args();
    process::forbid_core_dumps();
    let tool = Tool::build()?;

    let mut trials = host::suites_left_out()?;
    for platform in Platform::all() {
        if !platform.runs_here() {
            trials.push(host::not_applicable(platform, "this Mac cannot run it"));
            continue;
        }
        let tools = &*Box::leak(Box::default());
        for source in sources(platform)? {
            let case = Case::read(&source, platform);
            let case = Arc::new(case.with_context(|| source.display().to_string())?);
            let name = source.strip_prefix(cases_dir())?;
            let name = name
                .strip_prefix(platform.architecture.name())
                .unwrap_or(name);
            let name = format!("{platform}::{}", name.display());
            if case.builds.is_empty() {
                trials.push(host::not_applicable(&name, "it is written for Linux"));
            }
            for build in &case.builds {
                let subject = Arc::new(Subject {
                    name: format!("{name}::{}", build.name),
                    case: case.clone(),
                    build: build.clone(),
                    tool: tool.clone(),
                    tools,
                    programs: OnceLock::new(),
                });
                trials.extend(subject.trials());
            }
        }
    }
    // Builds go first and side by side; otherwise every thread waits for the same compiler.
    trials.sort_by_key(|trial| !trial.name().ends_with("::build"));
    Ok(libtest_mimic::run(&arguments, trials).exit_code())
}

fn cases_dir() -> PathBuf {
    workspace::root().join("tests/cases")
}

fn sources(platform: Platform) -> Result<Vec<PathBuf>> {
    let others = Platform::TAGS
        .into_iter()
        .filter(|tag| !platform.has_tag(tag));
    let left_out = Vec::from_iter(others.chain(SUPPORT_FOLDERS));
    let is_left_out = |path: &Path| left_out.iter().any(|name| path.ends_with(name));
    let walk = WalkDir::new(cases_dir()).sort_by_file_name().into_iter();
    let mut sources = Vec::new();
    for entry in walk.filter_entry(|entry| !is_left_out(entry.path())) {
        let entry = entry?;
        if entry.file_type().is_file() {
            sources.push(entry.into_path());
        }
    }
    Ok(sources)
}

/// One build of one case, made when the first of its trials needs it.
struct Subject {
    name: String,
    case: Arc<Case>,
    build: Build,
    tool: Tool,
    /// Prepared for the first build of its platform.
    tools: &'static OnceLock<Result<Toolbox>>,
    programs: OnceLock<Result<Programs>>,
}

impl Subject {
    fn trials(self: &Arc<Self>) -> Vec<Trial> {
        let case = self.case.clone();
        let mut trials = vec![self.trial("build", &self.case.shared, move |programs| {
            verdict::lists_every_scenario(programs, &case)
        })];
        for scenario in &self.case.scenarios {
            let (name, settings) = (&scenario.name, &scenario.settings);
            let twin = scenario.clone();
            trials.push(
                self.trial(&format!("{name}::ok"), settings, move |programs| {
                    verdict::runs_as_before(programs, &twin)
                }),
            );
            if let Some(report) = scenario.report.clone().filter(|_| self.build.is_checked) {
                let (bug, has_symbols) = (scenario.clone(), self.build.has_symbols());
                trials.push(
                    self.trial(&format!("{name}::bug"), settings, move |programs| {
                        verdict::is_stopped(programs, &bug, &report, has_symbols)
                    }),
                );
            }
            // Its runs are the slowest, and `arm64` verifies the same proofs.
            let platform = self.build.platform;
            if self.build.is_checked && !(platform.is_emulated() && platform.is_macos) {
                let verified = scenario.clone();
                trials.push(
                    self.trial(&format!("{name}::verify"), settings, move |programs| {
                        verdict::proofs_hold(programs, &verified)
                    }),
                );
            }
        }
        trials
    }

    fn trial(
        self: &Arc<Self>,
        name: &str,
        settings: &Settings,
        judge: impl FnOnce(&Programs) -> Result<()> + Send + 'static,
    ) -> Trial {
        let (subject, settings) = (self.clone(), settings.clone());
        let is_bug = name.ends_with("::bug");
        Trial::ignorable_test(format!("{}::{name}", self.name), move || {
            if let Some(reason) = settings.reason_to_ignore(subject.build.platform, is_bug) {
                return Ok(Completion::ignored_with(reason));
            }
            if let Some(need) = machine::first_unmet(&settings.needs)? {
                return Ok(Completion::ignored_with(format!("needs {need}")));
            }
            let verdict = subject.programs().and_then(judge);
            verdict.map_err(|error| format!("{error:#}"))?;
            Ok(Completion::Completed)
        })
    }

    fn programs(&self) -> Result<&Programs> {
        let make = || {
            let prepare = || Toolbox::prepare(self.build.platform, &self.tool);
            let tools = once(self.tools, prepare)?;
            let dir = workspace::scratch_dir(&format!("cases/{}", self.name.replace("::", "/")))?;
            Programs::make(&self.case, &self.build, &self.tool, tools, &dir)
        };
        once(&self.programs, make)
    }
}
