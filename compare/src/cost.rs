//! What rival commands cost, measured in pairs so that a busy machine slows both alike.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::process::Ended;
use crate::statistics::median;

pub const MIB: f64 = (1 << 20) as f64;
/// What a run too short for the clock counts as, so that ratios stay finite.
const SHORTEST_TIME: f64 = 1e-6;

/// Seconds and bytes, or the ratios of both to the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub cpu_time: f64,
    pub peak_memory: f64,
}

impl Cost {
    pub fn of(run: &Ended) -> Self {
        Self {
            cpu_time: run.cpu_time.as_secs_f64().max(SHORTEST_TIME),
            peak_memory: run.peak_bytes as f64,
        }
    }

    fn median(costs: &[Self]) -> Self {
        Self {
            cpu_time: median(costs.iter().map(|cost| cost.cpu_time)),
            peak_memory: median(costs.iter().map(|cost| cost.peak_memory)),
        }
    }
}

/// One contender's medians.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub cost: Cost,
    pub ratio: Cost,
}

impl Standing {
    fn of(own: &[Cost], baseline: &[Cost]) -> Self {
        let ratios = own.iter().zip(baseline).map(|(own, baseline)| Cost {
            cpu_time: own.cpu_time / baseline.cpu_time,
            peak_memory: own.peak_memory / baseline.peak_memory,
        });
        Self {
            cost: Cost::median(own),
            ratio: Cost::median(&ratios.collect::<Vec<_>>()),
        }
    }
}

/// Runs contenders in turn, round after round, by their index. `rounds` says how many each takes
/// part in, which is at least one. The first is the baseline, and has the most.
pub fn measure(
    rounds: &[usize],
    mut run: impl FnMut(usize) -> Result<Cost>,
) -> Result<Vec<Standing>> {
    let mut costs = vec![Vec::new(); rounds.len()];
    for round in 0..rounds[0] {
        // Each round starts with another contender, so that none always follows the same one.
        for index in (round..round + rounds.len()).map(|turn| turn % rounds.len()) {
            if round < rounds[index] {
                costs[index].push(run(index)?);
            }
        }
    }
    let standings = costs.iter().map(|own| Standing::of(own, &costs[0]));
    Ok(standings.collect())
}

/// One part of a cost, and how to show it.
pub struct Quantity {
    pub title: &'static str,
    pub of: fn(Cost) -> f64,
    pub show: fn(f64) -> String,
}

pub const CPU_TIME: Quantity = Quantity {
    title: "CPU time",
    of: |cost| cost.cpu_time,
    show: |seconds| {
        if seconds < 0.1 {
            format!("{:.1} ms", seconds * 1e3)
        } else {
            format!("{seconds:.2} s")
        }
    },
};

pub const PEAK_MEMORY: Quantity = Quantity {
    title: "Peak memory",
    of: |cost| cost.peak_memory,
    show: |bytes| format!("{:.0} MiB", bytes / MIB),
};

impl Quantity {
    pub fn amount(&self, standing: &Standing) -> String {
        (self.show)((self.of)(standing.cost))
    }

    pub fn ratio_and_amount(&self, standing: &Standing) -> String {
        let ratio = show_ratio((self.of)(standing.ratio));
        format!("{ratio} ({})", self.amount(standing))
    }
}

pub fn show_ratio(ratio: f64) -> String {
    format!("{ratio:.2}×")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_taken_within_each_round() {
        let mut times = [vec![1.0, 3.0, 4.0], vec![2.0, 3.0, 8.0], vec![5.0]].map(Vec::into_iter);
        let mut order = Vec::new();
        let standings = measure(&[3, 3, 1], |index| {
            order.push(index);
            Ok(Cost {
                cpu_time: times[index].next().unwrap(),
                peak_memory: 1.0,
            })
        });
        let standings = standings.unwrap();
        assert_eq!(order, [0, 1, 2, 1, 0, 0, 1]);
        assert_eq!(standings[1].cost.cpu_time, 3.0);
        assert_eq!(standings[1].ratio.cpu_time, 2.0);
        assert_eq!(standings[2].ratio.cpu_time, 5.0);
    }
}
