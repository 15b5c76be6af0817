//! A persistent pool of threads: [`placement`] says how many and where, [`crew`] starts them, [`pace`] weighs
//! them, and [`relay`] hands them their tasks.

mod crew;
mod pace;
mod placement;
mod relay;
mod sync;
pub mod tree;

pub use placement::Limit;

use crate::Team;
use crew::Crew;
use ggml_fat_platform::cpus::Mask;
use ggml_fat_platform::thread;
use placement::Placement;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// How a pool's threads behave; the fields are those of ggml's `ggml_threadpool_params`.
#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// The most threads that work at once, counting the caller.
    pub threads: usize,
    /// The CPUs that the threads may use; empty for the program's.
    pub cpus: Vec<usize>,
    /// Whether each thread gets one of `cpus` to itself.
    pub strict: bool,
    /// See [`thread::set_priority`].
    pub priority: i32,
    /// How long an idle worker spins before it sleeps, from 0 to 100.
    pub poll: u32,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { threads: usize::MAX, cpus: Vec::new(), strict: false, priority: 0, poll: 50 }
    }
}

/// A graph got fewer threads than were asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    /// The threads asked for.
    pub asked: usize,
    /// The threads used.
    pub used: usize,
    /// The cause.
    pub limit: Limit,
}

/// One process's crew. A forked child has its parent's memory without its threads, so it leaves that crew and its lock
/// untouched for ever, and appends its own.
struct Generation {
    process: u32,
    crew: ManuallyDrop<Mutex<Crew>>,
    child: OnceLock<Box<Self>>,
}

impl Generation {
    fn new(capacity: usize) -> Self {
        let crew = ManuallyDrop::new(Mutex::new(Crew::new(capacity)));
        Self { process: std::process::id(), crew, child: OnceLock::new() }
    }

    fn current(&self, capacity: usize) -> &Mutex<Crew> {
        if self.child.get().is_none() && self.process == std::process::id() {
            return &self.crew;
        }
        self.child.get_or_init(|| Box::new(Self::new(capacity))).current(capacity)
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if self.child.get().is_none() && self.process == std::process::id() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.crew) };
        }
    }
}

/// Threads that start when first needed, and end when the pool is dropped.
pub struct Pool {
    options: PoolOptions,
    placement: Placement,
    capacity: usize,
    limit: Limit,
    paused: Arc<AtomicBool>,
    crews: Generation,
}

impl Pool {
    /// A pool with no more threads than the process may keep busy.
    pub fn new(options: PoolOptions) -> Self {
        let placement = Placement::find(&options);
        let machine = placement.capacity();
        Self::within(options, placement, machine)
    }

    /// A pool with as many threads as asked for, however few CPUs there are.
    pub fn uncapped(options: PoolOptions) -> Self {
        let placement = Placement::find(&options);
        Self::within(options, placement, (usize::MAX, Limit::Pool))
    }

    fn within(options: PoolOptions, placement: Placement, machine: (usize, Limit)) -> Self {
        let (capacity, limit) =
            if options.threads < machine.0 { (options.threads.max(1), Limit::Pool) } else { machine };
        Self { options, placement, capacity, limit, paused: Arc::new(true.into()), crews: Generation::new(capacity) }
    }

    /// The most threads that work at once, counting the caller.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Sends the workers to sleep at once. The next graph resumes them.
    pub fn pause(&self) {
        self.paused.store(true, Relaxed);
    }

    /// Takes the pool for one graph. The caller has its own CPUs back afterwards, so that threads and pools that it
    /// makes later do not inherit one seat's.
    pub(crate) fn with_team<T>(&self, asked: usize, work: impl FnOnce(&dyn Team, Option<Cap>) -> T) -> T {
        let mut crew = self.crews.current(self.capacity).lock().unwrap_or_else(PoisonError::into_inner);
        if self.paused.load(Relaxed) {
            self.paused.store(false, Relaxed);
            thread::set_priority(self.options.priority);
        }
        crew.muster(asked.clamp(1, self.capacity), &self.options, &self.placement, &self.paused);
        let used = crew.threads();
        let limit = if used < self.capacity { Limit::Refused } else { self.limit };
        let own = crew.callers_cpus().map(|cpus| (Mask::of_caller(), Mask::of(cpus).confine_caller()));
        crew.weigh(&self.placement);
        let outcome = work(&*crew, (used < asked).then_some(Cap { asked, used, limit }));
        if let Some((own, true)) = own {
            own.confine_caller();
        }
        outcome
    }
}
