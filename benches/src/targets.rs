//! What the project aims for, and whether the figures get there.

use weavec_compare::cost::{CPU_TIME, MIB, show_ratio};
use weavec_compare::table::Table;

use crate::results::{Group, Row};
use crate::variant::Variant::{Asan, Guarded, Native};

pub struct Target {
    pub name: &'static str,
    pub goal: &'static str,
    pub measured: String,
    pub is_met: bool,
}

pub fn table(targets: &[Target]) -> String {
    let mut table = Table::new(["Target", "Goal", "Measured", "Result"]);
    for target in targets {
        let result = if target.is_met { "met" } else { "**short**" };
        table.push([target.name, target.goal, &target.measured, result]);
    }
    table.markdown()
}

/// The targets that the workloads decide, if they ran guarded.
pub fn of_workloads(rows: &[Row]) -> Vec<Target> {
    let targets = [
        mean_time(rows),
        worst_time(rows),
        against_asan(rows),
        memory(rows),
    ];
    targets.into_iter().flatten().collect()
}

fn mean_time(rows: &[Row]) -> Option<Target> {
    let halves = Group::halves(rows).map(|half| {
        let mean = show_ratio(half.geomean(Guarded, &CPU_TIME)?);
        Some(format!("{} {mean}", half.name.to_lowercase()))
    });
    let halves = halves.collect::<Option<Vec<_>>>()?;
    let mean = Group::all(rows).geomean(Guarded, &CPU_TIME)?;
    (!halves.is_empty()).then(|| Target {
        name: "CPU time, geomean",
        goal: "≤ 1.30× native",
        measured: format!("{} ({})", show_ratio(mean), halves.join(", ")),
        is_met: mean <= 1.30,
    })
}

fn worst_time(rows: &[Row]) -> Option<Target> {
    let limit = Limit {
        name: "CPU time, each workload",
        goal: "≤ 1.8× native",
        limit: 1.8,
        show: show_ratio,
    };
    limit.judge(rows, |row| row.ratio(Guarded, &CPU_TIME))
}

fn against_asan(rows: &[Row]) -> Option<Target> {
    let limit = Limit {
        name: "CPU time, beside ASan",
        goal: "none slower than its ASan build",
        limit: 1.0,
        show: show_ratio,
    };
    limit.judge(rows, |row| {
        Some(row.ratio(Guarded, &CPU_TIME)? / row.ratio(Asan, &CPU_TIME)?)
    })
}

fn memory(rows: &[Row]) -> Option<Target> {
    let limit = Limit {
        name: "Peak memory, each workload",
        goal: "≤ 1.75× native + 32 MiB",
        limit: 1.0,
        show: |share| format!("{:.0}% of that", 100.0 * share),
    };
    limit.judge(rows, |row| {
        let peak = |variant| Some(row.standings.get(&variant)?.cost.peak_memory);
        Some(peak(Guarded)? / (1.75 * peak(Native)? + 32.0 * MIB))
    })
}

/// A target that every workload has to meet.
struct Limit {
    name: &'static str,
    goal: &'static str,
    limit: f64,
    show: fn(f64) -> String,
}

impl Limit {
    /// Shows the workloads that are over the limit, or else the one that comes nearest.
    fn judge(&self, rows: &[Row], figure: impl Fn(&Row) -> Option<f64>) -> Option<Target> {
        let figures = rows
            .iter()
            .filter_map(|row| Some((row.workload.name, figure(row)?)));
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let over = figures.partition_point(|(_, figure)| *figure > self.limit);
        let shown = figures.get(..over.max(1))?.iter();
        let shown = shown.map(|(name, figure)| format!("{name} {}", (self.show)(*figure)));
        Some(Target {
            name: self.name,
            goal: self.goal,
            measured: Vec::from_iter(shown).join(", "),
            is_met: over == 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::row;

    fn verdicts(rows: &[Row]) -> Vec<(String, bool)> {
        let targets = of_workloads(rows).into_iter();
        Vec::from_iter(targets.map(|target| (target.measured, target.is_met)))
    }

    #[test]
    fn a_target_is_met_or_names_what_falls_short() {
        let met = [
            "1.20× (tuned on 1.20×)",
            "lua 1.20×",
            "lua 0.50×",
            "lua 58% of that",
        ];
        let rows = [row("lua", &[1.2, 2.4])];
        assert_eq!(verdicts(&rows), met.map(|text| (text.into(), true)));

        let short = [
            "3.00× (tuned on 2.00×, held out 4.50×)",
            "perl 4.50×, lua 2.00×",
            "lua 1.25×",
            "perl 217% of that",
        ];
        let rows = [row("lua", &[2.0, 1.6]), row("perl", &[4.5])];
        assert_eq!(verdicts(&rows), short.map(|text| (text.into(), false)));
    }

    #[test]
    fn nothing_is_judged_without_a_guarded_run() {
        assert_eq!(verdicts(&[]), []);
        assert_eq!(verdicts(&[row("lua", &[])]), []);
    }
}
