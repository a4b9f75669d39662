//! The workloads' figures, as tables and as a chart.

use std::collections::BTreeMap;

use weavec_compare::chart::{Chart, Section};
use weavec_compare::cost::{CPU_TIME, PEAK_MEMORY, Quantity, Standing, show_ratio};
use weavec_compare::statistics::geomean;
use weavec_compare::table::Table;

use crate::variant::Variant;
use crate::workloads::Workload;

const ABSENT: &str = "–";

/// One workload's figures. The native variant is always there.
pub struct Row {
    pub workload: &'static Workload,
    pub standings: BTreeMap<Variant, Standing>,
}

impl Row {
    pub fn ratio(&self, variant: Variant, quantity: &Quantity) -> Option<f64> {
        Some((quantity.of)(self.standings.get(&variant)?.ratio))
    }
}

/// Workloads that are averaged together.
pub struct Group<'a> {
    pub name: &'static str,
    pub rows: Vec<&'a Row>,
}

impl<'a> Group<'a> {
    fn of(name: &'static str, rows: &'a [Row], belongs: impl Fn(&Workload) -> bool) -> Self {
        let rows = rows.iter().filter(|row| belongs(row.workload)).collect();
        Self { name, rows }
    }

    /// The tuned workloads and those held out, as far as any were run.
    pub fn halves(rows: &'a [Row]) -> impl Iterator<Item = Self> {
        let halves = [
            Self::of("Tuned on", rows, |workload| !workload.is_held_out),
            Self::of("Held out", rows, |workload| workload.is_held_out),
        ];
        halves.into_iter().filter(|half| !half.rows.is_empty())
    }

    pub fn all(rows: &'a [Row]) -> Self {
        Self::of("All", rows, |_| true)
    }

    /// Absent unless every workload has a figure, so that a row of means compares like with like.
    pub fn geomean(&self, variant: Variant, quantity: &Quantity) -> Option<f64> {
        let ratios = self.rows.iter().map(|row| row.ratio(variant, quantity));
        Some(geomean(ratios.collect::<Option<Vec<_>>>()?.into_iter()))
    }

    /// The whole group, then the part that has an ASan build if that is a smaller one.
    fn averaged(&self) -> Vec<(String, Self)> {
        let mut rows = self.rows.clone();
        let part = |rows: &[&'a Row]| Self {
            name: self.name,
            rows: rows.to_vec(),
        };
        let mut parts = vec![(format!("geomean of {}", rows.len()), part(&rows))];
        rows.retain(|row| row.standings.contains_key(&Variant::Asan));
        if (1..self.rows.len()).contains(&rows.len()) {
            parts.push((format!("geomean of {} with ASan", rows.len()), part(&rows)));
        }
        parts
    }
}

/// One table of times and one of memory.
pub fn tables(rows: &[Row]) -> String {
    let tables = [CPU_TIME, PEAK_MEMORY].map(|quantity| table(rows, &quantity).markdown());
    tables.join("\n")
}

fn table(rows: &[Row], quantity: &Quantity) -> Table {
    let mut rivals = vec![Variant::Guarded, Variant::Asan, Variant::Valgrind];
    rivals.retain(|rival| rows.iter().any(|row| row.standings.contains_key(rival)));
    let titles = rivals.iter().map(|rival| rival.title());
    let mut table = Table::new([quantity.title, "Native"].into_iter().chain(titles));
    let line = |start: [String; 2], cell: &dyn Fn(Variant) -> Option<String>| {
        let cells = rivals
            .iter()
            .map(|rival| cell(*rival).unwrap_or(ABSENT.into()));
        Vec::from_iter(start.into_iter().chain(cells))
    };
    let add_means = |table: &mut Table, group: &Group| {
        for (label, part) in group.averaged() {
            let start = [format!("**{}, {label}**", group.name), String::new()];
            table.push(line(start, &|rival| {
                Some(format!(
                    "**{}**",
                    show_ratio(part.geomean(rival, quantity)?)
                ))
            }));
        }
    };
    for half in Group::halves(rows) {
        for row in &half.rows {
            let native = quantity.amount(&row.standings[&Variant::Native]);
            table.push(line([row.workload.name.into(), native], &|rival| {
                Some(quantity.ratio_and_amount(row.standings.get(&rival)?))
            }));
        }
        add_means(&mut table, &half);
    }
    if Group::halves(rows).count() > 1 {
        add_means(&mut table, &Group::all(rows));
    }
    table
}

/// CPU times beside ASan's. Valgrind's would dwarf both.
pub fn chart(rows: &[Row]) -> Chart {
    const SERIES: [Variant; 2] = [Variant::Guarded, Variant::Asan];
    let sections = Group::halves(rows).map(|half| {
        let workloads = half.rows.iter().map(|row| {
            let ratios = SERIES.map(|variant| row.ratio(variant, &CPU_TIME));
            (row.workload.name.into(), ratios.into())
        });
        let means = half.averaged().into_iter().map(|(label, part)| {
            let ratios = SERIES.map(|variant| part.geomean(variant, &CPU_TIME));
            (label, ratios.into())
        });
        Section {
            heading: Some(half.name),
            rows: workloads.chain(means).collect(),
        }
    });
    Chart {
        title: "CPU time over native (shorter is better; stock binaries have no ASan build)".into(),
        baseline: "native",
        series: SERIES.map(Variant::title).into(),
        sections: sections.collect(),
    }
}

#[cfg(test)]
pub mod tests {
    use weavec_compare::cost::{Cost, MIB};

    use super::*;
    use crate::workloads::WORKLOADS;

    /// `factors` are the guarded variant's, then ASan's, for both time and memory.
    pub fn row(name: &str, factors: &[f64]) -> Row {
        let cost = |cpu_time, peak_memory| Cost {
            cpu_time,
            peak_memory,
        };
        let standings = [1.0].iter().chain(factors).map(|&factor| Standing {
            cost: cost(0.5 * factor, 100.0 * MIB * factor),
            ratio: cost(factor, factor),
        });
        let variants = [Variant::Native, Variant::Guarded, Variant::Asan];
        Row {
            workload: WORKLOADS.iter().find(|each| each.name == name).unwrap(),
            standings: variants.into_iter().zip(standings).collect(),
        }
    }

    #[test]
    fn means_compare_like_with_like() {
        let rows = [
            row("lua", &[1.0, 4.0]),
            row("json", &[4.0, 9.0]),
            row("perl", &[16.0]),
        ];
        let expected = "\
| CPU time                             | Native | Guarded         | ASan           |
| ------------------------------------ | ------ | --------------- | -------------- |
| lua                                  | 0.50 s | 1.00× (0.50 s)  | 4.00× (2.00 s) |
| **Tuned on, geomean of 1**           |        | **1.00×**       | **4.00×**      |
| json                                 | 0.50 s | 4.00× (2.00 s)  | 9.00× (4.50 s) |
| perl                                 | 0.50 s | 16.00× (8.00 s) | –              |
| **Held out, geomean of 2**           |        | **8.00×**       | –              |
| **Held out, geomean of 1 with ASan** |        | **4.00×**       | **9.00×**      |
| **All, geomean of 3**                |        | **4.00×**       | –              |
| **All, geomean of 2 with ASan**      |        | **2.00×**       | **6.00×**      |
";
        assert_eq!(table(&rows, &CPU_TIME).markdown(), expected);
    }
}
