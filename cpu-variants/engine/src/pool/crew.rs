//! A pool's threads in one process.

use super::layout::Layout;
use super::patience::Patience;
use super::placement::Placement;
use super::relay::{Job, Seat};
use super::{Numa, PoolOptions, pace, sync};
use crate::{Error, Result, Scratch, Task, Team};
use ggml_fat_platform::cpus::{self, Core, Mask};
use ggml_fat_platform::numa;
use ggml_fat_platform::thread::{self, Thread};
use std::cell::{Cell, UnsafeCell};
use std::ffi::CString;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// One thread's working memory.
#[derive(Default)]
#[repr(align(128))]
struct Desk(UnsafeCell<Scratch>);

// SAFETY: only the desk's own thread uses it, and desk 0 belongs to whoever set `Crew::busy`.
unsafe impl Sync for Desk {}

/// The caller, as thread 0, and the workers that have started.
pub struct Crew {
    seats: Arc<[Seat]>,
    desks: Arc<[Desk]>,
    workers: Vec<Thread>,
    placement: Placement,
    /// For the present team, which may leave the last workers out.
    layout: Layout,
    /// The CPU on which each thread last finished a job. They seldom change, so they may share cache lines.
    whereabouts: Arc<[AtomicU32]>,
    /// The cores for which `stakes` was found. Both are empty where all CPUs are alike.
    cores: Vec<Core>,
    stakes: Vec<f64>,
    busy: AtomicBool,
    tickets: AtomicU64,
}

impl Crew {
    pub fn new(capacity: usize) -> Self {
        Self {
            seats: (0..capacity).map(|_| Seat::default()).collect(),
            desks: (0..capacity).map(|_| Desk::default()).collect(),
            workers: Vec::with_capacity(capacity),
            placement: Placement::default(),
            layout: Layout::default(),
            whereabouts: (0..capacity).map(|_| AtomicU32::new(u32::MAX)).collect(),
            cores: Vec::new(),
            stakes: Vec::new(),
            busy: AtomicBool::new(false),
            tickets: AtomicU64::new(0),
        }
    }

    /// Takes other CPUs, with seats for `capacity` threads. The next muster puts the workers there.
    pub fn move_to(&mut self, placement: Placement, capacity: usize) {
        if capacity > self.seats.len() {
            *self = Self::new(capacity);
        }
        (self.placement, self.layout) = (placement, Layout::default());
    }

    /// Makes the team `threads` large, or as large as the system allows.
    pub fn muster(&mut self, threads: usize, options: &PoolOptions, paused: &Arc<AtomicBool>) {
        for index in self.workers.len() + 1..threads {
            let (seats, paused, priority) = (self.seats.clone(), paused.clone(), options.priority);
            let (whereabouts, poll) = (self.whereabouts.clone(), options.poll);
            let desks = self.desks.clone();
            let serve = move || {
                thread::set_priority(priority);
                let (paused, waiter) = (|| paused.load(Relaxed), Waiter::new(poll));
                let wait = |offered: &dyn Fn() -> bool| {
                    note_cpu(&whereabouts[index]);
                    // SAFETY: this is the desk's own thread, between tasks.
                    let trail = unsafe { &mut (*desks[index].0.get()).trail };
                    while !offered() && trail.advance() {}
                    waiter.wait(|| offered() || paused()) && !paused()
                };
                seats[index].serve(index, wait, || waiter.woke());
            };
            let name = CString::new(format!("ggml-fat-{index}")).unwrap_or_default();
            let Some(worker) = Thread::start(&name, serve) else { break };
            self.workers.push(worker);
        }
        let threads = threads.min(self.workers.len() + 1);
        if threads != self.threads() {
            self.layout = self.placement.layout(threads);
            self.cores.clear();
            self.stakes.clear();
            for (worker, cpus) in self.workers.iter().zip(&self.layout.cpus[1..]) {
                worker.confine(&Mask::of(cpus));
            }
        }
    }

    /// Weighs the threads by the cores that they were last seen on.
    pub fn weigh(&mut self) {
        let placement = &self.placement;
        if self.threads() == 1 || placement.is_even() {
            return;
        }
        note_cpu(&self.whereabouts[0]);
        let cores = self.whereabouts[..self.threads()].iter().map(|cpu| placement.core(cpu.load(Relaxed) as usize));
        if !cores.clone().eq(self.cores.iter().copied()) {
            self.cores = cores.collect();
            self.stakes = pace::stakes(&self.cores, &self.layout.homes);
        }
    }

    /// Where the caller should be while it computes, if it should move.
    pub fn callers_cpus(&self) -> Option<&[usize]> {
        self.layout.moves_caller.then(|| &*self.layout.cpus[0])
    }
}

/// A worker between its jobs.
struct Waiter {
    patience: Cell<Patience>,
    /// When it last began to wait for longer than a spin.
    since: Cell<Option<Instant>>,
}

impl Waiter {
    fn new(poll: u32) -> Self {
        Self { patience: Patience::new(poll).into(), since: None.into() }
    }

    /// Stays awake until `done`, as long as its patience lasts. Returns whether that came true.
    fn wait(&self, done: impl Fn() -> bool) -> bool {
        let patience = self.patience.get();
        if sync::spin(patience.spin(), &done) {
            return true;
        }
        let since = Instant::now();
        self.since.set(Some(since));
        while patience.spin() + since.elapsed() < patience.wait() {
            std::thread::yield_now();
            if sync::spin(Duration::from_micros(20), &done) {
                self.woke();
                return true;
            }
        }
        false
    }

    fn woke(&self) {
        let mut patience = self.patience.get();
        self.since.take().inspect(|since| patience.note(patience.spin() + since.elapsed()));
        self.patience.set(patience);
    }
}

fn note_cpu(place: &AtomicU32) {
    let cpu = cpus::current() as u32;
    if place.load(Relaxed) != cpu {
        place.store(cpu, Relaxed);
    }
}

impl Team for Crew {
    #[inline]
    fn threads(&self) -> usize {
        self.layout.cpus.len()
    }

    fn homes(&self) -> &[usize] {
        &self.layout.homes
    }

    fn stake(&self, thread: usize) -> f64 {
        self.stakes.get(thread).copied().unwrap_or_else(|| thread as f64 / self.threads() as f64)
    }

    fn place(&self, runs: &[&[u8]], home: usize) -> io::Result<()> {
        if self.placement.numa == Numa::KeepMemory {
            return Ok(());
        }
        numa::move_pages(runs, self.layout.nodes[home]).map(drop)
    }

    fn run(&self, threads: usize, count: usize, task: &Task) -> Result {
        assert!(!self.busy.swap(true, Acquire), "a task started tasks");
        let failure = OnceLock::new();
        let attempt = |thread: usize, index: usize| {
            if failure.get().is_none() {
                // SAFETY: this is the desk's own thread, and `busy` shows that it is inside no other task.
                let scratch = unsafe { &mut *self.desks[thread].0.get() };
                if let Err(error) =
                    catch_unwind(AssertUnwindSafe(|| task(index, scratch))).unwrap_or(Err(Error::Internal))
                {
                    failure.get_or_init(|| error);
                }
            }
        };
        match threads.min(self.threads()) {
            0 | 1 => (0..count).for_each(|index| attempt(0, index)),
            threads => {
                let first_ticket = self.tickets.fetch_add(count as u64, Relaxed);
                let (seats, homes) = (&self.seats[..self.threads()], self.homes());
                Job { seats, threads, homes, first_ticket, count, task: &attempt }.run();
            }
        }
        self.busy.store(false, Release);
        failure.into_inner().map_or(Ok(()), Err)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.seats.iter().for_each(Seat::dismiss);
        self.workers.clear();
    }
}
