//! A persistent fork-join thread pool.
//!
//! The caller posts a job in each worker's own mailbox and joins in. Every thread starts on its own share of the
//! tasks, then takes what is left of the others'. So no counter is contended until the end, and a job never waits
//! for a worker that is asleep or has lost its core: an offer that was not taken up is withdrawn.

use crate::{Error, Result, Scratch};
use ggml_fat_platform::{cpus, thread};
use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How a pool's threads behave; the fields are those of ggml's `ggml_threadpool_params`.
#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// The most threads that work at once, counting the caller.
    pub threads: usize,
    /// The CPUs that the threads may use; empty for any.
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

impl PoolOptions {
    /// Gives the calling thread the place and priority of thread `index`. The system may refuse either.
    fn apply(&self, index: usize) {
        if !self.cpus.is_empty() {
            cpus::pin(if self.strict { std::slice::from_ref(&self.cpus[index % self.cpus.len()]) } else { &self.cpus });
        }
        thread::set_priority(self.priority);
    }
}

/// Spinning for each step of `poll`. The default's 200 us outlasts the serial gaps inside a graph.
const SPIN_PER_POLL: Duration = Duration::from_micros(4);

const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const WORKING: u8 = 2;
const QUIT: u8 = 3;

/// What belongs to one thread. It is aligned past the pair of lines that CPUs fetch together.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    asleep: AtomicBool,
    job: AtomicPtr<Job<'static>>,
    /// The thread's share of the tasks is `next..end`.
    next: AtomicUsize,
    end: AtomicUsize,
    scratch: UnsafeCell<Scratch>,
}

// SAFETY: only the seat's own thread touches `scratch`, and seat 0 belongs to whoever holds the pool's lock.
unsafe impl Sync for Seat {}

type Task<'a> = dyn Fn(usize, &mut Scratch) -> Result + Sync + 'a;

struct Job<'a> {
    task: &'a Task<'a>,
    seats: &'a [Arc<Seat>],
    error: Mutex<Option<Error>>,
}

impl Job<'_> {
    /// Runs tasks on the thread of seat `me` until none is left.
    fn work(&self, me: usize) {
        // SAFETY: this is the seat's own thread, and it is inside no other task.
        let scratch = unsafe { &mut *self.seats[me].scratch.get() };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for seat in self.seats[me..].iter().chain(&self.seats[..me]) {
                let end = seat.end.load(Relaxed);
                while seat.next.load(Relaxed) < end {
                    let index = seat.next.fetch_add(1, Relaxed);
                    if index < end {
                        (self.task)(index, scratch)?;
                    }
                }
            }
            Ok(())
        }));
        if let Err(error) = outcome.unwrap_or(Err(Error::Internal)) {
            self.error.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        }
    }
}

#[derive(Default)]
struct Crew {
    /// The caller's seat, then each worker's.
    seats: Vec<Arc<Seat>>,
    workers: Vec<JoinHandle<()>>,
}

/// Threads that start when first needed, and end when the pool is dropped.
pub struct Pool {
    options: PoolOptions,
    capacity: usize,
    paused: Arc<AtomicBool>,
    crew: Mutex<Crew>,
}

impl Pool {
    /// A pool with no more threads than the process may keep busy.
    pub fn new(options: PoolOptions) -> Self {
        let cpus = if options.cpus.is_empty() { cpus::usable() } else { cpus::usable().min(options.cpus.len()) };
        Self::uncapped(PoolOptions { threads: options.threads.min(cpus), ..options })
    }

    /// A pool with as many threads as asked for, however few CPUs there are.
    pub fn uncapped(options: PoolOptions) -> Self {
        Self { capacity: options.threads.max(1), options, paused: Arc::default(), crew: Mutex::default() }
    }

    /// The most threads that work at once, counting the caller.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Sends the workers to sleep at once. The next graph resumes them.
    pub fn pause(&self) {
        self.paused.store(true, Relaxed);
    }

    /// Takes the pool for one graph. If the system refuses more threads, the team is smaller.
    pub(crate) fn team(&self, threads: usize) -> Team<'_> {
        let mut crew = self.crew.lock().unwrap_or_else(PoisonError::into_inner);
        if self.paused.swap(false, Relaxed) || crew.seats.is_empty() {
            self.options.apply(0);
        }
        let threads = threads.clamp(1, self.capacity);
        while crew.seats.len() < threads {
            let (index, seat) = (crew.seats.len(), Arc::new(Seat::default()));
            if index > 0 {
                let (seat, options, paused) = (seat.clone(), self.options.clone(), self.paused.clone());
                let builder = std::thread::Builder::new().name(format!("ggml-fat-{index}"));
                let Ok(worker) = builder.spawn(move || serve(&seat, index, &options, &paused)) else { break };
                crew.workers.push(worker);
            }
            crew.seats.push(seat);
        }
        Team { threads: threads.min(crew.seats.len()), crew, busy: AtomicBool::new(false) }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let crew = self.crew.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (seat, worker) in crew.seats.iter().skip(1).zip(crew.workers.drain(..)) {
            seat.state.store(QUIT, SeqCst);
            worker.thread().unpark();
            // A worker catches its tasks' panics, so there is nothing to hear.
            let _ = worker.join();
        }
    }
}

/// Spins until `done`, for about `limit` at most. Returns whether it came true.
fn spin(limit: Duration, done: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
    }
}

/// A worker's life.
fn serve(seat: &Seat, index: usize, options: &PoolOptions, paused: &AtomicBool) {
    options.apply(index);
    let limit = SPIN_PER_POLL * options.poll.min(100);
    loop {
        if !spin(limit, || seat.state.load(Relaxed) != IDLE || paused.load(Relaxed)) || paused.load(Relaxed) {
            seat.asleep.store(true, SeqCst);
            if seat.state.load(SeqCst) == IDLE {
                std::thread::park();
            }
            seat.asleep.store(false, Relaxed);
        }
        match seat.state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed) {
            Ok(_) => {
                // SAFETY: the caller keeps the job alive until this seat is idle again.
                unsafe { &*seat.job.load(Relaxed) }.work(index);
                seat.state.store(IDLE, Release);
            }
            Err(QUIT) => return,
            // The offer was withdrawn, so the graph is running and another will come soon.
            Err(_) => {}
        }
    }
}

/// A pool, taken for one graph.
pub(crate) struct Team<'a> {
    crew: MutexGuard<'a, Crew>,
    threads: usize,
    busy: AtomicBool,
}

impl Team<'_> {
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs tasks `0..count`, and returns when all have ended.
    pub fn run(&self, count: usize, task: &Task) -> Result {
        assert!(!self.busy.swap(true, Acquire), "a task started tasks");
        let seats = &self.crew.seats[..self.threads.min(count)];
        let outcome = if let [seat] = seats {
            // SAFETY: the team holds the pool's lock, and `busy` shows that no task is running.
            let scratch = unsafe { &mut *seat.scratch.get() };
            (0..count).try_for_each(|index| task(index, scratch))
        } else if count == 0 {
            Ok(())
        } else {
            self.share(count, Job { task, seats, error: Mutex::new(None) })
        };
        self.busy.store(false, Release);
        outcome
    }

    fn share(&self, count: usize, job: Job) -> Result {
        let seats = job.seats;
        for (index, seat) in seats.iter().enumerate() {
            seat.next.store(count * index / seats.len(), Relaxed);
            seat.end.store(count * (index + 1) / seats.len(), Relaxed);
        }
        for (seat, worker) in seats[1..].iter().zip(&self.crew.workers) {
            seat.job.store((&raw const job).cast_mut().cast(), Relaxed);
            seat.state.store(OFFERED, SeqCst);
            if seat.asleep.load(SeqCst) {
                worker.thread().unpark();
            }
        }
        job.work(0);
        for seat in &seats[1..] {
            if seat.state.compare_exchange(OFFERED, IDLE, Acquire, Acquire).is_err() {
                wait_for(seat);
            }
        }
        job.error.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }
}

/// Waits for a worker's last task. If that takes long, the worker may need this core, so the caller gives it up.
fn wait_for(seat: &Seat) {
    let done = || seat.state.load(Acquire) == IDLE;
    let start = Instant::now();
    while !spin(Duration::from_micros(20), done) {
        if start.elapsed() < Duration::from_millis(2) {
            std::thread::yield_now();
        } else {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
