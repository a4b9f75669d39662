//! Runs rival commands that do the same job, checks that they agree, and compares their costs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use weavec_tests::process::{Outcome, Run};

use crate::statistics::median;

const RUN_LIMIT: Duration = Duration::from_secs(10 * 60);

/// A command, as data that can be run many times or shown.
pub struct Invocation {
    pub folder: PathBuf,
    pub environment: Vec<(&'static str, &'static str)>,
    /// The program, then its arguments.
    pub words: Vec<OsString>,
}

impl Invocation {
    fn run(&self) -> Result<Outcome> {
        // The kernel starts a child's peak at its parent's size, so the parent has to be small.
        let peak_file = tempfile::NamedTempFile::new()?;
        let mut outcome = Command::new("time")
            .args(["--format=%M", "--output"])
            .arg(peak_file.path())
            .args(&self.words)
            .envs(self.environment.iter().copied())
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .run_within(RUN_LIMIT)?;
        ensure!(
            outcome.status.success(),
            "{self}\nfailed ({})\n{}",
            outcome.status,
            outcome.stderr_text()
        );
        outcome.peak_bytes = fs::read_to_string(peak_file)?.trim().parse::<u64>()? * 1024;
        Ok(outcome)
    }
}

/// The command as a line for the shell.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |text: &str| shlex::try_quote(text).map(String::from).or(Err(fmt::Error));
        write!(f, "cd {} &&", quote(&self.folder.to_string_lossy())?)?;
        for (name, value) in &self.environment {
            write!(f, " {name}={}", quote(value)?)?;
        }
        for word in &self.words {
            write!(f, " {}", quote(&word.to_string_lossy())?)?;
        }
        Ok(())
    }
}

pub struct Contender {
    pub invocation: Invocation,
    /// How many rounds it takes part in; at least one.
    pub rounds: usize,
}

/// Seconds and bytes, or the ratios of both to the baseline's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub cpu_time: f64,
    pub peak_memory: f64,
}

/// One contender's medians.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub cost: Cost,
    pub ratio: Cost,
}

/// Runs the contenders in turn, round after round. The first is the baseline, and has the most
/// rounds. Every run must succeed, and print what an unmeasured first run of the baseline did.
pub fn compare(contenders: &[Contender]) -> Result<Vec<Standing>> {
    let baseline = contenders.first().context("there is nothing to run")?;
    let expected = baseline.invocation.run()?;
    let mut costs = vec![Vec::new(); contenders.len()];
    for round in 0..baseline.rounds {
        // Each round starts with another contender, so that none always follows the same one.
        for index in (round..round + contenders.len()).map(|turn| turn % contenders.len()) {
            let Contender { invocation, rounds } = &contenders[index];
            if round < *rounds {
                costs[index].push(checked_cost(invocation, &expected)?);
            }
        }
    }
    Ok(costs.iter().map(|own| standing(own, &costs[0])).collect())
}

fn checked_cost(invocation: &Invocation, expected: &Outcome) -> Result<Cost> {
    let outcome = invocation.run()?;
    ensure!(
        outcome.stderr == expected.stderr,
        "{invocation}\nwrote other text to stderr than the baseline:\n{}",
        outcome.stderr_text()
    );
    ensure!(
        outcome.stdout == expected.stdout,
        "{invocation}\nwrote other output than the baseline"
    );
    Ok(Cost {
        cpu_time: outcome.cpu_time.as_secs_f64(),
        peak_memory: outcome.peak_bytes as f64,
    })
}

fn standing(own: &[Cost], baseline: &[Cost]) -> Standing {
    let ratios = own.iter().zip(baseline).map(|(own, baseline)| Cost {
        cpu_time: own.cpu_time / baseline.cpu_time,
        peak_memory: own.peak_memory / baseline.peak_memory,
    });
    Standing {
        cost: median_cost(own),
        ratio: median_cost(&ratios.collect::<Vec<_>>()),
    }
}

fn median_cost(costs: &[Cost]) -> Cost {
    Cost {
        cpu_time: median(costs.iter().map(|cost| cost.cpu_time)),
        peak_memory: median(costs.iter().map(|cost| cost.peak_memory)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Contender {
        let invocation = Invocation {
            folder: "/".into(),
            environment: vec![("GREETING", "two words")],
            words: ["sh", "-c", script].map(OsString::from).into(),
        };
        Contender {
            invocation,
            rounds: 2,
        }
    }

    fn against_echo(script: &str) -> Result<Vec<Standing>> {
        weavec_tests::packages::install(&["time"])?;
        compare(&[shell("echo two words"), shell(script)])
    }

    #[test]
    fn any_disagreement_fails_the_comparison() {
        for (script, complaint) in [
            ("echo other words", "other output"),
            ("echo two words; echo report >&2", "stderr"),
            ("echo two words; kill -TERM $$", "failed"),
        ] {
            let error = against_echo(script).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn peak_memory_is_the_commands_own() {
        const SIZE: usize = 32 << 20;
        let _ballast = std::hint::black_box(vec![1u8; SIZE]);
        let script =
            format!("dd if=/dev/zero of=/dev/null bs={SIZE} count=1 status=none; echo $GREETING");
        let standings = against_echo(&script).unwrap();
        assert!(standings[0].cost.peak_memory < SIZE as f64);
        assert!(standings[1].cost.peak_memory > SIZE as f64);
    }

    #[test]
    fn ratios_are_taken_within_each_round() {
        let costs = |times: [f64; 3]| {
            times.map(|cpu_time| Cost {
                cpu_time,
                peak_memory: 1.0,
            })
        };
        let standing = standing(&costs([2.0, 3.0, 8.0]), &costs([1.0, 3.0, 4.0]));
        assert_eq!(standing.cost.cpu_time, 3.0);
        assert_eq!(standing.ratio.cpu_time, 2.0);
    }

    #[test]
    fn the_shown_command_runs_in_a_shell() {
        let line = shell("echo \"$GREETING\" in $PWD").invocation.to_string();
        let outcome = Command::new("sh").args(["-c", &line]).succeed().unwrap();
        assert_eq!(outcome.stdout_text(), "two words in /\n");
    }
}
