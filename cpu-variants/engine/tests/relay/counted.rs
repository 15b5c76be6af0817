//! The shared cache lines that one thread touches in a job.

#[path = "../../src/pool/relay.rs"]
mod relay;

mod sync {
    use std::cell::RefCell;
    use std::collections::BTreeSet;
    use std::ops::Deref;
    use std::sync::atomic;

    thread_local! {
        pub static LINES: RefCell<BTreeSet<usize>> = RefCell::default();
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
    pub type AtomicU8 = Watched<atomic::AtomicU8>;
    pub type AtomicU64 = Watched<atomic::AtomicU64>;
    pub type Condvar = Watched<std::sync::Condvar>;
    pub type Mutex<T> = Watched<std::sync::Mutex<T>>;

    pub fn wait_until(done: impl Fn() -> bool) {
        while !done() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    }
}

use relay::{Job, Seat};
use std::sync::Barrier;

/// The most lines that any thread touches, in a job in which all take part.
fn most_lines(threads: usize) -> usize {
    let seats: Vec<_> = (0..threads).map(|_| Seat::default()).collect();
    let (seats, barrier) = (&seats, Barrier::new(threads));
    std::thread::scope(|scope| {
        let start = |me: usize| {
            scope.spawn(move || {
                seats[me].serve(me, |offered| offered(), || ());
                sync::LINES.take().len()
            })
        };
        let workers: Vec<_> = (1..threads).map(start).collect();
        let task = |_, _| _ = barrier.wait();
        sync::LINES.take();
        Job { seats, threads, homes: &[0], first_ticket: 0, count: threads, task: &task }.run();
        let callers = sync::LINES.take().len();
        seats.iter().for_each(Seat::dismiss);
        workers.into_iter().map(|worker| worker.join().unwrap()).fold(callers, usize::max)
    })
}

#[test]
fn the_lines_that_a_thread_touches_grow_as_the_logarithm_of_the_threads() {
    assert_eq!([2, 4, 16, 64, 192, 256].map(most_lines), [2, 3, 5, 7, 9, 9]);
}
