//! The kernels, workers and temporary memory with which something is computed.

use super::Temporaries;
use crate::error::Result;
use crate::tensors::{At, Output, Tensor};
use crate::threads::{Countdowns, Scratch, Solo, Step, Team};
use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use std::any::Any;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Below this cost, counted in floats streamed through a simple kernel, a barrier costs more than it saves.
const TASK_COST: usize = 16 << 10;
/// Tasks for each worker when there is plenty of work, so that fast cores can take over from slow ones.
const TASKS_PER_THREAD: usize = 8;

/// Quantises with the host's own search, if it has one for the type.
pub type Quantizer<'a> = dyn Fn(DType, &[f32], &mut [u8]) -> bool + Sync + 'a;

/// What something is computed with.
pub struct Context<'a> {
    /// The tier's loops.
    pub kernels: &'static dyn Kernels,
    pub team: &'a dyn Team,
    pub(super) quantizer: &'a Quantizer<'a>,
    temporaries: &'a Mutex<Temporaries>,
    /// The scopes that it is inside.
    depth: usize,
}

impl<'a> Context<'a> {
    /// One with no temporary tensor yet.
    #[inline]
    pub fn new(
        kernels: &'static dyn Kernels,
        team: &'a dyn Team,
        quantizer: &'a Quantizer<'a>,
        temporaries: &'a mut Mutex<Temporaries>,
    ) -> Self {
        let held = temporaries.get_mut().unwrap_or_else(PoisonError::into_inner);
        (held.used, held.depth) = (0, 0);
        held.spare.withdraw();
        Self { kernels, team, quantizer, temporaries, depth: 0 }
    }

    /// How many workers there are.
    #[inline]
    pub fn threads(&self) -> usize {
        self.team.threads()
    }

    /// Runs tasks `0..count` on any workers, in any order, and returns an error of any that failed. A single task
    /// runs on the caller. A task must not start tasks, except [within itself](Self::within_task).
    #[inline]
    pub fn tasks(&self, count: usize, task: impl Fn(usize, &mut Scratch) -> Result + Sync) -> Result {
        self.team.run(Step { threads: count.min(self.threads()), tasks: count }, &task)
    }

    /// Runs `work` on the calling thread, with a context whose tasks run in order.
    pub fn in_order(&self, work: impl FnOnce(&Context) -> Result + Send) -> Result {
        let work = Mutex::new(Some(work));
        self.tasks(1, |_, scratch| {
            let work = work.lock().unwrap_or_else(PoisonError::into_inner).take();
            work.map_or(Ok(()), |work| self.within_task(scratch, work))
        })
    }

    /// Runs `work` as part of a task, with a context whose tasks run in order on the task's worker.
    #[inline]
    pub fn within_task<R>(&self, scratch: &mut Scratch, work: impl FnOnce(&Context) -> R) -> R {
        scratch.with(|own, scratch| work(&Context::new(self.kernels, &Solo::new(scratch), self.quantizer, own)))
    }

    /// The items in each task, when `count` of them have some `cost` each, in floats streamed through a simple kernel.
    #[inline]
    fn task_len(&self, count: usize, cost: usize) -> usize {
        let worthwhile = count.saturating_mul(cost) / TASK_COST;
        if worthwhile < 2 || self.threads() == 1 {
            return count;
        }
        count.div_ceil(worthwhile.min(self.threads() * TASKS_PER_THREAD))
    }

    /// Splits `0..count` into ranges and runs them as tasks; little work stays on the caller. `cost` is one item's. The split
    /// depends on the number of workers, so results must not.
    #[inline]
    pub fn split(
        &self,
        count: usize,
        cost: usize,
        task: impl Fn(Range<usize>, &mut Scratch) -> Result + Sync,
    ) -> Result {
        let len = self.task_len(count, cost);
        let tasks = if len == count { count.min(1) } else { count.div_ceil(len) };
        self.tasks(tasks, |index, scratch| task(index * len..count.min((index + 1) * len), scratch))
    }

    /// Runs `work` with a context whose temporary tensors end with it. Until then, this one makes none.
    #[inline]
    pub fn scope<R>(&self, work: impl FnOnce(&Context) -> R) -> R {
        let mut held = self.innermost();
        let used = held.used;
        held.depth += 1;
        drop(held);
        let outcome = work(&Context { depth: self.depth + 1, ..*self });
        let mut held = self.held();
        (held.used, held.depth) = (used, self.depth);
        if self.depth == 0 {
            held.spare.withdraw();
        }
        outcome
    }

    /// A contiguous tensor with arbitrary contents.
    pub fn temporary(&self, dtype: DType, ne: At) -> Result<Output<'_>> {
        let tensor = self.innermost().next(dtype, ne)?;
        // SAFETY: the memory is the tensor's alone until this context's scope ends, and the output borrows the context.
        Ok(unsafe { Output::new(tensor, false) })
    }

    /// Lets the temporary tensors of this scope lie in some contiguous `room`, outside the `busy` tensors. It must be the
    /// outermost scope, and have none yet.
    ///
    /// # Safety
    /// Until the scope ends, that memory must be writable, and nothing else may use it.
    pub unsafe fn offer<'t>(
        &self,
        room: impl Iterator<Item = &'t Tensor<'t>>,
        busy: impl Iterator<Item = &'t Tensor<'t>>,
    ) {
        let mut held = self.innermost();
        assert_eq!([held.used, self.depth], [0, 1]);
        // SAFETY: the caller's promise.
        held.spare.offer(room.map(|tensor| unsafe { tensor.unbound() }), busy);
    }

    /// At least `count` countdowns. Each must be finished, or left untouched, unless the stage fails.
    pub fn countdowns(&self, count: usize) -> Countdowns {
        let countdowns = &mut self.held().countdowns;
        countdowns.take_if(|countdowns| countdowns.len() < count);
        countdowns.get_or_insert_with(|| Countdowns::new(count)).clone()
    }

    /// Lends a value of some type, as its last user left it.
    #[inline]
    pub fn with<T: Any + Default + Send, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.held().stash.take::<T>();
        let outcome = work(&mut value);
        self.held().stash.put(value);
        outcome
    }

    #[inline]
    fn held(&self) -> MutexGuard<'_, Temporaries> {
        self.temporaries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn innermost(&self) -> MutexGuard<'_, Temporaries> {
        let held = self.held();
        assert!(held.depth == self.depth, "a context was used inside one of its scopes");
        held
    }
}
