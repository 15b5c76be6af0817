//! Handing a job down a [`tree`] of threads, and waiting for it back up.
//!
//! A thread offers the job to those that it leads, does its own share of the tasks, and then takes what is left of its
//! partners' shares. So it touches a logarithmic number of seats.
//!
//! A job never waits for a thread that is asleep or has lost its core: an offer that was not taken up is withdrawn,
//! and the leader does that thread's duties.

use super::sync::{AtomicPtr, AtomicU8, AtomicU64, Condvar, Mutex, wait_until};
use crate::{share, tree};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const IDLE: u8 = 0;
const ASLEEP: u8 = 1;
const OFFERED: u8 = 2;
const WORKING: u8 = 3;
const DISMISSED: u8 = 4;

/// What others see of one thread. It is aligned past the pair of lines that CPUs fetch together.
#[derive(Default)]
#[repr(align(128))]
pub struct Seat {
    state: AtomicU8,
    job: AtomicPtr<()>,
    /// The ticket after the last that was taken from this thread's share. Tickets only grow, so no job resets it.
    taken: AtomicU64,
    bed: Mutex<()>,
    bell: Condvar,
}

impl Seat {
    /// A worker's life. `spin` waits a while for its argument to come true, and says whether it did. If not, the
    /// worker sleeps, and `woke` hears of the end of that.
    pub fn serve(&self, me: usize, spin: impl Fn(&dyn Fn() -> bool) -> bool, woke: impl Fn()) {
        loop {
            if !spin(&|| self.state.load(Relaxed) != IDLE) {
                self.sleep();
                woke();
            }
            match self.state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed) {
                Ok(_) => {
                    // SAFETY: the offer's maker keeps the job alive until this seat is idle again.
                    let job = unsafe { &*self.job.load(Relaxed).cast::<Job>() };
                    job.lead((me * job.threads).div_ceil(job.seats.len()), me);
                    self.state.store(IDLE, Release);
                }
                Err(DISMISSED) => return,
                // The offer was withdrawn, so a graph is running and another will come soon.
                Err(_) => {}
            }
        }
    }

    /// Ends [`serve`](Self::serve). No job may be running.
    pub fn dismiss(&self) {
        self.tell(DISMISSED);
    }

    fn sleep(&self) {
        let mut bed = self.bed.lock().unwrap_or_else(PoisonError::into_inner);
        if self.state.compare_exchange(IDLE, ASLEEP, Relaxed, Relaxed).is_ok() {
            while self.state.load(Relaxed) == ASLEEP {
                bed = self.bell.wait(bed).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    fn tell(&self, state: u8) {
        if self.state.swap(state, Release) == ASLEEP {
            // Once the lock is free, the sleeper has either seen the state or is waiting for the bell.
            drop(self.bed.lock());
            self.bell.notify_one();
        }
    }
}

/// Tasks for some threads.
pub struct Job<'a> {
    /// The whole team's.
    pub seats: &'a [Seat],
    /// How many of them take part.
    pub threads: usize,
    /// The first thread on each node.
    pub homes: &'a [usize],
    /// The ticket of task 0: at least the number of tasks that these seats have seen.
    pub first_ticket: u64,
    pub count: usize,
    /// Takes the number of the thread, then of the task. It must not panic.
    pub task: &'a (dyn Fn(usize, usize) + Sync),
}

impl Job<'_> {
    /// Runs every task, with the caller as thread 0. One job runs on the seats at a time.
    pub fn run(&self) {
        self.lead(0, 0);
    }

    fn seat(&self, rank: usize) -> usize {
        tree::seat(rank, self.threads, self.seats.len())
    }

    /// Has thread `me` do the duties of a rank, which is its own unless it stands in.
    fn lead(&self, rank: usize, me: usize) {
        let led = tree::led(rank, self.threads);
        for seat in led.clone().rev().map(|led| &self.seats[self.seat(led)]) {
            seat.job.store(std::ptr::from_ref(self).cast_mut().cast(), Relaxed);
            seat.tell(OFFERED);
        }
        self.drain(rank, me, false);
        if self.seat(rank) == me {
            for other in tree::partners(rank, self.threads) {
                self.drain(other, me, tree::home(self.seat(other), self.homes) != tree::home(me, self.homes));
            }
        }
        for led in led {
            let state = &self.seats[self.seat(led)].state;
            if state.compare_exchange(OFFERED, IDLE, Acquire, Relaxed).is_ok() {
                self.lead(led, me);
            } else {
                wait_until(|| state.load(Acquire) != WORKING);
            }
        }
    }

    /// Does the tasks of a rank's share, but for those that are left to one `abroad`.
    fn drain(&self, rank: usize, me: usize, abroad: bool) {
        let tasks = share(self.count, rank, self.threads);
        let left = if abroad { tree::left_abroad(tasks.len()) } else { 0 };
        let [start, end] = [tasks.start, tasks.end - left].map(|task| self.first_ticket + task as u64);
        let next = |taken: u64| (taken.max(start) < end).then(|| taken.max(start) + 1);
        while let Ok(taken) = self.seats[self.seat(rank)].taken.fetch_update(Relaxed, Relaxed, next) {
            (self.task)(me, (taken.max(start) - self.first_ticket) as usize);
        }
    }
}
