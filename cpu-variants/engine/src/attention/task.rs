//! One task: a run of queries through a run of keys.

use super::mask::{self, Cover};
use super::plan::{MAX_PANELS, Plan, Task};
use super::problem::Problem;
use super::result::Results;
use crate::{Context, Error, Result, Scratch, Tensor};
use bytemuck::{cast_slice, cast_slice_mut};
use ggml_fat_formats::DType;
use ggml_fat_kernels::attention::{Queries, ROW_TYPES, Rows, TILE, Tile};
use ggml_fat_kernels::panel::PANEL_STEP;
use std::ops::Range;

pub fn run(
    problem: &Problem,
    plan: &Plan,
    task: &Task,
    results: &Results,
    context: &Context,
    scratch: &mut Scratch,
) -> Result {
    let (kernels, width, [key_len, value_len]) = (context.kernels, plan.width, plan.lens);
    let (calls, longest) = (task.len.div_ceil(width), key_len.max(value_len).max(TILE));
    let padded = calls * width;
    let mut caches =
        [(problem.k, key_len), (problem.v, value_len)].map(|(t, len)| Cache::new(problem, plan, task, t, len));
    let [q, max, sum, out, offsets, keys, values, scores, rows, bias, buffer] = scratch.floats([
        padded * key_len,
        padded,
        padded,
        padded * value_len,
        2 * task.len,
        caches[0].buffer_len(),
        caches[1].buffer_len(),
        width * TILE,
        width * longest,
        width * TILE,
        longest,
    ])?;
    let queries_of = |call: usize| call * width..task.len.min((call + 1) * width);

    for (call, q) in q.chunks_exact_mut(width * key_len).enumerate() {
        let to = if plan.panels { &mut rows[..q.len()] } else { &mut *q };
        to.fill(0.0);
        for (query, to) in queries_of(call).map(|index| task.query(index)).zip(to.chunks_exact_mut(key_len)) {
            let from =
                context.borrow(problem.q, [0, query.token, query.head, query.batch], &mut buffer[..problem.q.ne[0]]);
            kernels.scale(from, problem.scale, 0.0, &mut to[..from.len()]);
        }
        if plan.panels {
            kernels.transpose(rows, key_len, [width, key_len], q, width);
        }
    }
    max.fill(f32::MIN);
    sum.fill(0.0);
    out.fill(0.0);
    let offsets: &mut [usize] = cast_slice_mut(offsets);
    if let Some(mask) = problem.mask {
        for (index, offset) in offsets.iter_mut().enumerate() {
            *offset = mask::row_offset(mask, task.query(index));
        }
    }

    let mut covers = [Cover::default(); MAX_PANELS];
    for first in task.keys.clone().step_by(TILE) {
        let mut count = 0;
        for call in 0..calls {
            covers[call] = mask::cover(problem, &offsets[queries_of(call)], first..task.keys.end.min(first + TILE));
            count = count.max(covers[call].count);
        }
        if count == 0 {
            continue;
        }
        let keys = caches[0].rows(first..first + count, keys, context)?;
        let values = caches[1].rows(first..first + count, values, context)?;
        for (call, &Cover { count, biased }) in covers[..calls].iter().enumerate().filter(|(_, cover)| cover.count > 0)
        {
            if biased {
                let (own, to) = (queries_of(call), if plan.panels { &mut rows[..width * TILE] } else { &mut *bias });
                to[own.len() * TILE..].fill(0.0);
                let query = |index| task.query(call * width + index);
                mask::bias(problem, &offsets[own], query, first..first + count, context, to.as_chunks_mut().0)?;
                if plan.panels {
                    kernels.transpose(rows, TILE, [width, count.next_multiple_of(PANEL_STEP)], bias, width);
                }
            }
            let tile = Tile { keys, values, count, cap: problem.cap, bias: biased.then_some(&*bias) };
            let part = |len: usize| call * width * len..(call + 1) * width * len;
            let (q, out) = (&q[part(key_len)], &mut out[part(value_len)]);
            let queries = Queries { q, max: &mut max[part(1)], sum: &mut sum[part(1)], out };
            if plan.panels {
                kernels.attend_panel(queries, &tile, scores);
            } else {
                kernels.attend_rows(queries, &tile, scores);
            }
        }
    }

    let len = problem.v.ne[0];
    for (call, out) in out.chunks_exact(width * value_len).enumerate() {
        if plan.panels {
            kernels.transpose(out, width, [value_len, width], rows, value_len);
        }
        for (index, out) in queries_of(call).zip(if plan.panels { &*rows } else { out }.chunks_exact(value_len)) {
            results.put(
                task.query(index),
                task.chunk,
                [max[index], sum[index]],
                &out[..len],
                &mut buffer[..len],
                context,
            )?;
        }
    }
    Ok(())
}

/// One head of the keys or the values, as a kernel reads it.
struct Cache<'a> {
    tensor: &'a Tensor,
    /// The head and the batch.
    plane: [usize; 2],
    /// The list of rows, and the batch whose list to use.
    list: Option<(&'a Tensor, usize)>,
    /// The padded length of a row.
    len: usize,
    /// The floats between decoded rows, unless the kernel reads the tensor itself.
    stride: Option<usize>,
    cleared: bool,
}

impl<'a> Cache<'a> {
    fn new(problem: &Problem<'a>, plan: &Plan, task: &Task, tensor: &'a Tensor, len: usize) -> Self {
        let query = task.query(0);
        let list = problem.key_rows.map(|rows| (rows, query.batch));
        let readable = ROW_TYPES.contains(&tensor.dtype) && tensor.has_packed_rows() && tensor.ne[0] == len;
        // An odd number of cache lines, so that a column is spread over all the cache's sets.
        let stride = (plan.panels || list.is_some() || !readable).then(|| 16 * (len.div_ceil(16) | 1));
        Self { tensor, plane: problem.plane(tensor, query), list, len, stride, cleared: false }
    }

    fn buffer_len(&self) -> usize {
        self.stride.map_or(0, |stride| TILE * stride)
    }

    /// The rows of some keys, decoded into `buffer` if need be. The buffer must be the same for every call.
    fn rows<'b>(&mut self, keys: Range<usize>, buffer: &'b mut [f32], context: &Context) -> Result<Rows<'b>>
    where
        'a: 'b,
    {
        let (tensor, len, [head, batch]) = (self.tensor, self.len, self.plane);
        let Some(stride) = self.stride else {
            let size = (keys.len() - 1) * tensor.nb[1] + tensor.dtype.row_bytes(len);
            let bytes = tensor.bytes(tensor.offset([0, keys.start, head, batch]), size);
            return Ok(Rows { dtype: tensor.dtype, bytes, len, stride: tensor.nb[1] });
        };
        if !std::mem::replace(&mut self.cleared, true) {
            buffer.fill(0.0);
        }
        for (key, to) in keys.zip(buffer.chunks_exact_mut(stride)) {
            let index = self.list.map_or(key as i64, |(list, batch)| list.get_integer([key, batch, 0, 0]));
            match usize::try_from(index) {
                Ok(row) if row < tensor.ne[1] => context.read(tensor, [0, row, head, batch], &mut to[..tensor.ne[0]]),
                Ok(_) => return Err(Error::OutOfRange { index, len: tensor.ne[1] }),
                Err(_) => to.fill(0.0),
            }
        }
        Ok(Rows { dtype: DType::F32, bytes: cast_slice(buffer), len, stride: 4 * stride })
    }
}
