//! The results of `benchmarks/compare` on one CPU.

use crate::store::Origin;
use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub format: u64,
    #[serde(flatten)]
    pub machine: Machine,
    /// From the oldest to the newest. No two have a row of the same name.
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args)]
pub struct Machine {
    /// The CPU's vendor, family and model, which name its file of results
    #[arg(long)]
    pub cpu_id: String,
    /// What the manual calls the CPU
    #[arg(long)]
    pub cpu: String,
    /// The tier of ours that computed
    #[arg(long)]
    pub tier: String,
    /// The threads that each side had
    #[arg(long)]
    pub threads: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The version of each peer.
    pub peers: BTreeMap<String, String>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args)]
pub struct Subject {
    /// The row's name, whose first word is the kind of work
    pub name: String,
    /// The model's name in `benchmarks/compare`
    pub model: String,
    /// The type of its weights
    pub weights: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub subject: Subject,
    pub rounds: usize,
    pub ours: f64,
    pub upstream: f64,
    pub other: Option<f64>,
    /// Our peak over upstream's.
    pub memory: f64,
    pub over_upstream: Ratio,
    pub over_fastest: Ratio,
}

/// Of the ratios of each round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
}

/// Ours, upstream, and the other peer in two settings.
const SIDES: usize = 4;

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: &[f64]) -> f64 {
    let values = sorted(values.iter().copied());
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// Further digits are noise, and would not read back from JSON exactly.
fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

impl Ratio {
    fn of(ours: &[f64], theirs: &[f64]) -> Self {
        let each = sorted(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs));
        Self { median: rounded(median(&each)), lowest: rounded(each[0]), highest: rounded(each[each.len() - 1]) }
    }
}

impl Row {
    /// `samples` has a line for each side of each round: a speed and a peak of memory, or zeros if it did not run.
    pub fn of(subject: Subject, samples: &str) -> Result<Self> {
        let pair = |line: &str| {
            let numbers: Option<Vec<f64>> = line.split_whitespace().map(|word| word.parse().ok()).collect();
            let pair = numbers.and_then(|numbers| <[f64; 2]>::try_from(numbers).ok());
            pair.with_context(|| format!("{line:?} is not a speed and a peak of memory"))
        };
        let pairs = samples.lines().map(pair).collect::<Result<Vec<_>>>()?;
        ensure!(!pairs.is_empty() && pairs.len().is_multiple_of(SIDES), "{} lines are not whole rounds", pairs.len());
        let [ours, upstream, plain, repacked]: [Vec<f64>; SIDES] =
            std::array::from_fn(|side| pairs.iter().skip(side).step_by(SIDES).map(|[speed, _]| *speed).collect());
        // The fastest side is chosen once, or the luck of each round would favour the peers.
        let faster = |a: &[f64], b: &[f64]| if median(b) > median(a) { b.to_vec() } else { a.to_vec() };
        let other = faster(&plain, &repacked);
        let fastest = faster(&upstream, &other);
        ensure!([&ours, &upstream, &fastest].into_iter().flatten().all(|speed| *speed > 0.0), "a round gave no speed");
        Ok(Self {
            subject,
            rounds: ours.len(),
            ours: rounded(median(&ours)),
            upstream: rounded(median(&upstream)),
            other: Some(rounded(median(&other))).filter(|speed| *speed > 0.0),
            memory: rounded(pairs[0][1] / pairs[1][1]),
            over_upstream: Ratio::of(&ours, &upstream),
            over_fastest: Ratio::of(&ours, &fastest),
        })
    }

    /// `prompt`, `batch`, `generate`, `deep` or `encode`.
    pub fn work(&self) -> &str {
        self.subject.name.split(' ').next().unwrap_or_default()
    }
}

impl Comparison {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.runs.iter().flat_map(|run| &run.rows)
    }

    /// Takes the rows of `newer` in place of those with the same names.
    pub fn merge(&mut self, newer: Self) -> Result<()> {
        let setting = |it: &Machine| format!("the {} tier on {} threads of {}", it.tier, it.threads, it.cpu_id);
        let (old, new) = (setting(&self.machine), setting(&newer.machine));
        ensure!(old == new, "the table is for {old}, and these results are for {new}");
        for row in newer.rows().filter(|row| row.other.is_none()) {
            let name = &row.subject.name;
            let had_peer = self.rows().any(|old| old.subject.name == *name && old.other.is_some());
            ensure!(!had_peer, "\"{name}\" was measured without the other peer, so its gain would look too large");
        }
        for run in newer.runs {
            for old in &mut self.runs {
                old.rows.retain(|old| run.rows.iter().all(|new| new.subject.name != old.subject.name));
            }
            self.runs.retain(|old| !old.rows.is_empty());
            match self.runs.last_mut().filter(|last| last.origin == run.origin) {
                Some(last) => {
                    last.peers.extend(run.peers);
                    last.rows.extend(run.rows);
                }
                None => self.runs.push(run),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::store::{FORMAT, Tree};

    fn row(name: &str, samples: &str) -> Result<Row> {
        let model = name.rsplit(' ').next().unwrap().into();
        Row::of(Subject { name: name.into(), model, weights: "Q4_K_M".into() }, &samples.replace(", ", "\n"))
    }

    /// Each row is a name, our speed and the other peer's. Upstream's is 1.
    pub fn comparison(commit: &str, rows: &[(&str, u32, u32)]) -> Comparison {
        let rows = rows.iter().map(|(name, ours, other)| row(name, &format!("{ours} 1, 1 1, {other} 1, 0 0")).unwrap());
        let origin = Origin { commit: commit.into(), tree: Tree::Clean, date: "today".into() };
        Comparison {
            format: FORMAT,
            machine: Machine { cpu_id: "id".into(), cpu: "CPU".into(), tier: "zen4".into(), threads: 2 },
            runs: vec![Run { origin, note: None, peers: BTreeMap::new(), rows: rows.collect() }],
        }
    }

    #[test]
    fn a_ratio_pairs_the_rounds_with_the_peer_whose_median_is_best() {
        let row = row("a", "12 30, 2 40, 4 1, 6 1, 20 1, 4 1, 5 1, 2 1, 9 1, 3 1, 3 1, 3 1").unwrap();
        assert_eq!((row.rounds, row.ours, row.upstream, row.other, row.memory), (3, 12.0, 3.0, Some(4.0), 0.75));
        assert_eq!(row.over_upstream, Ratio { median: 5.0, lowest: 3.0, highest: 6.0 });
        assert_eq!(row.over_fastest, Ratio { median: 3.0, lowest: 3.0, highest: 4.0 });
    }

    #[test]
    fn broken_rounds_give_no_row() {
        let error = |samples| row("a", samples).unwrap_err().to_string();
        assert_eq!(error("1 1, 1 1, 0 0"), "3 lines are not whole rounds");
        assert_eq!(error("1 1, 5000, 0 0, 0 0"), "\"5000\" is not a speed and a peak of memory");
        assert_eq!(error("1 1, 0 0, 0 0, 0 0"), "a round gave no speed");
    }

    #[test]
    fn a_newer_run_replaces_only_its_own_rows() {
        let mut kept = comparison("old", &[("a", 2, 1), ("b", 3, 1)]);
        kept.merge(comparison("new", &[("b", 4, 1)])).unwrap();
        assert_eq!(kept.rows().map(|row| row.ours).collect::<Vec<_>>(), [2.0, 4.0]);
        assert_eq!(kept.runs.len(), 2);
        kept.merge(comparison("new", &[("a", 5, 1)])).unwrap();
        assert!(matches!(&kept.runs[..], [only] if only.origin.commit == "new" && only.rows.len() == 2));
    }

    #[test]
    fn a_run_that_does_not_compare_with_the_table_is_refused() {
        let error = |newer| comparison("old", &[("a", 2, 1)]).merge(newer).unwrap_err().to_string();
        assert!(error(comparison("new", &[("a", 2, 0)])).contains("without the other peer"));
        let mut forced = comparison("new", &[("a", 2, 1)]);
        forced.machine.tier = "x64".into();
        assert!(error(forced).contains("these results are for the x64 tier"));
    }
}
