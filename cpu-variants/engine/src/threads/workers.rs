//! A pool's threads in one process.

use super::barrier::{Barrier, Job};
use super::layout::Layout;
use super::patience::Patience;
use super::placement::Placement;
use super::{Numa, PoolOptions, Scratch, Step, Steps, Team, pace, sync, tree, walk_alone};
use crate::error::{Error, Outcome};
use ggml_fat_platform::cpus::{self, Core, Mask};
use ggml_fat_platform::numa;
use ggml_fat_platform::thread::{self, Thread};
use std::cell::{Cell, UnsafeCell};
use std::ffi::CString;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// One thread's working memory.
#[derive(Default)]
#[repr(align(128))]
struct OwnScratch(UnsafeCell<Scratch>);

// SAFETY: see `get`.
unsafe impl Sync for OwnScratch {}

impl OwnScratch {
    /// # Safety
    /// Only its own worker may call this, while it holds no earlier result. Worker 0 is whoever set `Workers::busy`.
    #[allow(clippy::mut_from_ref, reason = "each thread has its own")]
    unsafe fn get(&self) -> &mut Scratch {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.0.get() }
    }
}

/// The caller, as worker 0, and the threads that have started.
pub struct Workers {
    barrier: Arc<Barrier>,
    scratches: Arc<[OwnScratch]>,
    started: Vec<Thread>,
    placement: Placement,
    /// For the present team, which may leave the last workers out.
    layout: Layout,
    /// The CPU on which each thread last finished a step. They seldom change, so they may share cache lines.
    whereabouts: Arc<[AtomicU32]>,
    /// The cores for which `portions` was found. Both are empty where all CPUs are alike.
    cores: Vec<Core>,
    portions: Vec<f64>,
    busy: AtomicBool,
}

impl Workers {
    pub fn new(capacity: usize) -> Self {
        Self {
            barrier: Barrier::new(capacity).into(),
            scratches: (0..capacity).map(|_| OwnScratch::default()).collect(),
            started: Vec::with_capacity(capacity),
            placement: Placement::default(),
            layout: Layout::default(),
            whereabouts: (0..capacity).map(|_| AtomicU32::new(u32::MAX)).collect(),
            cores: Vec::new(),
            portions: Vec::new(),
            busy: AtomicBool::new(false),
        }
    }

    /// Takes other CPUs, with room for `capacity` workers. The next resizing puts the workers there.
    pub fn move_to(&mut self, placement: Placement, capacity: usize) {
        if capacity > self.scratches.len() {
            *self = Self::new(capacity);
        }
        (self.placement, self.layout) = (placement, Layout::default());
    }

    /// Makes the team `threads` large, or as large as the system allows.
    pub fn resize(&mut self, threads: usize, options: &PoolOptions, paused: &Arc<AtomicBool>) {
        for index in self.started.len() + 1..threads {
            let (barrier, paused, priority) = (self.barrier.clone(), paused.clone(), options.priority);
            let (whereabouts, poll) = (self.whereabouts.clone(), options.poll);
            let scratches = self.scratches.clone();
            let serve = move || {
                thread::set_priority(priority);
                let (paused, waiter) = (|| paused.load(Relaxed), Waiter::new(poll));
                let wait = |offered: &dyn Fn() -> bool| {
                    note_cpu(&whereabouts[index]);
                    // SAFETY: this is the worker's own thread, between its tasks.
                    let prefetcher = &mut unsafe { scratches[index].get() }.prefetcher;
                    while !offered() && prefetcher.advance() {}
                    waiter.wait(|| offered() || paused()) && !paused()
                };
                barrier.serve(index, wait, || waiter.woke());
            };
            let name = CString::new(format!("ggml-fat-{index}")).unwrap_or_default();
            let Some(worker) = Thread::start(&name, serve) else { break };
            self.started.push(worker);
        }
        let threads = threads.min(self.started.len() + 1);
        if threads != self.threads() {
            self.layout = self.placement.layout(threads);
            (0..threads).for_each(|worker| self.barrier.set_home(worker, tree::home(worker, &self.layout.homes)));
            self.cores.clear();
            self.portions.clear();
            for (worker, cpus) in self.started.iter().zip(&self.layout.cpus[1..]) {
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
            self.portions = pace::portions(&self.cores, &self.layout.homes);
        }
    }

    /// Where the caller should be while it computes, if it should move.
    pub fn callers_cpus(&self) -> Option<&[usize]> {
        self.layout.moves_caller.then(|| &*self.layout.cpus[0])
    }
}

/// A worker between its steps.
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

impl Team for Workers {
    #[inline]
    fn threads(&self) -> usize {
        self.layout.cpus.len()
    }

    fn homes(&self) -> &[usize] {
        &self.layout.homes
    }

    fn portion(&self, thread: usize) -> f64 {
        self.portions.get(thread).copied().unwrap_or_else(|| thread as f64 / self.threads() as f64)
    }

    fn place(&self, runs: &[&[u8]], home: usize) -> io::Result<()> {
        if self.placement.numa == Numa::KeepMemory {
            return Ok(());
        }
        numa::move_pages(runs, self.layout.nodes[home]).map(drop)
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        assert!(!self.busy.swap(true, Acquire), "a task started tasks");
        let (walk, first) = (Walk { workers: self, steps, failure: OnceLock::new() }, steps.step(0));
        if self.threads() == 1 || (first.threads <= 1 && steps.count() == 1) {
            // SAFETY: this is worker 0, and `busy` shows that it is inside no other task.
            walk.attempt(0, || walk_alone(steps, unsafe { self.scratches[0].get() }));
        } else {
            let watch = |step: usize| walk.attempt(step, || Ok(steps.watch()?));
            // SAFETY: this is worker 0, between its tasks.
            let idle = || unsafe { self.scratches[0].get() }.prefetcher.advance();
            self.barrier.run(&walk, first, self.threads(), watch, idle);
        }
        self.busy.store(false, Release);
        walk.failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Some steps, and the first thing that went wrong in them. After that, nothing more is done.
struct Walk<'a> {
    workers: &'a Workers,
    steps: &'a dyn Steps,
    failure: OnceLock<crate::error::Failure>,
}

impl Walk<'_> {
    /// Does some work of a step, whose failure counts steps from that one.
    #[inline]
    fn attempt(&self, step: usize, work: impl FnOnce() -> Outcome) {
        if self.failure.get().is_none()
            && let Err(failure) = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Error::Internal.into()))
        {
            self.failure.get_or_init(|| failure.after(step));
        }
    }
}

impl Job for Walk<'_> {
    fn run(&self, step: usize, task: usize, worker: usize, is_first: bool) {
        // SAFETY: the barrier calls this on the worker's own thread, one task at a time.
        let scratch = unsafe { self.workers.scratches[worker].get() };
        self.attempt(step, || Ok(self.steps.run(step, task, is_first, scratch)?));
    }

    fn close(&self, step: usize, worker: usize) -> Option<Step> {
        // SAFETY: the barrier calls this on the worker's own thread, after its tasks.
        let scratch = unsafe { self.workers.scratches[worker].get() };
        self.attempt(step, || Ok(self.steps.close(step, scratch)?));
        (step + 1 < self.steps.count() && self.failure.get().is_none()).then(|| self.steps.step(step + 1))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.barrier.dismiss();
        self.started.clear();
    }
}
