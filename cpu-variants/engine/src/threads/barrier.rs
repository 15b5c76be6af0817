//! Taking the workers from one step to the next.
//!
//! The open step stands on one cache line, which every idle worker watches. Each claims the tasks of its own share,
//! then what is left of its partners' shares, and adds what it has done to a tree of counters. Whoever completes the
//! count closes the step and opens the next. So a worker touches a logarithmic number of lines, and nobody leads.
//!
//! The barrier waits for tasks, not for workers. One that is asleep or has lost its core holds nobody up, unless it has
//! claimed a task.

use super::sync::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Condvar, Mutex, fence, spin_briefly, wait_until};
use super::tree::{self, Step, share};
use std::cell::Cell;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

/// The two lowest bits of the state. The others are the *ticket* of the next step's first task, or of the open step's.
const IDLE: u64 = 0;
const OPEN: u64 = 1;
const CHANGING: u64 = 2;
const DISMISSED: u64 = 3;
/// Enough levels of counters for the 65,535 workers that a step's shape can name.
const LEVELS: usize = 6;

/// What the workers do. No method may panic.
pub trait Job: Sync {
    /// Does a task, on the thread of some `worker`. `is_first` says that the worker has done none of this step yet.
    fn run(&self, step: usize, task: usize, worker: usize, is_first: bool);
    /// Hears, on the thread of some `worker`, that every task of a step has been done. It gives the next step.
    fn close(&self, step: usize, worker: usize) -> Option<Step>;
}

/// A value with a pair of cache lines to itself, since CPUs fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// The open step.
#[derive(Default)]
struct Notice {
    state: AtomicU64,
    /// Its tasks, its workers and the team's.
    shape: AtomicU64,
    /// Whoever holds a claim on a task may use these.
    step: AtomicUsize,
    job: AtomicPtr<()>,
}

#[derive(Default)]
struct Claims {
    /// The ticket after the last that was taken from a worker's share. Tickets only grow, so no step resets it, and a
    /// worker that comes too late finds nothing to claim.
    taken: AtomicU64,
    home: AtomicUsize,
}

#[derive(Default)]
struct Sleep {
    is_asleep: AtomicBool,
    lock: Mutex<()>,
    wake: Condvar,
}

/// What a team's workers share.
pub struct Barrier {
    notice: Apart<Notice>,
    claims: Box<[Apart<Claims>]>,
    sleeps: Box<[Apart<Sleep>]>,
    /// The tasks that are done, in the groups that start at each multiple of [`tree::FAN_IN`].
    counters: Box<[Apart<[AtomicUsize; LEVELS]>]>,
}

/// One worker's part in an open step.
struct Visit {
    state: u64,
    step: Step,
    team: usize,
    me: usize,
    rank: usize,
    is_first: bool,
}

impl Visit {
    fn worker(&self, rank: usize) -> usize {
        tree::worker(rank, self.step.threads, self.team)
    }
}

impl Barrier {
    pub fn new(workers: usize) -> Self {
        fn defaults<T: Default>(count: usize) -> Box<[T]> {
            (0..count).map(|_| T::default()).collect()
        }
        let counters = defaults(workers.div_ceil(tree::FAN_IN));
        Self { notice: Apart::default(), claims: defaults(workers), sleeps: defaults(workers), counters }
    }

    /// Says which NUMA node a worker is on.
    pub fn set_home(&self, worker: usize, home: usize) {
        self.claims[worker].0.home.store(home, Relaxed);
    }

    /// Runs a job from its `first` step to its last, with the caller as worker 0 of a `team`. One job runs at a time.
    /// The caller tells `watch` of each step that it knows to be closed. While it waits, it calls `idle` for as long as
    /// that has work.
    pub fn run(&self, job: &dyn Job, first: Step, team: usize, watch: impl Fn(usize), idle: impl Fn() -> bool) {
        let Notice { state, step, job: current, .. } = &self.notice.0;
        current.store((&raw const job).cast_mut().cast(), Relaxed);
        self.open(state.load(Relaxed) >> 2, 0, first, team);
        let mut watched = 0;
        loop {
            let seen = state.load(Acquire);
            let closed = step.load(Relaxed) + usize::from(seen & 3 == IDLE);
            if std::mem::replace(&mut watched, closed) < closed {
                watch(closed - 1);
            }
            if seen & 3 == IDLE {
                return;
            }
            let moved_on = || state.load(Relaxed) != seen;
            if let Some(mut visit) = self.look(seen, 0) {
                self.take_part(&mut visit);
                while !moved_on() && idle() {}
                if !spin_briefly(moved_on) {
                    // Some workers may be missing, and their partners too.
                    let _ = (1..visit.step.threads).any(|rank| moved_on() || self.drain(&mut visit, rank, false));
                }
            }
            wait_until(moved_on);
        }
    }

    /// A worker's life. `spin` waits a while for its argument to come true, and says whether it did. If not, the
    /// worker sleeps, and `woke` hears of the end of that.
    pub fn serve(&self, me: usize, spin: impl Fn(&dyn Fn() -> bool) -> bool, woke: impl Fn()) {
        let (state, passed) = (&self.notice.0.state, Cell::new(IDLE));
        // Steps that are for others pass by, and do not keep the worker awake.
        let is_wanted = || {
            let seen = state.load(Acquire);
            let is_wanted = seen != passed.get() && (seen == DISMISSED || self.look(seen, me).is_some());
            passed.set(if is_wanted { passed.get() } else { seen });
            is_wanted
        };
        loop {
            if !spin(&is_wanted) {
                self.sleep(me, &is_wanted);
                woke();
            }
            let seen = state.load(Acquire);
            if seen == DISMISSED {
                return;
            }
            if passed.replace(seen) != seen
                && let Some(mut visit) = self.look(seen, me)
            {
                self.take_part(&mut visit);
            }
        }
    }

    /// Ends every [`serve`](Self::serve). No job may be running.
    pub fn dismiss(&self) {
        self.notice.0.state.store(DISMISSED, Release);
        fence(SeqCst);
        (0..self.sleeps.len()).for_each(|worker| self.wake(worker));
    }

    fn open(&self, ticket: u64, index: usize, Step { threads, tasks }: Step, team: usize) {
        let Notice { state, shape, step, .. } = &self.notice.0;
        let (threads, tasks) = (threads.clamp(1, team) as u64, u32::try_from(tasks).ok().filter(|&tasks| tasks > 0));
        step.store(index, Relaxed);
        shape.store(u64::from(tasks.expect("a step has 1 to 2^32 tasks")) << 32 | threads << 16 | team as u64, Release);
        state.store(ticket << 2 | OPEN, Release);
    }

    /// A worker's part in the step whose state it has `seen`, if that is still open and it has one.
    #[inline]
    fn look(&self, seen: u64, me: usize) -> Option<Visit> {
        let shape = (seen & 3 == OPEN).then(|| self.notice.0.shape.load(Acquire))?;
        let (step, team) =
            (Step { threads: usize::from((shape >> 16) as u16), tasks: (shape >> 32) as usize }, shape as u16);
        let rank = (self.notice.0.state.load(Relaxed) == seen).then(|| tree::rank(me, step.threads, team.into()))??;
        Some(Visit { state: seen, step, team: team.into(), me, rank, is_first: true })
    }

    fn take_part(&self, visit: &mut Visit) {
        let (rank, threads) = (visit.rank, visit.step.threads);
        if rank.is_multiple_of(2) {
            // With the fence in `sleep`: either the sleeper sees the step, or this sees the sleeper.
            fence(SeqCst);
            tree::woken(rank, threads).for_each(|other| self.wake(visit.worker(other)));
        }
        let home = |worker: usize| self.claims[worker].0.home.load(Relaxed);
        let _ = self.drain(visit, rank, false)
            || tree::partners(rank, threads).any(|other| {
                self.notice.0.state.load(Relaxed) != visit.state
                    || self.drain(visit, other, home(visit.worker(other)) != home(visit.me))
            });
    }

    /// Does the tasks of a rank's share, but for those that are left to one `abroad`. Says whether that closed the
    /// step.
    fn drain(&self, visit: &mut Visit, rank: usize, abroad: bool) -> bool {
        let (Step { threads, tasks }, first, notice) = (visit.step, visit.state >> 2, &self.notice.0);
        let own = share(tasks, rank, threads);
        let left = if abroad { tree::left_abroad(own.len()) } else { 0 };
        let [start, end] = [own.start, own.end - left].map(|task| first + task as u64);
        let (next, mut done) = (|taken: u64| (taken.max(start) < end).then(|| taken.max(start) + 1), 0);
        // SAFETY: this is called only between a claim and its count, or by whoever completes the count. The step stays
        // open until then, and the job's caller waits for it.
        let job = || unsafe { *notice.job.load(Relaxed).cast::<&dyn Job>() };
        while let Ok(taken) = self.claims[visit.worker(rank)].0.taken.fetch_update(Relaxed, Relaxed, next) {
            let task = (taken.max(start) - first) as usize;
            job().run(notice.step.load(Relaxed), task, visit.me, std::mem::take(&mut visit.is_first));
            done += 1;
        }
        if done == 0 || !self.completes(visit.step, rank, done) {
            return false;
        }
        let (index, ticket) = (notice.step.load(Relaxed), first + tasks as u64);
        let next = job().close(index, visit.me);
        notice.state.store(ticket << 2 | if next.is_some() { CHANGING } else { IDLE }, Release);
        next.inspect(|&next| self.open(ticket, index + 1, next, visit.team));
        true
    }

    /// Counts tasks of a rank's share as `done`, and says whether they were the step's last. A full counter starts
    /// again at 0.
    fn completes(&self, Step { threads, tasks }: Step, rank: usize, mut done: usize) -> bool {
        tree::groups(rank, threads).enumerate().all(|(level, ranks)| {
            let total = share(tasks, ranks.end - 1, threads).end - share(tasks, ranks.start, threads).start;
            let (counter, own) =
                (&self.counters[ranks.start / tree::FAN_IN].0[level], std::mem::replace(&mut done, total));
            own == total || (counter.fetch_add(own, AcqRel) + own == total && counter.swap(0, Relaxed) == total)
        })
    }

    fn sleep(&self, me: usize, is_wanted: &dyn Fn() -> bool) {
        let Sleep { is_asleep, lock, wake } = &self.sleeps[me].0;
        let mut lock = lock.lock().unwrap_or_else(PoisonError::into_inner);
        is_asleep.store(true, Relaxed);
        fence(SeqCst);
        while is_asleep.load(Relaxed) && !is_wanted() {
            lock = wake.wait(lock).unwrap_or_else(PoisonError::into_inner);
        }
        is_asleep.store(false, Relaxed);
    }

    #[inline]
    fn wake(&self, worker: usize) {
        let Sleep { is_asleep, lock, wake } = &self.sleeps[worker].0;
        if is_asleep.load(Relaxed) {
            // Once the lock is free, the sleeper is waiting to be told, or has gone on.
            drop(lock.lock().inspect(|_| is_asleep.store(false, Relaxed)));
            wake.notify_one();
        }
    }
}
