//! The threads that compute one graph, as operators see them.

use crate::{Result, Scratch, Tensor};
use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// Does the task of some number, with its thread's working memory.
pub type Task<'a> = dyn Fn(usize, &mut Scratch) -> Result + Sync + 'a;

/// Runs tasks. A [`Pool`](crate::Pool) gives one for each graph; a benchmark may bring one that describes a machine.
pub trait Team: Sync {
    /// How many threads may work at once.
    fn threads(&self) -> usize;

    /// The first thread on each of the machine's nodes. It starts with 0.
    fn homes(&self) -> &[usize] {
        &[0]
    }

    /// The fraction of a product that the threads before this one should take, when all of them work on it.
    fn stake(&self, thread: usize) -> f64 {
        thread as f64 / self.threads() as f64
    }

    /// Runs tasks `0..count` on so many of the threads, each starting on its own [`share`]. It returns when all have
    /// ended, with the error of any that failed. A task must not start tasks.
    fn run(&self, threads: usize, count: usize, task: &Task) -> Result;

    /// Moves some memory to a node, unless the user wants it left. A call is costly, however little it moves.
    fn place(&self, _runs: &[&[u8]], _home: usize) -> io::Result<()> {
        Ok(())
    }

    /// Hears the name of a micro-kernel that is about to be used.
    fn uses(&self, _kernel: &'static str) {}

    /// Hears, on a task's thread, which rows of a matrix it multiplies.
    fn reads(&self, _weights: &Tensor, _matrix: [usize; 2], _rows: Range<usize>) {}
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

    fn run(&self, _: usize, count: usize, task: &Task) -> Result {
        let mut scratch = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (0..count).try_for_each(|index| task(index, &mut scratch))
    }
}
