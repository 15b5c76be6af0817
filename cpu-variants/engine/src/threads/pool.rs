//! A persistent pool of workers.

use super::placement::Placement;
use super::workers::Workers;
use super::{Limit, PoolOptions, Team};
use ggml_fat_platform::cpus::{self, Mask};
use ggml_fat_platform::{this_process, thread};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// For so long, the parts of a split model share one answer about the caller's CPUs. They come many times as often.
const TRUSTED: Duration = Duration::from_millis(10);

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

/// The workers, and what the system allowed when they last computed.
struct State {
    allowance: Option<Mask>,
    /// When that was asked, and by which thread.
    asked: Option<(Instant, usize)>,
    capacity: usize,
    limit: Limit,
    workers: Workers,
}

/// One process's state. A forked child has its parent's memory without its threads, so it leaves that state and
/// its lock untouched for ever, and appends its own.
struct Generation {
    process: usize,
    state: ManuallyDrop<Mutex<State>>,
    child: OnceLock<Box<Self>>,
}

impl Generation {
    fn new() -> Self {
        let state = State { allowance: None, asked: None, capacity: 1, limit: Limit::Pool, workers: Workers::new(0) };
        Self { process: this_process::forks(), state: ManuallyDrop::new(state.into()), child: OnceLock::new() }
    }

    fn is_current(&self) -> bool {
        self.child.get().is_none() && self.process == this_process::forks()
    }

    fn current(&self) -> &Mutex<State> {
        if self.is_current() { &self.state } else { self.child.get_or_init(|| Box::new(Self::new())).current() }
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if self.is_current() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.state) };
        }
    }
}

/// Threads that start when first needed, and end when the pool is dropped.
pub struct Pool {
    options: PoolOptions,
    capped: bool,
    paused: Arc<AtomicBool>,
    states: Generation,
}

impl Pool {
    /// A pool with no more threads than the process may keep busy.
    pub fn new(options: PoolOptions) -> Self {
        Self { options, capped: true, paused: Arc::new(true.into()), states: Generation::new() }
    }

    /// A pool with as many threads as asked for, however few CPUs there are.
    pub fn uncapped(options: PoolOptions) -> Self {
        Self { capped: false, ..Self::new(options) }
    }

    /// Takes the state. It follows the CPUs that the caller is allowed now, whichever thread made the pool. A part of a split
    /// model gives its threads, and if those had CPUs just now, the system is not asked again.
    fn state(&self, part_threads: Option<usize>) -> MutexGuard<'_, State> {
        thread_local!(static CALLER: u8 = const { 0 });
        let mut state = self.states.current().lock().unwrap_or_else(PoisonError::into_inner);
        let (now, caller) = (Instant::now(), CALLER.with(|own| std::ptr::from_ref(own).addr()));
        let fits = part_threads.is_some_and(|threads| threads <= state.capacity);
        if fits && state.asked.is_some_and(|(time, by)| by == caller && now - time < TRUSTED) {
            return state;
        }
        state.asked = Some((now, caller));
        let allowance = Some(cpus::allowance());
        if state.allowance != allowance {
            let (placement, most) = (Placement::find(&self.options), self.options.threads.max(1));
            let machine = Some(placement.capacity()).filter(|machine| self.capped && machine.0 <= most);
            let (capacity, limit) = machine.unwrap_or((most, Limit::Pool));
            (state.allowance, state.capacity, state.limit) = (allowance, capacity, limit);
            state.workers.move_to(placement, capacity);
        }
        state
    }

    /// The threads that it was made for.
    pub fn size(&self) -> usize {
        self.options.threads
    }

    /// The most threads that would work at once for this caller, counting it.
    pub fn capacity(&self) -> usize {
        self.state(None).capacity
    }

    /// Sends the workers to sleep at once. The next graph resumes them.
    pub fn pause(&self) {
        self.paused.store(true, Relaxed);
    }

    /// Takes the pool for one graph. The caller has its own CPUs back afterwards, so that threads and pools that it
    /// makes later do not inherit one worker's.
    pub(crate) fn with_team<T>(
        &self,
        asked: usize,
        is_part: bool,
        work: impl FnOnce(&dyn Team, Option<Cap>) -> T,
    ) -> T {
        let State { capacity, limit, workers, .. } = &mut *self.state(is_part.then_some(asked));
        if self.paused.load(Relaxed) {
            self.paused.store(false, Relaxed);
            thread::set_priority(self.options.priority);
        }
        workers.resize(asked.clamp(1, *capacity), &self.options, &self.paused);
        let used = workers.threads();
        let limit = if used < *capacity { Limit::Refused } else { *limit };
        // Where the host has named no CPUs, a caller that is in its place stays free. It may be driving a GPU.
        let must_move =
            |cpus: &&[usize]| self.options.strict || !self.options.cpus.is_empty() || !cpus.contains(&cpus::current());
        let own =
            workers.callers_cpus().filter(must_move).map(|cpus| (Mask::of_caller(), Mask::of(cpus).confine_caller()));
        workers.weigh();
        let outcome = work(&*workers, (used < asked).then_some(Cap { asked, used, limit }));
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
