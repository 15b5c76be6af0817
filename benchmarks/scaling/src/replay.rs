//! Putting recorded tasks on a machine's threads, with a price on each cache line that threads pass to each other.

use crate::{Job, Machine};
use ggml_fat_engine::{Team, share, tree};
use std::collections::BTreeMap;
use std::ops::Range;

/// The threads that share a level 3 cache.
const NEIGHBOURS: usize = 8;
/// The nanoseconds that a cache line takes between two of those, and between any others.
const NEAR: f64 = 40.0;
const FAR: f64 = 110.0;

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
pub fn replay(jobs: &[Job], machine: &Machine) -> Replayed {
    let mut total = Replayed::default();
    for job in jobs {
        total.time += job.before + Replay { job, machine }.run(&mut total.bytes);
        total.waits += usize::from(job.threads > 1);
    }
    total
}

struct Replay<'a> {
    job: &'a Job,
    machine: &'a Machine,
}

/// A counter of finished tasks, on a line that one worker has at a time.
#[derive(Default)]
struct Counter {
    done: usize,
    free_from: f64,
}

impl Replay<'_> {
    fn worker(&self, rank: usize) -> usize {
        tree::worker(rank, self.job.threads, self.machine.threads())
    }

    fn home(&self, rank: usize) -> usize {
        tree::home(self.worker(rank), self.machine.homes())
    }

    fn line(&self, a: usize, b: usize) -> f64 {
        if self.worker(a) / NEIGHBOURS == self.worker(b) / NEIGHBOURS { NEAR } else { FAR }
    }

    fn tasks(&self, ranks: &Range<usize>) -> Range<usize> {
        let own = |rank| share(self.job.tasks.len(), rank, self.job.threads);
        own(ranks.start).start..own(ranks.end - 1).end
    }

    /// When a rank starts on its tasks. The opener takes the notice's line from its readers, the caches that have it then double with each
    /// transfer, a neighbour passes it on, and the first claim takes a line back from a partner.
    fn start(&self, rank: usize) -> f64 {
        let caches_before = self.worker(rank) / NEIGHBOURS;
        self.line(0, self.job.threads - 1)
            + FAR * f64::from((caches_before + 1).next_power_of_two().ilog2())
            + 2.0 * NEAR
    }

    /// Adds tasks of a share to the counters, from some time on. Gives the time after that.
    fn count(&self, counters: &mut BTreeMap<[usize; 2], Counter>, share: usize, mut done: usize, mut time: f64) -> f64 {
        for (level, ranks) in tree::groups(share, self.job.threads).enumerate() {
            let (counter, total) = (counters.entry([level, ranks.start]).or_default(), self.tasks(&ranks).len());
            time = time.max(counter.free_from) + self.line(ranks.start, ranks.end - 1);
            *counter = Counter { done: counter.done + done, free_from: time };
            if counter.done < total {
                break;
            }
            done = total;
        }
        time
    }

    fn run(&self, bytes: &mut [usize; 2]) -> f64 {
        let (threads, own) = (self.job.threads, |rank| self.tasks(&(rank..rank + 1)));
        let mut clocks: Vec<f64> = (0..threads).map(|rank| if threads > 1 { self.start(rank) } else { 0.0 }).collect();
        let mut shares: Vec<Range<usize>> = (0..threads).map(own).collect();
        // The shares that each rank will still look at, last first, and how many tasks it has done of the last.
        let sources =
            |rank: usize| tree::partners(rank, threads).collect::<Vec<_>>().into_iter().rev().chain([rank]).collect();
        let (mut sources, mut done): (Vec<Vec<usize>>, _) = ((0..threads).map(sources).collect(), vec![0; threads]);
        let (mut counters, mut end) = (BTreeMap::new(), 0_f64);
        while let Some(rank) =
            (0..threads).filter(|&rank| !sources[rank].is_empty()).min_by(|&a, &b| clocks[a].total_cmp(&clocks[b]))
        {
            let Some(other) = sources[rank].pop() else { break };
            let abroad = self.home(other) != self.home(rank);
            clocks[rank] += if other == rank { 0.0 } else { self.line(rank, other) };
            if shares[other].len() > if abroad { tree::left_abroad(own(other).len()) } else { 0 } {
                let work = self.job.tasks[shares[other].start];
                shares[other].start += 1;
                sources[rank].push(other);
                (clocks[rank], done[rank]) = (clocks[rank] + work.time, done[rank] + 1);
                let all: usize = work.bytes.iter().sum();
                *bytes = [bytes[0] + all, bytes[1] + all - work.bytes[self.home(rank)]];
            } else if done[rank] > 0 {
                if threads > 1 {
                    clocks[rank] = self.count(&mut counters, other, std::mem::take(&mut done[rank]), clocks[rank]);
                }
                end = end.max(clocks[rank]);
            }
        }
        // At the end of a walk, the closer takes the notice's line, and then the caller does.
        end + if self.job.ends_walk && threads > 1 { 2.0 * self.line(0, threads - 1) } else { 0.0 }
    }
}
