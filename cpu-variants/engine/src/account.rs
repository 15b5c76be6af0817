//! What planning and computing a graph took.

use crate::{Plan, Result, Task, Team, Tensor};
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// What planning and computing a graph took. It prints as a line for the graph, and one for each stage.
pub struct Account<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// The threads that it had.
    pub threads: usize,
    /// From [`Engine::begin`](crate::Engine::begin) to the last node, which includes the host's time to give them.
    pub reading: Duration,
    /// From there until the stages were up to date.
    pub planning: Duration,
    /// What each stage that ran took.
    pub stages: Vec<Spent>,
}

/// What one stage took.
#[derive(Default)]
pub struct Spent {
    /// How often its threads waited for each other.
    pub waits: usize,
    /// Its time.
    pub time: Duration,
    /// The micro-kernels of its products.
    pub kernels: Vec<&'static str>,
}

impl fmt::Display for Account<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plan, threads, reading, planning, stages } = self;
        let (nodes, revision) = (plan.nodes().len(), format!("{:?}", plan.revision()).to_lowercase());
        let [reading, planning] = [reading, planning].map(Duration::as_nanos);
        writeln!(
            f,
            "graph nodes={nodes} threads={threads} plan={revision} reading_ns={reading} planning_ns={planning}"
        )?;
        let mut stages = stages.iter().zip(plan.stages());
        stages.try_for_each(|(Spent { waits, time, kernels }, stage)| {
            let kernels = if kernels.is_empty() { String::new() } else { format!(" kernel={}", kernels.join(",")) };
            writeln!(f, "stage waits={waits} ns={}{kernels} {}", time.as_nanos(), plan.describe(stage))
        })
    }
}

/// A team, with a note of what the present stage has asked of it.
pub(crate) struct Counted<'a> {
    pub team: &'a dyn Team,
    pub spent: Mutex<Spent>,
}

impl Counted<'_> {
    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends a stage that took some time.
    pub fn take(&self, time: Duration) -> Spent {
        Spent { time, ..std::mem::take(&mut *self.spent()) }
    }
}

impl Team for Counted<'_> {
    fn threads(&self) -> usize {
        self.team.threads()
    }

    fn homes(&self) -> &[usize] {
        self.team.homes()
    }

    fn stake(&self, thread: usize) -> f64 {
        self.team.stake(thread)
    }

    fn run(&self, threads: usize, count: usize, task: &Task) -> Result {
        self.spent().waits += usize::from(threads > 1);
        self.team.run(threads, count, task)
    }

    fn place(&self, runs: &[&[u8]], home: usize) -> std::io::Result<()> {
        self.team.place(runs, home)
    }

    fn uses(&self, kernel: &'static str) {
        let kernels = &mut self.spent().kernels;
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
    }

    fn reads(&self, weights: &Tensor, matrix: [usize; 2], rows: Range<usize>) {
        self.team.reads(weights, matrix, rows);
    }
}

impl Account<'_> {
    /// The time of each stage that ran.
    pub fn times(&self) -> impl Iterator<Item = Duration> {
        self.stages.iter().map(|stage| stage.time)
    }

    /// The micro-kernels that a stage used.
    pub fn kernels(&self, stage: usize) -> &[&'static str] {
        self.stages.get(stage).map_or(&[], |stage| &stage.kernels)
    }
}
