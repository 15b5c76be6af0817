//! From a task's sums to the node's result.

use super::division::{Division, Task};
use super::problem::{Problem, Query};
use crate::countdown::Countdowns;
use crate::{Context, Error, Result, Scratch, Tensor};
use ggml_fat_formats::DType;
use std::f32::consts::{LN_2, LOG2_E};

/// The most floats that one thread merges while the others may have nothing to do. More are worth another hand-off.
const LONE_MERGE: usize = 64 << 10;

/// Where tasks leave their sums.
pub struct Results<'a> {
    problem: &'a Problem<'a>,
    /// If the keys are cut: `[values.., maximum, sum]` for each chunk of each row of the result.
    parts: Option<Tensor>,
    /// How many chunks of each block of queries are done, if the last to be done merges them.
    countdowns: Option<Countdowns>,
}

impl<'a> Results<'a> {
    pub fn new(problem: &'a Problem<'a>, division: &Division, context: &Context) -> Result<Self> {
        if division.chunks == 1 {
            return Ok(Self { problem, parts: None, countdowns: None });
        }
        // Whole cache lines, so that no two tasks write the same one.
        let ne = [(2 + problem.dst.ne[0]).next_multiple_of(16), division.chunks, problem.dst.rows(), 1];
        let alone = division.task_queries() * ne[0] * ne[1] <= LONE_MERGE;
        let countdowns = alone.then(|| context.countdowns(division.tasks() / division.chunks));
        Ok(Self { problem, parts: Some(context.temporary(DType::F32, ne)?), countdowns })
    }

    /// Takes one query's sums over one chunk. `buffer` is as long as `out`.
    pub fn put(
        &self,
        query: Query,
        chunk: usize,
        sums: [f32; 2],
        out: &[f32],
        buffer: &mut [f32],
        context: &Context,
    ) -> Result {
        let Some(parts) = &self.parts else { return self.finish(query, sums, out, buffer, context) };
        parts.set([out.len(), chunk, self.row(query), 0], sums);
        context.write(parts, [0, chunk, self.row(query), 0], out)
    }

    fn row(&self, query: Query) -> usize {
        let [_, heads, tokens, _] = self.problem.dst.ne;
        (query.batch * tokens + query.token) * heads + query.head
    }

    /// Adds up the chunks of a task's queries, if they are few and its own was the last to be done.
    pub fn merge_if_last(&self, task: &Task, context: &Context, scratch: &mut Scratch) -> Result {
        let Some((parts, countdowns)) = self.parts.as_ref().zip(self.countdowns.as_ref()) else { return Ok(()) };
        if !countdowns.finishes(task.block, 1, parts.ne[1] as u64) {
            return Ok(());
        }
        let [list, work] = scratch.floats([4 * task.len, 2 * parts.ne[0] + parts.ne[1]])?;
        let list = bytemuck::cast_slice_mut(list);
        task.list(list);
        list.iter().try_for_each(|&query| self.merge(parts, task.query(query), work, context))
    }

    /// Once every task is done, adds up the chunks that none of them did, on all threads.
    pub fn merge_the_rest(&self, context: &Context) -> Result {
        let (Some(parts), None) = (&self.parts, &self.countdowns) else { return Ok(()) };
        context.split(parts.ne[2], parts.ne[0] * parts.ne[1], |rows, scratch| {
            let [work] = scratch.floats([2 * parts.ne[0] + parts.ne[1]])?;
            rows.map(|row| self.problem.dst.row_start(row))
                .try_for_each(|[_, head, token, batch]| self.merge(parts, Query { token, head, batch }, work, context))
        })
    }

    fn merge(&self, parts: &Tensor, query: Query, work: &mut [f32], context: &Context) -> Result {
        let (len, [stride, chunks, ..]) = (self.problem.dst.ne[0], parts.ne);
        let rows = parts.floats([0, 0, self.row(query), 0], stride * chunks).ok_or(Error::Internal)?;
        let (out, rest) = work.split_at_mut(stride);
        let (buffer, weights) = rest.split_at_mut(stride);
        let max = rows.chunks_exact(stride).map(|row| row[len]).fold(f32::MIN, f32::max);
        for (weight, row) in weights.iter_mut().zip(rows.chunks_exact(stride)) {
            *weight = (row[len] - max) * LN_2;
        }
        context.kernels.exp_sum(weights, 0.0);
        let total = weights.iter().zip(rows.chunks_exact(stride)).map(|(weight, row)| weight * row[len + 1]).sum();
        out.fill(0.0);
        context.kernels.add_weighted(weights, rows, stride, &mut out[..len]);
        self.finish(query, [max, total], &out[..len], &mut buffer[..len], context)
    }

    fn finish(&self, query: Query, [max, sum]: [f32; 2], out: &[f32], buffer: &mut [f32], context: &Context) -> Result {
        let sink = self.problem.sinks.map(|sinks| sinks.get::<f32>([query.head, 0, 0, 0]) * LOG2_E);
        context.produce(self.problem.dst, [0, query.head, query.token, query.batch], buffer, |to| {
            if sum == 0.0 {
                to.fill(0.0);
            } else {
                context.kernels.scale(out, 1.0 / (sum + sink.map_or(0.0, |sink| (sink - max).exp2())), 0.0, to);
            }
        })
    }
}
