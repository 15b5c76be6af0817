//! The shared cache lines that one thread touches in a step.

#[path = "../../src/threads/barrier.rs"]
mod barrier;

use ggml_fat_engine::tree;

mod sync {
    use std::cell::RefCell;
    use std::collections::BTreeSet;
    use std::ops::Deref;
    use std::sync::atomic;
    pub use std::sync::atomic::fence;

    thread_local! {
        pub static LINES: RefCell<BTreeSet<usize>> = RefCell::default();
        pub static SWEEPS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }

    /// Notes its line at each use.
    #[derive(Default)]
    pub struct Watched<T>(T);

    impl<T> Deref for Watched<T> {
        type Target = T;

        fn deref(&self) -> &T {
            LINES.with_borrow_mut(|lines| lines.insert(std::ptr::from_ref(self).addr() / 64));
            &self.0
        }
    }

    pub type AtomicPtr<T> = Watched<atomic::AtomicPtr<T>>;
    pub type AtomicBool = Watched<atomic::AtomicBool>;
    pub type AtomicUsize = Watched<atomic::AtomicUsize>;
    pub type AtomicU64 = Watched<atomic::AtomicU64>;
    pub type Condvar = Watched<std::sync::Condvar>;
    pub type Mutex<T> = Watched<std::sync::Mutex<T>>;

    pub fn spin_briefly(done: impl Fn() -> bool) -> bool {
        // Where every worker is there, the caller must not look for work, which would count as lines.
        if !SWEEPS.get() {
            wait_until(&done);
        }
        done()
    }

    pub fn wait_until(done: impl Fn() -> bool) {
        while !done() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    }
}

use barrier::{Barrier, Job};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// One step, whose tasks wait for each other.
struct Meeting(std::sync::Barrier);

impl Job for Meeting {
    fn run(&self, _: usize, _: usize, _: usize, _: bool) {
        self.0.wait();
    }

    fn close(&self, _: usize, _: usize) -> Option<tree::Step> {
        None
    }
}

/// The most lines that any worker touches, in a step in which all take part.
fn most_lines(threads: usize) -> usize {
    let barrier = &Barrier::new(threads);
    (0..threads).for_each(|worker| barrier.set_home(worker, 0));
    std::thread::scope(|scope| {
        let start = |me: usize| {
            scope.spawn(move || {
                barrier.serve(me, |offered| offered(), || ());
                sync::LINES.take().len()
            })
        };
        let workers: Vec<_> = (1..threads).map(start).collect();
        sync::LINES.take();
        barrier.run(
            &Meeting(std::sync::Barrier::new(threads)),
            tree::Step { threads, tasks: threads },
            threads,
            |_| (),
            || false,
        );
        let callers = sync::LINES.take().len();
        barrier.dismiss();
        workers.into_iter().map(|worker| worker.join().unwrap()).fold(callers, usize::max)
    })
}

/// They are the notice, its own claims, its partners' claims, the flags of those that it wakes, and a counter at each
/// level.
#[test]
fn the_lines_that_a_worker_touches_grow_as_the_logarithm_of_the_workers() {
    for threads in [2_usize, 4, 16, 64, 192, 256] {
        let (bits, lines) = (threads.next_power_of_two().ilog2() as usize, most_lines(threads));
        assert!((3..=2 + 2 * bits + bits.div_ceil(3)).contains(&lines), "{lines} lines for {threads} workers");
    }
}

/// Steps of many sizes, each of which sums the numbers of its tasks.
struct Sums(Vec<(tree::Step, AtomicUsize)>);

impl Job for Sums {
    fn run(&self, step: usize, task: usize, _: usize, _: bool) {
        self.0[step].1.fetch_add(task + 1, Relaxed);
        std::thread::yield_now();
    }

    fn close(&self, step: usize, _: usize) -> Option<tree::Step> {
        let (tree::Step { tasks, .. }, sum) = &self.0[step];
        // What is left is 1 if the step closed once, after all its tasks.
        sum.store(sum.load(Relaxed).wrapping_sub(tasks * (tasks + 1) / 2).wrapping_mul(2) + 1, Relaxed);
        self.0.get(step + 1).map(|next| next.0)
    }
}

#[test]
fn counters_of_three_levels_close_each_step_once_though_workers_are_missing() {
    const TEAM: usize = 70;
    let barrier = &Barrier::new(TEAM);
    let step = |index: usize| tree::Step { threads: 1 + index * 37 % TEAM, tasks: 1 + index * 53 % 200 };
    let job = Sums((0..60).map(|index| (step(index), AtomicUsize::new(0))).collect());
    std::thread::scope(|scope| {
        for me in (1..TEAM).filter(|me| me % 3 == 0) {
            scope.spawn(move || barrier.serve(me, |offered| offered(), || ()));
        }
        sync::SWEEPS.set(true);
        barrier.run(&job, step(0), TEAM, |_| (), || false);
        barrier.dismiss();
    });
    assert!(job.0.iter().all(|(_, left)| left.load(Relaxed) == 1));
}
