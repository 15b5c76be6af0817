//! The threads that compute one graph, as operators see them.

use crate::{Result, Scratch};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// Does the task of some number, with its thread's working memory.
pub type Task<'a> = dyn Fn(usize, &mut Scratch) -> Result + Sync + 'a;

/// Runs tasks. A [`Pool`](crate::Pool) gives one for each graph; a benchmark may bring one that describes a machine.
pub trait Team: Sync {
    /// How many threads may work at once.
    fn threads(&self) -> usize;

    /// The number of the first thread of each group that shares a cache and a node. It starts with 0.
    fn groups(&self) -> &[usize] {
        &[0]
    }

    /// Runs tasks `0..count` on as many threads as there are tasks for, each starting on its own [`share`]. It returns
    /// when all have ended, with the error of any that failed. A task must not start tasks.
    fn run(&self, count: usize, task: &Task) -> Result;
}

/// The part of `0..count` that belongs to one of several threads.
#[inline]
pub fn share(count: usize, thread: usize, threads: usize) -> Range<usize> {
    count * thread / threads..count * (thread + 1) / threads
}

/// The calling thread alone, with working memory that it already holds. It runs tasks in order.
pub(crate) struct Solo<'a>(Mutex<&'a mut Scratch>);

impl<'a> Solo<'a> {
    pub fn new(scratch: &'a mut Scratch) -> Self {
        Self(Mutex::new(scratch))
    }
}

impl Team for Solo<'_> {
    fn threads(&self) -> usize {
        1
    }

    fn run(&self, count: usize, task: &Task) -> Result {
        let mut scratch = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (0..count).try_for_each(|index| task(index, &mut scratch))
    }
}
