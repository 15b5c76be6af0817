//! A team that has any number of threads on paper, and runs all their tasks on the caller.

use ggml_fat_engine::{Failure, Outcome, Result, Scratch, Step, Steps, Team, share};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

/// The most nodes that a machine has.
const NODES: usize = 4;

/// What one task did.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// Its time in nanoseconds.
    pub time: f64,
    /// The bytes of weights that it read from each node's memory.
    pub bytes: [usize; NODES],
}

/// The tasks of one step.
#[derive(Clone, Default)]
pub struct Job {
    /// The nanoseconds that one worker had spent alone since the job before.
    pub before: f64,
    /// How many threads it was for.
    pub threads: usize,
    /// The tasks.
    pub tasks: Vec<Work>,
    /// Whether the caller goes on alone after it.
    pub ends_walk: bool,
}

/// A machine whose nodes have equal cores.
pub struct Machine {
    threads: usize,
    homes: Vec<usize>,
    /// The jobs so far, and when the last one ended.
    jobs: Mutex<(Vec<Job>, Instant)>,
    scratch: Mutex<Scratch>,
    /// From the start of each run of memory that was placed, its node.
    places: Mutex<BTreeMap<usize, (usize, usize)>>,
    /// What the present task has read.
    read: Mutex<Vec<Range<usize>>>,
}

impl Machine {
    /// So many threads, on up to four nodes.
    pub fn new(threads: usize, nodes: usize) -> Self {
        let homes = (0..nodes).map(|node| share(threads, node, nodes).start).collect();
        let (scratch, places, read) = Default::default();
        Self { threads, homes, jobs: Mutex::new((Vec::new(), Instant::now())), scratch, places, read }
    }

    /// The jobs that `compute` gives the team, and an empty one after them.
    pub fn record(&self, compute: impl FnOnce()) -> Vec<Job> {
        *self.jobs.lock().unwrap() = (Vec::new(), Instant::now());
        compute();
        self.read.lock().unwrap().clear();
        let (jobs, ended) = &mut *self.jobs.lock().unwrap();
        jobs.push(Job { before: ended.elapsed().as_nanos() as f64, threads: 1, ..Job::default() });
        std::mem::take(jobs)
    }

    /// Times a step's tasks. The last worker goes first, so that none profits from what its neighbour prefetched past
    /// its own rows.
    fn take(&self, steps: &dyn Steps, step: usize, scratch: &mut Scratch) -> Result {
        let Step { threads, tasks: count } = steps.step(step);
        // Timing each of the caller's small steps would add much to them.
        if threads <= 1 && self.threads > 1 {
            return (0..count).try_for_each(|index| steps.run(step, index, index == 0, scratch));
        }
        let (jobs, ended) = &mut *self.jobs.lock().unwrap();
        let (before, mut tasks) = (ended.elapsed().as_nanos() as f64, vec![Work::default(); count]);
        for own in (0..threads).rev().map(|thread| share(count, thread, threads)) {
            for index in own.clone() {
                let start = Instant::now();
                steps.run(step, index, index == own.start, scratch)?;
                tasks[index] = Work { time: start.elapsed().as_nanos() as f64, bytes: self.take_reads() };
            }
        }
        jobs.push(Job { before, threads: threads.max(1), tasks, ends_walk: step + 1 == steps.count() });
        *ended = Instant::now();
        Ok(())
    }

    /// Memory that was never placed is on node 0, where a program that loads its weights leaves them.
    fn take_reads(&self) -> [usize; NODES] {
        let (mut bytes, places) = ([0; NODES], self.places.lock().unwrap());
        for read in self.read.lock().unwrap().drain(..) {
            bytes[0] += read.len();
            for (&start, &(end, node)) in places.range(..read.end).rev().take_while(|(_, place)| place.0 > read.start) {
                let len = end.min(read.end) - start.max(read.start);
                bytes[0] -= len;
                bytes[node] += len;
            }
        }
        bytes
    }
}

impl Team for Machine {
    fn threads(&self) -> usize {
        self.threads
    }

    fn homes(&self) -> &[usize] {
        &self.homes
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        let scratch = &mut *self.scratch.lock().unwrap();
        (0..steps.count()).try_for_each(|step| {
            let done =
                self.take(steps, step, scratch).and_then(|()| steps.close(step, scratch)).and_then(|()| steps.watch());
            done.map_err(|error| Failure { node: step, error })
        })
    }

    fn place(&self, runs: &[&[u8]], home: usize) -> std::io::Result<()> {
        let runs = runs.iter().map(|run| run.as_ptr_range());
        self.places.lock().unwrap().extend(runs.map(|run| (run.start.addr(), (run.end.addr(), home))));
        Ok(())
    }

    fn reads(&self, addresses: Range<usize>) {
        self.read.lock().unwrap().push(addresses);
    }
}
