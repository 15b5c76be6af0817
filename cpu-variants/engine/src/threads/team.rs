//! The workers that compute one graph, as the layers above see them.

use super::{Scratch, Step};
use crate::error::{Failure, Outcome, Result};
use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// Does the task of some number, with its worker's memory.
pub type Task<'a> = dyn Fn(usize, &mut Scratch) -> Result + Sync + 'a;

/// Steps that the workers take one after another, with a barrier between each and the next.
pub trait Steps: Sync {
    /// How many there are: at least one.
    fn count(&self) -> usize;

    /// The size of one. It has at least one task.
    fn step(&self, step: usize) -> Step;

    /// Does a task. `is_first` says that `scratch` has served no other task of this step. A task must not start tasks.
    fn run(&self, step: usize, task: usize, is_first: bool, scratch: &mut Scratch) -> Result;

    /// Ends a step, on the worker that finished its last task.
    fn close(&self, _step: usize, _scratch: &mut Scratch) -> Result {
        Ok(())
    }

    /// Lets the calling thread stop the walk, when it sees that steps have ended.
    fn watch(&self) -> Result {
        Ok(())
    }
}

/// Runs tasks. A [`Pool`](super::Pool) gives one for each graph; a benchmark may bring one that describes a machine.
pub trait Team: Sync {
    /// How many workers there are.
    fn threads(&self) -> usize;

    /// The first worker on each of the machine's NUMA nodes. It starts with 0.
    fn homes(&self) -> &[usize] {
        &[0]
    }

    /// The fraction of a product that the workers before this one should take, when all of them work on it.
    fn portion(&self, worker: usize) -> f64 {
        worker as f64 / self.threads() as f64
    }

    /// Takes the steps, up to the first that fails. The failure has that step's number in place of a node's.
    fn walk(&self, steps: &dyn Steps) -> Outcome;

    /// Takes one step.
    fn run(&self, step: Step, task: &Task) -> Result {
        if step.tasks == 0 { Ok(()) } else { self.walk(&One(step, task)).map_err(|failure| failure.error) }
    }

    /// Moves some memory to a NUMA node, unless the user wants it left. A call is costly, however little it moves.
    fn place(&self, _runs: &[&[u8]], _home: usize) -> io::Result<()> {
        Ok(())
    }

    /// Hears the name of a micro-kernel that is about to be used.
    fn uses(&self, _kernel: &'static str) {}

    /// Hears, on a task's thread, the addresses of the weights that it multiplies.
    fn reads(&self, _addresses: Range<usize>) {}
}

struct One<'a>(Step, &'a Task<'a>);

impl Steps for One<'_> {
    fn count(&self) -> usize {
        1
    }

    fn step(&self, _: usize) -> Step {
        self.0
    }

    fn run(&self, _: usize, task: usize, _: bool, scratch: &mut Scratch) -> Result {
        self.1(task, scratch)
    }
}

/// Does every task of every step, in order, on the calling thread.
pub fn walk_alone(steps: &dyn Steps, scratch: &mut Scratch) -> Outcome {
    (0..steps.count()).try_for_each(|step| {
        let done = (0..steps.step(step).tasks).try_for_each(|task| steps.run(step, task, task == 0, scratch));
        done.and_then(|()| steps.close(step, scratch))
            .and_then(|()| steps.watch())
            .map_err(|error| Failure { node: step, error })
    })
}

/// The calling thread alone, with the memory that it holds for a task.
pub struct Solo<'a>(Mutex<&'a mut Scratch>);

impl<'a> Solo<'a> {
    pub fn new(scratch: &'a mut Scratch) -> Self {
        Self(Mutex::new(scratch))
    }
}

impl Team for Solo<'_> {
    fn threads(&self) -> usize {
        1
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        walk_alone(steps, &mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn run(&self, step: Step, task: &Task) -> Result {
        let mut scratch = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (0..step.tasks).try_for_each(|index| task(index, &mut scratch))
    }
}
