//! Running jobs on several threads under one memory budget, with results in order.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, mpsc};
use std::thread;

struct Queue {
    next: usize,
    free: usize,
}

/// Runs job 0, 1, ... on `workers` threads, each with the function that `start` makes for it, and hands the results to
/// `take` in that order. A job starts only when its `needs` fit in what is left of `budget`; none may exceed it.
pub(crate) fn in_order<T: Send, E, F: FnMut(usize) -> T>(
    needs: &[usize],
    budget: usize,
    workers: usize,
    start: impl Fn() -> F + Sync,
    mut take: impl FnMut(usize, T) -> Result<(), E>,
) -> Result<(), E> {
    const SOUND: &str = "nothing panics while it holds the queue";
    let (queue, freed) = (Mutex::new(Queue { next: 0, free: budget }), Condvar::new());
    let claim = || {
        let too_big = |queue: &mut Queue| needs.get(queue.next).is_some_and(|&need| need > queue.free);
        let mut queue = freed.wait_while(queue.lock().expect(SOUND), too_big).expect(SOUND);
        let need = needs.get(queue.next)?;
        queue.free -= need;
        queue.next += 1;
        Some(queue.next - 1)
    };
    let work = |results: mpsc::Sender<(usize, T)>| {
        let mut run = start();
        while let Some(index) = claim() {
            let result = run(index);
            queue.lock().expect(SOUND).free += needs[index];
            freed.notify_all();
            if results.send((index, result)).is_err() {
                break;
            }
        }
    };
    thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, workers) {
            scope.spawn(|| work(sender));
        }
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (index, result) in results {
            early.insert(index, result);
            while let Some(result) = early.remove(&due) {
                take(due, result)?;
                due += 1;
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn results_come_in_order_and_running_jobs_fit_the_budget() {
        let needs: Vec<usize> = (0..200).map(|index| index * 7 % 11).collect();
        let (in_use, mut seen) = (AtomicUsize::new(0), Vec::new());
        let job = |index: usize| {
            let total = in_use.fetch_add(needs[index], SeqCst) + needs[index];
            thread::sleep(std::time::Duration::from_micros(index as u64 % 5 * 100));
            in_use.fetch_sub(needs[index], SeqCst);
            (index, total)
        };
        let take = |due, (index, total)| {
            seen.push(index);
            if due == index && total <= 10 { Ok(()) } else { Err((index, total)) }
        };
        assert_eq!(in_order(&needs, 10, 6, || job, take), Ok(()));
        assert_eq!(seen.len(), needs.len());
    }
}
