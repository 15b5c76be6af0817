//! Waiting and waking, in every order of the threads and with every stale value that the memory model allows.

#[path = "../../src/pool/relay.rs"]
mod relay;

mod sync {
    pub use loom::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};
    pub use loom::sync::{Condvar, Mutex};

    pub fn wait_until(done: impl Fn() -> bool) {
        while !done() {
            loom::thread::yield_now();
        }
    }
}

use loom::cell::UnsafeCell;
use relay::{Job, Seat};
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

/// Runs jobs of some threads and tasks on a team, then dismisses it. A lost wake-up would leave a worker asleep for
/// ever, which loom reports.
fn explore(team: usize, jobs: &'static [[usize; 2]], sleeps: bool, preemptions: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let seats: Arc<[Seat]> = (0..team).map(|_| Seat::default()).collect();
        let start = |me: usize| {
            let seats = seats.clone();
            let spin = move |offered: &dyn Fn() -> bool| {
                loom::thread::yield_now();
                !sleeps || offered()
            };
            loom::thread::spawn(move || seats[me].serve(me, spin, || ()))
        };
        let (workers, mut first_ticket): (Vec<_>, _) = ((1..team).map(start).collect(), 0);
        for &[threads, count] in jobs {
            let runs: Vec<_> = (0..count).map(|_| Runs::default()).collect();
            let task = |_, index: usize| assert_eq!(runs[index].add(), 0);
            Job { seats: &seats, threads, homes: &[0], first_ticket, count, task: &task }.run();
            assert!(runs.iter().all(|runs| runs.add() == 1));
            first_ticket += count as u64;
        }
        seats.iter().for_each(Seat::dismiss);
        for worker in workers {
            worker.join().unwrap();
        }
    });
}

#[test]
fn each_task_runs_once_and_is_seen_by_the_caller_whether_a_worker_sleeps_or_spins() {
    for sleeps in [true, false] {
        explore(2, &[[2, 2], [2, 3]], sleeps, 4);
    }
}

#[test]
fn a_job_passes_through_a_leader_or_around_one_that_is_late() {
    explore(4, &[[4, 4]], true, 1);
}

#[test]
fn a_small_job_and_a_large_one_may_follow_each_other() {
    explore(3, &[[2, 2], [3, 3]], true, 2);
}
