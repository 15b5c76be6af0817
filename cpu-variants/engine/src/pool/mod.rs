//! A persistent pool of threads: [`placement`] says how many, [`layout`] says where, [`crew`] starts them, [`pace`]
//! weighs them, [`relay`] hands them their tasks, and [`patience`] says how long they wait for more.

mod crew;
mod layout;
mod pace;
mod patience;
mod placement;
mod relay;
mod sync;
pub mod tree;

pub use placement::Limit;

use crate::Team;
use crew::Crew;
use ggml_fat_platform::cpus::{self, Mask};
use ggml_fat_platform::{this_process, thread};
use placement::Placement;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// For so long, the parts of a split model share one answer about the caller's CPUs. They come many times as often.
const TRUSTED: Duration = Duration::from_millis(10);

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

/// A crew, and what the system allowed when it last computed.
struct Station {
    allowance: Option<Mask>,
    /// When that was asked, and by which thread.
    asked: Option<(Instant, usize)>,
    capacity: usize,
    limit: Limit,
    crew: Crew,
}

/// One process's station. A forked child has its parent's memory without its threads, so it leaves that station and
/// its lock untouched for ever, and appends its own.
struct Generation {
    process: usize,
    station: ManuallyDrop<Mutex<Station>>,
    child: OnceLock<Box<Self>>,
}

impl Generation {
    fn new() -> Self {
        let station = Station { allowance: None, asked: None, capacity: 1, limit: Limit::Pool, crew: Crew::new(0) };
        Self { process: this_process::forks(), station: ManuallyDrop::new(station.into()), child: OnceLock::new() }
    }

    fn is_current(&self) -> bool {
        self.child.get().is_none() && self.process == this_process::forks()
    }

    fn current(&self) -> &Mutex<Station> {
        if self.is_current() { &self.station } else { self.child.get_or_init(|| Box::new(Self::new())).current() }
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if self.is_current() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.station) };
        }
    }
}

/// Threads that start when first needed, and end when the pool is dropped.
pub struct Pool {
    options: PoolOptions,
    capped: bool,
    paused: Arc<AtomicBool>,
    stations: Generation,
}

impl Pool {
    /// A pool with no more threads than the process may keep busy.
    pub fn new(options: PoolOptions) -> Self {
        Self { options, capped: true, paused: Arc::new(true.into()), stations: Generation::new() }
    }

    /// A pool with as many threads as asked for, however few CPUs there are.
    pub fn uncapped(options: PoolOptions) -> Self {
        Self { capped: false, ..Self::new(options) }
    }

    /// Takes the station. It follows the CPUs that the caller is allowed now, whichever thread made the pool. A part of a split
    /// model gives its threads, and if those had CPUs just now, the system is not asked again.
    fn station(&self, part_threads: Option<usize>) -> MutexGuard<'_, Station> {
        thread_local!(static CALLER: u8 = const { 0 });
        let mut station = self.stations.current().lock().unwrap_or_else(PoisonError::into_inner);
        let (now, caller) = (Instant::now(), CALLER.with(|own| std::ptr::from_ref(own).addr()));
        let fits = part_threads.is_some_and(|threads| threads <= station.capacity);
        if fits && station.asked.is_some_and(|(time, by)| by == caller && now - time < TRUSTED) {
            return station;
        }
        station.asked = Some((now, caller));
        let allowance = Some(cpus::allowance());
        if station.allowance != allowance {
            let (placement, most) = (Placement::find(&self.options), self.options.threads.max(1));
            let machine = Some(placement.capacity()).filter(|machine| self.capped && machine.0 <= most);
            let (capacity, limit) = machine.unwrap_or((most, Limit::Pool));
            (station.allowance, station.capacity, station.limit) = (allowance, capacity, limit);
            station.crew.move_to(placement, capacity);
        }
        station
    }

    /// The threads that it was made for.
    pub fn size(&self) -> usize {
        self.options.threads
    }

    /// The most threads that would work at once for this caller, counting it.
    pub fn capacity(&self) -> usize {
        self.station(None).capacity
    }

    /// Sends the workers to sleep at once. The next graph resumes them.
    pub fn pause(&self) {
        self.paused.store(true, Relaxed);
    }

    /// Takes the pool for one graph. The caller has its own CPUs back afterwards, so that threads and pools that it
    /// makes later do not inherit one seat's.
    pub(crate) fn with_team<T>(
        &self,
        asked: usize,
        is_part: bool,
        work: impl FnOnce(&dyn Team, Option<Cap>) -> T,
    ) -> T {
        let Station { capacity, limit, crew, .. } = &mut *self.station(is_part.then_some(asked));
        if self.paused.load(Relaxed) {
            self.paused.store(false, Relaxed);
            thread::set_priority(self.options.priority);
        }
        crew.muster(asked.clamp(1, *capacity), &self.options, &self.paused);
        let used = crew.threads();
        let limit = if used < *capacity { Limit::Refused } else { *limit };
        // Where the host has named no CPUs, a caller that is in its place stays free. It may be driving a GPU.
        let must_move =
            |cpus: &&[usize]| self.options.strict || !self.options.cpus.is_empty() || !cpus.contains(&cpus::current());
        let own =
            crew.callers_cpus().filter(must_move).map(|cpus| (Mask::of_caller(), Mask::of(cpus).confine_caller()));
        crew.weigh();
        let outcome = work(&*crew, (used < asked).then_some(Cap { asked, used, limit }));
        if let Some((own, true)) = own {
            own.confine_caller();
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(windows, ignore = "a thread's mask does not limit its program")]
    fn a_pool_has_the_cpus_that_are_allowed_when_it_computes() {
        let (wide, usable) = (Mask::of_caller(), Pool::new(PoolOptions::default()).capacity());
        let narrow = Mask::of(&wide.cpus()[..1]);
        assert!(narrow.confine_caller());
        let pool = Pool::new(PoolOptions::default());
        for (mask, threads) in [(wide, usable), (narrow, 1), (wide, usable)] {
            assert!(mask.confine_caller());
            assert_eq!(pool.with_team(usize::MAX, false, |team, _| team.threads()), threads);
        }
    }
}
