//! How many threads a pool may have, and where each of them runs.

use super::PoolOptions;
use crate::share;
use ggml_fat_platform::{cpus, quota};
use std::fmt;

/// A quota is rounded up from this fraction of a CPU on. Below it, the further thread's waiting uses more of the quota
/// than the fraction adds; docs/hosts.md has the measurement.
const WORTHWHILE_FRACTION: f64 = 0.2;

/// Why a graph gets fewer threads than were asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// The pool was made with no more.
    Pool,
    /// The program may run on no more CPUs.
    Affinity,
    /// No more of the CPUs that the pool names are allowed.
    Mask,
    /// The control group allows this many CPUs' time.
    Quota(f64),
    /// No more would start.
    Refused,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool => f.write_str("the thread pool has no more"),
            Self::Affinity => f.write_str("the process may run on no more CPUs"),
            Self::Mask => f.write_str("the CPU mask names no more CPUs that the process may use"),
            Self::Quota(cpus) => write!(f, "the control group's quota is {cpus:.2} CPUs"),
            Self::Refused => f.write_str("the system would start no more; check the limits on memory and processes"),
        }
    }
}

/// The CPUs that a pool may use.
#[derive(Clone, Debug)]
pub struct Placement {
    /// In the order in which threads take them, if each gets one.
    cpus: Vec<usize>,
    /// The same CPUs, by shared cache and node.
    groups: Vec<Vec<usize>>,
    /// Whether the host named them.
    named: bool,
    strict: bool,
}

/// Where the threads of a team of some size run.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each thread's CPUs.
    pub cpus: Vec<Vec<usize>>,
    /// The first thread of each group.
    pub groups: Vec<usize>,
    /// Whether the caller is confined too, while it computes.
    pub moves_caller: bool,
}

impl Placement {
    /// The CPUs that the options name, if the system allows any of them; else the program's.
    pub fn find(options: &PoolOptions) -> Self {
        let granted = if options.cpus.is_empty() { Vec::new() } else { cpus::granted(&options.cpus) };
        let named = !granted.is_empty();
        let mut cpus = if named { options.cpus.clone() } else { cpus::given() };
        cpus.retain(|cpu| !named || granted.contains(cpu));
        Self { groups: cpus::groups(&cpus), cpus, named, strict: named && options.strict }
    }

    /// The most threads that can be kept busy, and why.
    pub fn capacity(&self) -> (usize, Limit) {
        self.capacity_under(quota::cpus())
    }

    fn capacity_under(&self, quota: Option<f64>) -> (usize, Limit) {
        let cpus = (self.cpus.len().max(1), if self.named { Limit::Mask } else { Limit::Affinity });
        let rounded = |quota: f64| (((quota + 1.0 - WORTHWHILE_FRACTION + 1e-9) as usize).max(1), Limit::Quota(quota));
        quota.map(rounded).filter(|quota| quota.0 < cpus.0).unwrap_or(cpus)
    }

    /// Unless the host asks, no thread is pinned to one CPU, and a team is spread over all the groups in proportion
    /// or over none. So two programs never crowd onto the same CPUs while others are free.
    pub fn layout(&self, threads: usize) -> Layout {
        let mut layout = Layout { moves_caller: self.named, ..Layout::default() };
        if self.strict {
            let taken: Vec<_> = self.cpus.iter().cycle().take(threads).collect();
            for group in &self.groups {
                layout.add(taken.iter().filter(|cpu| group.contains(cpu)).map(|&&cpu| vec![cpu]));
            }
        } else if self.groups.len() > 1 && threads >= 2 * self.groups.len() {
            let mut before = 0;
            for group in &self.groups {
                let [start, end] = [before, before + group.len()].map(|cpu| share(threads, cpu, self.cpus.len()).start);
                layout.add((start..end).map(|_| group.clone()));
                before += group.len();
            }
            layout.moves_caller = true;
        } else {
            layout.add((0..threads).map(|_| self.cpus.clone()));
        }
        layout
    }
}

impl Layout {
    fn add(&mut self, group: impl Iterator<Item = Vec<usize>>) {
        let first = self.cpus.len();
        self.cpus.extend(group);
        self.groups.extend((self.cpus.len() > first).then_some(first));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(strict: bool) -> Placement {
        Placement { cpus: (0..8).collect(), groups: vec![vec![0, 2, 4, 6], vec![1, 3, 5, 7]], named: strict, strict }
    }

    #[test]
    fn a_quota_is_rounded_up_unless_the_fraction_is_small() {
        let threads = [0.3, 1.0, 1.1, 1.2, 1.9, 2.0, 64.0].map(|quota| machine(false).capacity_under(Some(quota)).0);
        assert_eq!(threads, [1, 1, 1, 2, 2, 2, 8]);
        assert_eq!(machine(false).capacity_under(Some(1.9)).1, Limit::Quota(1.9));
        assert_eq!(machine(false).capacity_under(None), (8, Limit::Affinity));
    }

    #[test]
    fn a_team_is_spread_over_every_group_or_left_free() {
        let Placement { cpus, groups, .. } = machine(false);
        let spread = [0, 0, 1, 1, 1].map(|group| groups[group].clone()).to_vec();
        assert_eq!(machine(false).layout(5), Layout { cpus: spread, groups: vec![0, 2], moves_caller: true });
        assert_eq!(machine(false).layout(3), Layout { cpus: vec![cpus; 3], groups: vec![0], moves_caller: false });
    }

    #[test]
    fn strict_threads_take_the_first_cpus_and_a_groups_are_neighbours() {
        let cpus = vec![vec![0], vec![2], vec![1]];
        assert_eq!(machine(true).layout(3), Layout { cpus, groups: vec![0, 2], moves_caller: true });
    }
}
