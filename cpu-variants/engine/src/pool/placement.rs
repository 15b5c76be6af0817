//! How many threads a pool may have, and where each of them runs.

use super::PoolOptions;
use crate::share;
use ggml_fat_platform::cpus::{self, Core};
use ggml_fat_platform::quota;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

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
    /// The CPUs of each of the machine's nodes.
    nodes: Vec<Vec<usize>>,
    /// Each CPU's core, unless all are alike and have one CPU. It is read when first needed.
    cores: OnceLock<BTreeMap<usize, Core>>,
    /// Whether the host named the CPUs.
    named: bool,
    strict: bool,
}

/// Where the threads of a team of some size run.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each thread's CPUs.
    pub cpus: Vec<Vec<usize>>,
    /// The first thread on each node, and which of the machine's nodes those are.
    pub homes: Vec<usize>,
    pub nodes: Vec<usize>,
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
        let (groups, nodes) = (cpus::groups(&cpus), cpus::numa_nodes());
        Self { cpus, groups, nodes, cores: OnceLock::new(), named, strict: named && options.strict }
    }

    fn cores(&self) -> &BTreeMap<usize, Core> {
        self.cores.get_or_init(|| {
            let cores = cpus::cores(&self.cpus);
            let is_plain = |(&cpu, core): (&usize, &Core)| core.id == cpu && core.speed == cores[0].speed;
            if self.cpus.iter().zip(&cores).all(is_plain) {
                return BTreeMap::new();
            }
            self.cpus.iter().copied().zip(cores).collect()
        })
    }

    /// Whether a thread is as fast on any CPU, whatever the others do.
    pub fn is_even(&self) -> bool {
        self.cores().is_empty()
    }

    /// The core of a CPU. One that is not the pool's counts as fast.
    pub fn core(&self, cpu: usize) -> Core {
        self.cores().get(&cpu).copied().unwrap_or(Core { id: cpu, speed: 1.0 })
    }

    fn node(&self, group: &[usize]) -> usize {
        self.nodes.iter().position(|node| node.contains(&group[0])).unwrap_or(0)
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

    /// Unless the host asks, no thread is pinned to one CPU, and a team is spread in proportion over all the groups,
    /// or over all the nodes, or over none. So two programs never crowd onto the same CPUs while others are free.
    pub fn layout(&self, threads: usize) -> Layout {
        let mut layout = Layout { moves_caller: self.named, ..Layout::default() };
        let by_node: Vec<_> = self.groups.chunk_by(|a, b| self.node(a) == self.node(b)).map(<[_]>::concat).collect();
        let spread = [&self.groups, &by_node].into_iter().find(|sets| sets.len() > 1 && threads >= 2 * sets.len());
        if self.strict {
            let taken: Vec<_> = self.cpus.iter().cycle().take(threads).collect();
            for group in &self.groups {
                layout.add(self.node(group), taken.iter().filter(|cpu| group.contains(cpu)).map(|&&cpu| vec![cpu]));
            }
        } else if let Some(sets) = spread {
            let mut before = 0;
            for set in sets {
                let [start, end] = [before, before + set.len()].map(|cpu| share(threads, cpu, self.cpus.len()).start);
                layout.add(self.node(set), (start..end).map(|_| set.clone()));
                before += set.len();
            }
            layout.moves_caller = true;
        } else {
            layout.add(0, (0..threads).map(|_| self.cpus.clone()));
        }
        layout
    }
}

impl Layout {
    fn add(&mut self, node: usize, threads: impl Iterator<Item = Vec<usize>>) {
        let first = self.cpus.len();
        self.cpus.extend(threads);
        if self.cpus.len() > first && self.nodes.last() != Some(&node) {
            self.homes.push(first);
            self.nodes.push(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes of two caches each.
    fn machine(strict: bool) -> Placement {
        let (groups, nodes) = ([[0, 2], [4, 6], [1, 3], [5, 7]], [[0, 2, 4, 6], [1, 3, 5, 7]]);
        let (groups, nodes) = (groups.map(Vec::from).into(), nodes.map(Vec::from).into());
        Placement { cpus: (0..8).collect(), groups, nodes, cores: OnceLock::new(), named: strict, strict }
    }

    fn on_both_nodes(cpus: Vec<Vec<usize>>, second: usize) -> Layout {
        Layout { cpus, homes: vec![0, second], nodes: vec![0, 1], moves_caller: true }
    }

    #[test]
    fn a_quota_is_rounded_up_unless_the_fraction_is_small() {
        let threads = [0.3, 1.0, 1.1, 1.2, 1.9, 2.0, 64.0].map(|quota| machine(false).capacity_under(Some(quota)).0);
        assert_eq!(threads, [1, 1, 1, 2, 2, 2, 8]);
        assert_eq!(machine(false).capacity_under(Some(1.9)).1, Limit::Quota(1.9));
        assert_eq!(machine(false).capacity_under(None), (8, Limit::Affinity));
    }

    #[test]
    fn a_team_is_spread_over_every_cache_or_every_node_or_left_free() {
        let Placement { cpus, groups, nodes, .. } = machine(false);
        let by_cache = [0, 0, 1, 1, 2, 2, 3, 3].map(|group| groups[group].clone());
        assert_eq!(machine(false).layout(8), on_both_nodes(by_cache.into(), 4));
        assert_eq!(machine(false).layout(5), on_both_nodes([0, 0, 1, 1, 1].map(|node| nodes[node].clone()).into(), 2));
        let free = Layout { cpus: vec![cpus; 3], homes: vec![0], nodes: vec![0], moves_caller: false };
        assert_eq!(machine(false).layout(3), free);
    }

    #[test]
    fn strict_threads_take_the_first_cpus_and_a_groups_are_neighbours() {
        assert_eq!(machine(true).layout(3), on_both_nodes(vec![vec![0], vec![2], vec![1]], 2));
    }
}
