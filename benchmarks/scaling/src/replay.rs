//! Putting recorded tasks on a machine's threads, with a price on each cache line that threads pass to each other.

use crate::{Job, Machine};
use ggml_fat_engine::{Team, share, tree};
use std::ops::Range;

/// The threads that share a level 3 cache.
const NEIGHBOURS: usize = 8;
/// The nanoseconds that a cache line takes between two of those, and between any others.
const NEAR: f64 = 40.0;
const FAR: f64 = 110.0;

/// How a job reaches the threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Design {
    /// Down a tree and back up. An offer costs its maker a line, and arrives two lines later. A look at a partner's
    /// tasks costs one, and the news that a thread has finished costs two.
    Tree,
    /// As in release 0.1.0: the caller passes over all the workers twice before the job and once after it, at a line
    /// each. A thread takes tasks from any other, here at no cost.
    Flat,
}

/// What some jobs came to.
#[derive(Clone, Copy, Default)]
pub struct Replayed {
    /// In nanoseconds.
    pub time: f64,
    /// The jobs that had more than one thread.
    pub waits: usize,
    /// The bytes of weights that were read, and those of them that were on another node.
    pub bytes: [usize; 2],
}

/// Replays jobs one after another.
pub fn replay(jobs: &[Job], machine: &Machine, design: Design) -> Replayed {
    let mut total = Replayed::default();
    for job in jobs {
        let time = Replay { job, machine, design }.run(&mut total.bytes);
        total.time += job.before + time;
        total.waits += usize::from(job.threads > 1);
    }
    total
}

struct Replay<'a> {
    job: &'a Job,
    machine: &'a Machine,
    design: Design,
}

impl Replay<'_> {
    fn seat(&self, rank: usize) -> usize {
        tree::seat(rank, self.job.threads, self.machine.threads())
    }

    fn home(&self, rank: usize) -> usize {
        tree::home(self.seat(rank), self.machine.homes())
    }

    fn line(&self, a: usize, b: usize) -> f64 {
        if self.seat(a) / NEIGHBOURS == self.seat(b) / NEIGHBOURS { NEAR } else { FAR }
    }

    /// The caller's pass over the workers up to one.
    fn pass(&self, last: usize) -> f64 {
        (1..=last).map(|worker| self.line(0, worker)).sum()
    }

    /// When each rank starts on its tasks.
    fn starts(&self) -> Vec<f64> {
        let threads = self.job.threads;
        if self.design == Design::Flat {
            let start = |rank| self.pass(threads - 1) + self.pass(if rank == 0 { threads - 1 } else { rank });
            return (0..threads).map(start).collect();
        }
        let mut clocks = vec![0.0; threads];
        for rank in 0..threads {
            for led in tree::led(rank, threads).rev() {
                clocks[rank] += self.line(rank, led);
                clocks[led] = clocks[rank] + 2.0 * self.line(rank, led);
            }
        }
        clocks
    }

    fn run(&self, bytes: &mut [usize; 2]) -> f64 {
        let (threads, is_tree, mut clocks) = (self.job.threads, self.design == Design::Tree, self.starts());
        let own = |rank| share(self.job.tasks.len(), rank, threads);
        let mut shares: Vec<Range<usize>> = (0..threads).map(own).collect();
        // The shares that each rank will still look at, last first.
        let sources = |rank: usize| {
            let others: Vec<_> = if is_tree {
                tree::partners(rank, threads).collect()
            } else {
                (1..threads).map(|step| (rank + step) % threads).collect()
            };
            others.into_iter().rev().chain([rank]).collect()
        };
        let mut sources: Vec<Vec<usize>> = (0..threads).map(sources).collect();
        while let Some(rank) =
            (0..threads).filter(|&rank| !sources[rank].is_empty()).min_by(|&a, &b| clocks[a].total_cmp(&clocks[b]))
        {
            let Some(other) = sources[rank].pop() else { break };
            let abroad = is_tree && self.home(other) != self.home(rank);
            clocks[rank] += if is_tree && other != rank { self.line(rank, other) } else { 0.0 };
            if shares[other].len() > if abroad { tree::left_abroad(own(other).len()) } else { 0 } {
                let work = self.job.tasks[shares[other].start];
                shares[other].start += 1;
                sources[rank].push(other);
                clocks[rank] += work.time;
                let all: usize = work.bytes.iter().sum();
                *bytes = [bytes[0] + all, bytes[1] + all - work.bytes[self.home(rank)]];
            }
        }
        if !is_tree {
            return clocks.into_iter().fold(0.0, f64::max) + self.pass(threads - 1);
        }
        for rank in (0..threads).rev() {
            for led in tree::led(rank, threads) {
                clocks[rank] = (clocks[rank] + self.line(rank, led)).max(clocks[led] + 2.0 * self.line(rank, led));
            }
        }
        clocks[0]
    }
}
