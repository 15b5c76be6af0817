//! Thread pools as hosts ask for them, and NUMA placement.

use super::types::PoolParams;
use ggml_fat_engine::{Pool, PoolOptions};
use ggml_fat_platform::cpus;
use std::ffi::c_int;
use std::sync::OnceLock;

/// What `ggml_backend_cpu_numa_init` chose. As in ggml, the first call stands for the life of the process.
static NUMA: OnceLock<Numa> = OnceLock::new();

/// Where threads go when the host gives no mask.
#[derive(Debug, Default, PartialEq, Eq)]
struct Numa {
    several_nodes: bool,
    cpus: Vec<usize>,
    strict: bool,
}

impl Numa {
    const DISTRIBUTE: c_int = 1;
    const ISOLATE: c_int = 2;

    /// Chooses among the `allowed` CPUs of `nodes`. The other strategies leave the threads where `numactl` put them.
    fn choose(strategy: c_int, mut nodes: Vec<Vec<usize>>, allowed: &[usize], current: usize) -> Self {
        if nodes.len() < 2 {
            return Self::default();
        }
        for cpus in &mut nodes {
            cpus.retain(|cpu| allowed.contains(cpu));
        }
        let cpus = match strategy {
            Self::DISTRIBUTE => {
                let in_turn = |rank| nodes.iter().filter_map(move |cpus| cpus.get(rank).copied());
                (0..allowed.len()).flat_map(in_turn).collect()
            }
            Self::ISOLATE => nodes.into_iter().find(|cpus| cpus.contains(&current)).unwrap_or_default(),
            _ => Vec::new(),
        };
        Self { several_nodes: true, cpus, strict: strategy == Self::DISTRIBUTE }
    }
}

pub(super) fn init_numa(strategy: c_int) {
    NUMA.get_or_init(|| Numa::choose(strategy, cpus::numa_nodes(), &cpus::given(), cpus::current()));
}

pub(super) fn is_numa() -> bool {
    NUMA.get().is_some_and(|numa| numa.several_nodes)
}

/// A pool whose threads go where the NUMA strategy says, unless the options name CPUs.
pub(super) fn pool(mut options: PoolOptions) -> Pool {
    if let Some(numa) = NUMA.get().filter(|_| options.cpus.is_empty()) {
        options = PoolOptions { cpus: numa.cpus.clone(), strict: numa.strict, ..options };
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
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numa_strategies_place_threads_on_allowed_cpus() {
        let choose = |strategy| Numa::choose(strategy, vec![vec![0, 1, 2], vec![4, 5, 6]], &[0, 1, 2, 5, 6], 6);
        assert_eq!(choose(Numa::DISTRIBUTE), Numa { several_nodes: true, cpus: vec![0, 5, 1, 6, 2], strict: true });
        assert_eq!(choose(Numa::ISOLATE), Numa { several_nodes: true, cpus: vec![5, 6], strict: false });
        assert_eq!(choose(3), Numa { several_nodes: true, ..Numa::default() });
        assert_eq!(Numa::choose(Numa::DISTRIBUTE, vec![vec![0, 1]], &[0, 1], 0), Numa::default());
    }
}
