//! Thread pools as hosts ask for them, and NUMA placement.

use super::types::PoolParams;
use ggml_fat_engine::{Numa, Pool, PoolOptions};
use ggml_fat_platform::cpus;
use std::ffi::c_int;
use std::sync::OnceLock;

/// What `ggml_backend_cpu_numa_init` chose. As in ggml, the first call stands for the life of the process.
static STRATEGY: OnceLock<Strategy> = OnceLock::new();

/// Where threads and memory go.
#[derive(Debug, Default, PartialEq, Eq)]
struct Strategy {
    several_nodes: bool,
    /// The CPUs of a pool that names none.
    cpus: Vec<usize>,
    numa: Numa,
}

impl Strategy {
    const DISTRIBUTE: c_int = 1;
    const ISOLATE: c_int = 2;
    const NUMACTL: c_int = 3;

    /// Chooses among the `allowed` CPUs of `nodes`.
    fn choose(strategy: c_int, nodes: &[Vec<usize>], allowed: &[usize], current: usize) -> Self {
        let several = Self { several_nodes: true, ..Self::default() };
        match strategy {
            _ if nodes.len() < 2 => Self::default(),
            Self::DISTRIBUTE => Self { numa: Numa::Distribute, ..several },
            Self::ISOLATE => {
                let own = nodes.iter().filter(|cpus| cpus.contains(&current)).flatten();
                Self { cpus: own.copied().filter(|cpu| allowed.contains(cpu)).collect(), ..several }
            }
            Self::NUMACTL => Self { numa: Numa::KeepMemory, ..several },
            _ => several,
        }
    }
}

pub(super) fn init_numa(strategy: c_int) {
    STRATEGY.get_or_init(|| Strategy::choose(strategy, &cpus::numa_nodes(), &cpus::given(), cpus::current()));
}

pub(super) fn is_numa() -> bool {
    STRATEGY.get().is_some_and(|strategy| strategy.several_nodes)
}

/// A pool that follows the NUMA strategy, within the CPUs that the options name.
pub(super) fn pool(mut options: PoolOptions) -> Pool {
    if let Some(Strategy { cpus, numa, .. }) = STRATEGY.get() {
        options.numa = *numa;
        if options.cpus.is_empty() {
            (options.cpus, options.strict) = (cpus.clone(), false);
        }
    }
    Pool::new(options)
}

/// Threads start with the first graph, so a new pool is as good as paused.
pub(super) fn pool_from(params: &PoolParams) -> Pool {
    pool(PoolOptions {
        threads: params.threads.max(1) as usize,
        cpus: (0..params.mask.len()).filter(|&cpu| params.mask[cpu]).collect(),
        strict: params.strict,
        priority: params.priority,
        poll: params.poll,
        numa: Numa::default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numa_strategies_pin_no_thread_to_one_cpu() {
        let choose = |strategy| {
            let Strategy { cpus, numa, .. } =
                Strategy::choose(strategy, &[vec![0, 1], vec![4, 5, 6]], &[0, 1, 5, 6], 6);
            (cpus, numa)
        };
        assert_eq!(choose(Strategy::DISTRIBUTE), (vec![], Numa::Distribute));
        assert_eq!(choose(Strategy::ISOLATE), (vec![5, 6], Numa::Spread));
        assert_eq!(choose(Strategy::NUMACTL), (vec![], Numa::KeepMemory));
        assert_eq!(Strategy::choose(Strategy::DISTRIBUTE, &[vec![0, 1]], &[0, 1], 0), Strategy::default());
    }
}
