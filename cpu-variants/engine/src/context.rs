//! What an operator works with: kernels, threads, temporary tensors, and rows of any type as floats.

use crate::countdown::Countdowns;
use crate::spare::Spare;
use crate::team::Solo;
use crate::{Error, Host, Kernels, Result, Scratch, Team, Tensor};
use ggml_fat_formats::DType;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Below this cost, counted in floats streamed through a simple kernel, a hand-off costs more than it saves.
const TASK_COST: usize = 16 << 10;
/// Tasks for each thread when there is plenty of work, so that fast cores can take over from slow ones.
const TASKS_PER_THREAD: usize = 8;

/// Memory for the temporary tensors of the stage being computed.
#[derive(Default)]
pub(crate) struct Temporaries {
    slots: Vec<Scratch>,
    used: usize,
    spare: Spare,
    countdowns: Option<Countdowns>,
}

impl Temporaries {
    /// The bytes that are kept for the next stage.
    pub fn bytes(&self) -> usize {
        self.slots.iter().map(Scratch::bytes).sum()
    }

    /// Forgets what a failed stage left half done.
    pub fn abandon(&mut self) {
        self.countdowns = None;
    }
}

/// What an operator works with.
pub(crate) struct Context<'a> {
    /// The tier's loops.
    pub kernels: &'static dyn Kernels,
    pub host: &'a dyn Host,
    /// Whether the node's result shares memory with a source.
    pub in_place: bool,
    pub team: &'a dyn Team,
    pub temporaries: Mutex<Temporaries>,
}

impl Context<'_> {
    /// How many threads may work at once.
    #[inline]
    pub fn threads(&self) -> usize {
        self.team.threads()
    }

    /// Runs tasks `0..count` on any threads, in any order, and returns an error of any that failed. A single task
    /// runs on the caller. A task must not start tasks.
    #[inline]
    pub fn tasks(&self, count: usize, task: impl Fn(usize, &mut Scratch) -> Result + Sync) -> Result {
        self.team.run(count.min(self.threads()), count, &task)
    }

    /// Runs one node's `work`, whose result does or does not share memory with what it reads. Its temporary tensors end
    /// with it.
    #[inline]
    pub fn lend(&self, in_place: bool, work: impl FnOnce(&Self) -> Result) -> Result {
        let mut held = self.held();
        let used = held.used;
        let context = Self { in_place, temporaries: Mutex::new(std::mem::take(&mut *held)), ..*self };
        let outcome = work(&context);
        *held = Temporaries { used, ..context.temporaries.into_inner().unwrap_or_else(PoisonError::into_inner) };
        outcome
    }

    /// The same threads, for a step whose result does or does not share memory with what it reads.
    #[inline]
    pub fn with_overlap(&self, in_place: bool) -> Self {
        Self { in_place, temporaries: Mutex::default(), ..*self }
    }

    /// Runs `work` on the calling thread, with a context whose tasks run in order.
    pub fn in_order(&self, work: impl Fn(&Context) -> Result + Sync) -> Result {
        self.tasks(1, |_, scratch| self.within_task(scratch, &work))
    }

    /// Runs `work` as part of a task, with a context whose tasks run in order on the task's thread.
    pub fn within_task(&self, scratch: &mut Scratch, work: impl FnOnce(&Context) -> Result) -> Result {
        work(&Context { team: &Solo::new(scratch), temporaries: Mutex::default(), ..*self })
    }

    /// Splits `0..count` into ranges and runs them as tasks. `cost` is one item's work, in floats streamed through a
    /// simple kernel; little work stays on the caller. The split depends on the number of threads, so results must not.
    #[inline]
    pub fn split(
        &self,
        count: usize,
        cost: usize,
        task: impl Fn(Range<usize>, &mut Scratch) -> Result + Sync,
    ) -> Result {
        let worthwhile = count.saturating_mul(cost) / TASK_COST;
        if worthwhile < 2 || self.threads() == 1 {
            return self.tasks(count.min(1), |_, scratch| task(0..count, scratch));
        }
        let size = count.div_ceil(worthwhile.min(self.threads() * TASKS_PER_THREAD));
        self.tasks(count.div_ceil(size), |index, scratch| task(index * size..count.min((index + 1) * size), scratch))
    }

    /// A contiguous tensor with arbitrary contents that all tasks can share. It must not outlive the node.
    pub fn temporary(&self, dtype: DType, ne: [usize; 4]) -> Result<Tensor> {
        let nb = Tensor::packed_strides(dtype, ne);
        let mut temporaries = self.held();
        let number = temporaries.used;
        temporaries.used += 1;
        if let Some(tensor) = temporaries.spare.lend(number, dtype, ne) {
            return Ok(tensor);
        }
        let slot = number - temporaries.spare.tenants();
        if slot == temporaries.slots.len() {
            temporaries.slots.push(Scratch::default());
        }
        let [memory] = temporaries.slots[slot].floats([nb[3].saturating_mul(ne[3]).div_ceil(4)])?;
        // SAFETY: the memory is large enough, and its slot is not used again until the node is done.
        unsafe { Tensor::new(memory.as_mut_ptr().cast(), dtype, ne.map(|n| n as i64), nb) }
    }

    /// Lets the stage's temporary tensors, of which there are none yet, lie in [spare](Spare) memory.
    pub fn offer<'t>(&self, room: impl Iterator<Item = &'t Tensor>, busy: impl Iterator<Item = &'t Tensor>) {
        self.held().spare.offer(room, busy);
    }

    /// Ends the life of every temporary tensor, so that its memory serves the next.
    pub fn release_temporaries(&self) {
        let mut held = self.held();
        held.used = 0;
        held.spare.withdraw();
    }

    /// Ends the life of the newest temporary tensor.
    pub fn release_temporary(&self) {
        self.held().used -= 1;
    }

    /// At least `count` countdowns. Each must be finished, or left untouched, unless the stage fails.
    pub fn countdowns(&self, count: usize) -> Countdowns {
        let countdowns = &mut self.held().countdowns;
        countdowns.take_if(|countdowns| countdowns.len() < count);
        countdowns.get_or_insert_with(|| Countdowns::new(count)).clone()
    }

    fn held(&self) -> MutexGuard<'_, Temporaries> {
        self.temporaries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads `out.len()` elements along a row from `at` on, whatever the type and stride. For a quantised type they
    /// must be whole blocks.
    #[inline]
    pub fn read(&self, from: &Tensor, at: [usize; 4], out: &mut [f32]) {
        let dtype = from.dtype;
        if from.has_packed_rows() {
            self.kernels.decode(dtype, from.bytes(from.offset(at), dtype.row_bytes(out.len())), out);
        } else {
            read_strided(from, at, out);
        }
    }

    /// Like [`read`](Self::read), but borrows the tensor's own floats where it can, and leaves `buffer` alone.
    #[inline]
    pub fn borrow<'b>(&self, from: &'b Tensor, at: [usize; 4], buffer: &'b mut [f32]) -> &'b [f32] {
        from.floats(at, buffer.len()).unwrap_or_else(|| {
            self.read(from, at, buffer);
            buffer
        })
    }

    /// Writes `values` along a row from `at` on, whatever the type and stride.
    #[inline]
    pub fn write(&self, to: &Tensor, at: [usize; 4], values: &[f32]) -> Result {
        if to.has_packed_rows() {
            let (offset, len) = (to.offset(at), to.dtype.row_bytes(values.len()));
            let (start, from) = (to.address() + offset, values.as_ptr().addr());
            assert!(start + len <= from || from + size_of_val(values) <= start, "values that lie where they go");
            // SAFETY: the run is this task's, `values` is apart from it, and the borrow ends here.
            return self.encode(to.dtype, values, unsafe { to.bytes_mut(offset, len) });
        }
        self.write_strided(to, at, values)
    }

    /// Lets `fill` compute `buffer.len()` elements of the node's result: straight into it if that is safe, else into
    /// `buffer`, which is written once `fill` has returned. So `fill` may borrow sources even if the node is in place.
    #[inline]
    pub fn produce(&self, dst: &Tensor, at: [usize; 4], buffer: &mut [f32], fill: impl FnOnce(&mut [f32])) -> Result {
        if !self.in_place
            // SAFETY: the run is this task's, and no source shares memory with the result.
            && let Some(out) = unsafe { dst.floats_mut(at, buffer.len()) }
        {
            fill(out);
            return Ok(());
        }
        fill(buffer);
        self.write(dst, at, buffer)
    }

    fn encode(&self, dtype: DType, values: &[f32], bytes: &mut [u8]) -> Result {
        if dtype.quantizer_is_search() && self.host.quantize(dtype, values, bytes) {
            return Ok(());
        }
        if !dtype.can_quantize() {
            return Err(Error::Unsupported("a result type that has a quantiser"));
        }
        self.kernels.encode(dtype, values, bytes);
        Ok(())
    }

    fn write_strided(&self, to: &Tensor, [i0, i1, i2, i3]: [usize; 4], values: &[f32]) -> Result {
        let dtype = to.dtype;
        for (i, block) in (i0..).step_by(dtype.block_len()).zip(values.chunks(dtype.block_len())) {
            if dtype.is_quantized() {
                // SAFETY: the block is this task's, and the borrow ends here.
                self.encode(dtype, block, unsafe { to.bytes_mut(to.offset([i, i1, i2, i3]), dtype.block_bytes()) })?;
            } else {
                to.set_f32([i, i1, i2, i3], block[0]);
            }
        }
        Ok(())
    }
}

fn read_strided(from: &Tensor, [i0, i1, i2, i3]: [usize; 4], out: &mut [f32]) {
    let dtype = from.dtype;
    if dtype.is_quantized() {
        for (i, block) in (i0..).step_by(dtype.block_len()).zip(out.chunks_mut(dtype.block_len())) {
            dtype.dequantize(from.bytes(from.offset([i, i1, i2, i3]), dtype.block_bytes()), block);
        }
    } else {
        for (i, value) in (i0..).zip(out) {
            *value = from.get_f32([i, i1, i2, i3]);
        }
    }
}
