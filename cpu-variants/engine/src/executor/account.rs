//! What planning and computing a graph took.

use crate::error::{Outcome, Result};
use crate::plan::Plan;
use crate::threads::{Step, Steps, Task, Team};
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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
    /// Its barriers: how often the workers waited for each other.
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

/// A team that keeps an account of each stage.
pub struct Counted<'a> {
    team: &'a dyn Team,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    ended: Vec<Spent>,
    present: Spent,
    /// When the present stage began.
    since: Instant,
}

impl<'a> Counted<'a> {
    pub fn new(team: &'a dyn Team) -> Self {
        Self { team, ledger: Ledger { ended: Vec::new(), present: Spent::default(), since: Instant::now() }.into() }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the account so far, and starts the first stage.
    pub fn restart(&self) -> Vec<Spent> {
        std::mem::replace(
            &mut *self.ledger(),
            Ledger { ended: Vec::new(), present: Spent::default(), since: Instant::now() },
        )
        .ended
    }

    /// Notes a step of the present stage.
    pub fn note(&self, step: Step) {
        self.ledger().present.waits += usize::from(step.threads > 1);
    }

    /// Ends some stages that were computed together. The last is charged for all.
    pub fn end_stages(&self, count: usize) {
        let (Ledger { ended, present, since }, now) = (&mut *self.ledger(), Instant::now());
        ended.resize_with(ended.len() + count - 1, Spent::default);
        ended.push(Spent { time: now - std::mem::replace(since, now), ..std::mem::take(present) });
    }
}

impl Team for Counted<'_> {
    fn threads(&self) -> usize {
        self.team.threads()
    }

    fn homes(&self) -> &[usize] {
        self.team.homes()
    }

    fn portion(&self, worker: usize) -> f64 {
        self.team.portion(worker)
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        self.team.walk(steps)
    }

    fn run(&self, step: Step, task: &Task) -> Result {
        self.note(step);
        self.team.run(step, task)
    }

    fn place(&self, runs: &[&[u8]], home: usize) -> std::io::Result<()> {
        self.team.place(runs, home)
    }

    fn uses(&self, kernel: &'static str) {
        let kernels = &mut self.ledger().present.kernels;
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
    }

    fn reads(&self, addresses: Range<usize>) {
        self.team.reads(addresses);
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
