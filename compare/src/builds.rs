//! How each build is run, and where its reports go.
//!
//! Reports go to files, so that standard error holds only what the program wrote, and so that an
//! error in a child process counts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use weavec_reports::{Report, deduplicate};

use crate::comparison::Build;
use crate::invocation::Invocation;
use crate::valgrind;

pub struct Builds {
    /// Each build and its program's absolute path. The plain one comes first.
    pub programs: Vec<(Build, PathBuf)>,
    pub finds_leaks: bool,
}

impl Builds {
    pub fn plain(&self) -> &Path {
        &self.programs[0].1
    }

    /// The command for build number `index`, without the program's arguments. It writes its reports
    /// into the empty folder `logs`.
    pub fn invocation(&self, index: usize, logs: &Path) -> Invocation {
        let (build, program) = &self.programs[index];
        let mut invocation = Invocation {
            words: vec![program.into()],
            // A program may print its name, or look for its files by it.
            name: Some(self.plain().into()),
            ..Invocation::default()
        };
        let leaks = u8::from(self.finds_leaks);
        match build {
            Build::Plain => {}
            Build::Guarded => {
                invocation.environment = vec![
                    ("WEAVEC_RT_JSON", logs.join("reports").into()),
                    ("WEAVEC_RT_LOG", "/dev/null".into()),
                    ("WEAVEC_RT_LEAKS", leaks.to_string().into()),
                ];
            }
            Build::Asan => {
                let mut options = env::var_os("ASAN_OPTIONS").unwrap_or_default();
                options.push(format!(":detect_leaks={leaks}:color=never:log_path=\""));
                options.push(logs.join("reports\""));
                invocation.environment = vec![("ASAN_OPTIONS", options)];
            }
            Build::Valgrind => {
                let mut file = OsString::from("--xml-file=");
                file.push(logs.join("reports.%p"));
                let shown = if self.finds_leaks {
                    "definite,indirect"
                } else {
                    "none"
                };
                let leaks = format!("--show-leak-kinds={shown}");
                let words = ["valgrind", "--quiet", "--vgdb=no", "--xml=yes", &leaks];
                let words = words.into_iter().map(OsString::from);
                invocation.words = words.chain([file, program.into()]).collect();
                invocation.name = None;
            }
        }
        invocation
    }

    /// The distinct errors that build number `index` wrote into `logs`. Those that only some tools
    /// look for come last, so that the first is the one to compare.
    pub fn reports(&self, index: usize, logs: &Path) -> Result<Vec<Report>> {
        let (build, program) = &self.programs[index];
        let files = fs::read_dir(logs)?.map(|entry| Ok(entry?.path()));
        let mut files = files.collect::<Result<Vec<_>>>()?;
        files.sort();
        let mut reports = Vec::new();
        for file in files {
            let bytes = fs::read(file)?;
            let text = String::from_utf8_lossy(&bytes);
            let found = match build {
                Build::Valgrind => valgrind::parse(&text),
                _ => weavec_reports::parse(&text).map_err(Into::into),
            };
            reports.extend(found.with_context(|| format!("a report of {}", build.title()))?);
        }
        if *build == Build::Guarded {
            reports
                .iter_mut()
                .for_each(|report| self.name_original(report, program));
        }
        reports.sort_by_key(|report| {
            [valgrind::UNINITIALISED, "memory-leak"].contains(&&*report.kind)
        });
        Ok(deduplicate(reports))
    }

    /// Offsets are the original file's anyway, and the guarded copy may be gone when they are read.
    fn name_original(&self, report: &mut Report, guarded: &Path) {
        let past = report.history.iter_mut().flat_map(|event| &mut event.stack);
        let modules = report
            .stack
            .iter_mut()
            .chain(past)
            .map(|frame| &mut frame.module);
        for path in modules.chain([&mut report.program]).flatten() {
            if Path::new(path) == guarded {
                *path = self.plain().to_string_lossy().into();
            }
        }
    }
}
