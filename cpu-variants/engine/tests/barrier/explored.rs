//! Waiting and waking, in every order of the threads and with every stale value that the memory model allows.

#[path = "../../src/threads/barrier.rs"]
mod barrier;

use ggml_fat_engine::tree::{self, Step};

mod sync {
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
    pub use loom::sync::{Condvar, Mutex};

    pub fn spin_briefly(done: impl Fn() -> bool) -> bool {
        done()
    }

    pub fn wait_until(done: impl Fn() -> bool) {
        while !done() {
            loom::thread::yield_now();
        }
    }
}

use barrier::{Barrier, Job};
use loom::cell::UnsafeCell;
use std::sync::Arc;

/// How often a task has run. Loom fails the test unless each access is ordered after the one before.
#[derive(Default)]
struct Runs(UnsafeCell<usize>);

// SAFETY: loom checks every access.
unsafe impl Sync for Runs {}

impl Runs {
    fn add(&self) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|runs| unsafe { runs.replace(*runs + 1) })
    }
}

/// Steps whose tasks each count their runs. Whoever closes a step reads those counts, and the next step's tasks read
/// what it wrote.
struct Counting(Vec<(Step, Vec<Runs>, Runs)>);

impl Job for Counting {
    fn run(&self, step: usize, task: usize, _: usize, _: bool) {
        assert_eq!(self.0[step].1[task].add(), 0);
        // SAFETY: loom checks every access.
        assert!(step == 0 || self.0[step - 1].2.0.with(|closed| unsafe { *closed }) == 1);
    }

    fn close(&self, step: usize, _: usize) -> Option<Step> {
        assert!(self.0[step].1.iter().all(|runs| runs.add() == 1) && self.0[step].2.add() == 0);
        self.0.get(step + 1).map(|next| next.0)
    }
}

/// Runs jobs on a team, then dismisses it. Each is a list of steps of some threads and tasks. A lost dismissal would
/// leave a worker asleep for ever, which loom reports.
fn explore(team: usize, jobs: &'static [&[[usize; 2]]], sleeps: bool, preemptions: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let barrier = Arc::new(Barrier::new(team));
        (0..team).for_each(|worker| barrier.set_home(worker, worker / 2));
        let start = |me: usize| {
            let barrier = barrier.clone();
            let spin = move |offered: &dyn Fn() -> bool| {
                loom::thread::yield_now();
                !sleeps || offered()
            };
            loom::thread::spawn(move || barrier.serve(me, spin, || ()))
        };
        let workers: Vec<_> = (1..team).map(start).collect();
        for steps in jobs {
            let step = |&[threads, tasks]: &[usize; 2]| {
                (Step { threads, tasks }, (0..tasks).map(|_| Runs::default()).collect(), Runs::default())
            };
            let job = Counting(steps.iter().map(step).collect());
            barrier.run(&job, job.0[0].0, team, |_| (), || false);
            assert!(job.0.iter().all(|(_, runs, closed)| runs.iter().all(|runs| runs.add() == 2) && closed.add() == 1));
        }
        barrier.dismiss();
        for worker in workers {
            worker.join().unwrap();
        }
    });
}

#[test]
fn each_task_runs_once_and_is_seen_by_the_next_step_whether_a_worker_sleeps_or_spins() {
    for sleeps in [true, false] {
        explore(2, &[&[[2, 2], [2, 3]]], sleeps, 2);
    }
}

#[test]
fn a_step_ends_though_a_worker_on_another_numa_node_is_late() {
    explore(3, &[&[[3, 3]]], true, 1);
}

#[test]
fn a_small_job_and_a_large_one_may_follow_each_other() {
    explore(2, &[&[[1, 1]], &[[2, 2]]], true, 2);
}
