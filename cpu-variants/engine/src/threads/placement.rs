//! How many threads a pool may have, and where each of them runs.

use super::layout::{Cpu, Layout};
use super::{Numa, PoolOptions};
use ggml_fat_platform::cpus::{self, Core};
use ggml_fat_platform::quota;
use std::collections::BTreeMap;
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
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// In the order in which threads take them, if each gets one.
    cpus: Vec<Cpu>,
    /// Each CPU's core, unless all are alike and have one CPU.
    cores: BTreeMap<usize, Core>,
    /// Whether the host named the CPUs.
    named: bool,
    strict: bool,
    pub numa: Numa,
}

impl Placement {
    /// The CPUs that the options name, if the system allows any of them; else the program's.
    pub fn find(options: &PoolOptions) -> Self {
        let granted = if options.cpus.is_empty() { Vec::new() } else { cpus::granted(&options.cpus) };
        let named = !granted.is_empty();
        let mut numbers = if named { options.cpus.clone() } else { cpus::given() };
        numbers.retain(|cpu| !named || granted.contains(cpu));
        let (caches, nodes) = (cpus::groups(&numbers), cpus::numa_nodes());
        let within = |sets: &[Vec<usize>], cpu| sets.iter().position(|set| set.contains(&cpu)).unwrap_or(0);
        let describe =
            |(&number, core)| Cpu { number, node: within(&nodes, number), cache: within(&caches, number), core };
        let cpus: Vec<_> = numbers.iter().zip(cpus::cores(&numbers)).map(describe).collect();
        let is_even = cpus.iter().all(|cpu| cpu.core.id == cpu.number && cpu.core.speed == cpus[0].core.speed);
        let cores = cpus.iter().filter(|_| !is_even).map(|cpu| (cpu.number, cpu.core)).collect();
        Self { cpus, cores, named, strict: named && options.strict, numa: options.numa }
    }

    /// Whether a thread is as fast on any CPU, whatever the others do.
    pub fn is_even(&self) -> bool {
        self.cores.is_empty()
    }

    /// The core of a CPU. One that is not the pool's counts as fast.
    pub fn core(&self, cpu: usize) -> Core {
        self.cores.get(&cpu).copied().unwrap_or(Core { id: cpu, speed: 1.0 })
    }

    /// The most threads that can be kept busy, and why.
    pub fn capacity(&self) -> (usize, Limit) {
        let cpus = (self.cpus.len().max(1), if self.named { Limit::Mask } else { Limit::Affinity });
        quota::cpus().map(threads_for).filter(|quota| quota.0 < cpus.0).unwrap_or(cpus)
    }

    /// Where a team of some size runs.
    pub fn layout(&self, threads: usize) -> Layout {
        if self.strict {
            return Layout::strict(&self.cpus, threads);
        }
        let layout = Layout::loose(&self.cpus, threads, self.numa);
        Layout { moves_caller: layout.moves_caller || self.named, ..layout }
    }
}

fn threads_for(quota: f64) -> (usize, Limit) {
    (((quota + 1.0 - WORTHWHILE_FRACTION + 1e-9) as usize).max(1), Limit::Quota(quota))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quota_is_rounded_up_unless_the_fraction_is_small() {
        assert_eq!([0.3, 1.0, 1.1, 1.2, 1.9, 2.0].map(|quota| super::threads_for(quota).0), [1, 1, 1, 2, 2, 2]);
    }
}
