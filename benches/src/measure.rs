//! Runs rival commands that do the same job, checks that they agree, and compares their costs.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use weavec_compare::cost::{self, Cost, Standing};
use weavec_compare::invocation::Invocation;
use weavec_compare::process::Ended;

const RUN_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How much error output a failure shows.
const BYTES_SHOWN: u64 = 16 << 10;

/// Drives a server that was started by the invocation, and checks its answers.
pub type Load = fn(&Invocation) -> Result<()>;

pub struct Contender {
    pub invocation: Invocation,
    /// Present if the command is a server, which is stopped when the load is over.
    pub load: Option<Load>,
    /// How many rounds it takes part in; at least one.
    pub rounds: usize,
}

impl Contender {
    fn run(&self) -> Result<Ended> {
        let invocation = &self.invocation;
        let running = invocation.start()?;
        let served = self.load.map_or(Ok(()), |load| {
            let served = load(invocation);
            running.terminate();
            served
        });
        let run = running.finish(RUN_LIMIT)?;
        ensure!(
            run.status.success(),
            "{invocation}\nfailed ({})\n{}",
            run.status,
            error_output(&run)?
        );
        served.with_context(|| format!("{invocation}\ndid not serve its load"))?;
        Ok(run)
    }

    fn checked_cost(&self, expected: &Ended) -> Result<Cost> {
        let (invocation, run) = (&self.invocation, self.run()?);
        ensure!(
            run.stderr.first_difference(&expected.stderr)?.is_none(),
            "{invocation}\nwrote other text to stderr than the baseline:\n{}",
            error_output(&run)?
        );
        ensure!(
            run.stdout.first_difference(&expected.stdout)?.is_none(),
            "{invocation}\nwrote other output than the baseline"
        );
        Ok(Cost::of(&run))
    }
}

/// The first contender is the baseline. Every run must succeed, and print what an unmeasured first
/// run of the baseline did.
pub fn compare(contenders: &[Contender]) -> Result<Vec<Standing>> {
    let baseline = contenders.first().context("there is nothing to run")?;
    let expected = baseline.run()?;
    let rounds = Vec::from_iter(contenders.iter().map(|contender| contender.rounds));
    cost::measure(&rounds, |index| contenders[index].checked_cost(&expected))
}

fn error_output(run: &Ended) -> Result<String> {
    Ok(String::from_utf8_lossy(&run.stderr.part(0, BYTES_SHOWN)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Contender {
        let invocation = Invocation {
            words: ["sh", "-c", script].map(Into::into).into(),
            ..Invocation::default()
        };
        Contender {
            invocation,
            load: None,
            rounds: 2,
        }
    }

    #[test]
    fn any_disagreement_fails_the_comparison() {
        for (script, complaint) in [
            ("echo other words", "other output"),
            ("echo two words; echo report >&2", "stderr"),
            ("echo two words; kill -TERM $$", "failed"),
        ] {
            let error = compare(&[shell("echo two words"), shell(script)]).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }
}
