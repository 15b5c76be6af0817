//! What a host may ask of a pool.

/// How a pool's threads behave; the fields are those of ggml's `ggml_threadpool_params`.
#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// The most threads that work at once, counting the caller.
    pub threads: usize,
    /// The CPUs that the threads may use; empty for the program's.
    pub cpus: Vec<usize>,
    /// Whether each thread gets one of `cpus` to itself.
    pub strict: bool,
    /// See [`ggml_fat_platform::thread::set_priority`].
    pub priority: i32,
    /// How long an idle worker spins before it sleeps, from 0 to 100.
    pub poll: u32,
    /// What happens on a machine with several nodes.
    pub numa: Numa,
}

/// How a team uses several nodes. No weight ever moves against a memory policy that the user has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numa {
    /// A team that is large enough is spread over the caches or the nodes, and each weight moves to its threads' node.
    #[default]
    Spread,
    /// Every team is spread over the nodes, and each thread may use all of its own.
    Distribute,
    /// Threads are spread, but memory stays where it is.
    KeepMemory,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { threads: usize::MAX, cpus: Vec::new(), strict: false, priority: 0, poll: 50, numa: Numa::default() }
    }
}
