//! From a task's sums to the node's result.

use super::division::{Division, Task};
use super::problem::{Problem, Query};
use crate::error::{Error, Result};
use crate::tasks::Context;
use crate::tensors::{At, Shared};
use crate::threads::{Countdowns, Scratch};
use std::f32::consts::{LN_2, LOG2_E};

/// The most floats that one thread merges while the others may have nothing to do. More are worth another barrier.
const LONE_MERGE: usize = 64 << 10;

/// Where tasks leave their sums.
pub struct Results<'a> {
    pub problem: &'a Problem<'a>,
    /// `[values.., maximum, sum]` for each chunk of each row of the result. It is empty unless the keys are cut.
    pub parts: Shared<'a>,
    /// How many chunks of each block of queries are done, if the last to be done merges them.
    pub countdowns: Option<&'a Countdowns>,
}

impl Results<'_> {
    /// The size of the parts. Their rows are whole cache lines, so that no two tasks write the same one.
    pub fn parts_size(problem: &Problem, division: &Division) -> At {
        let chunks = if division.chunks > 1 { division.chunks } else { 0 };
        [(2 + problem.dst.ne[0]).next_multiple_of(16), chunks, problem.dst.rows(), 1]
    }

    /// Whether one worker should merge all the chunks of a task's queries.
    pub fn are_few(problem: &Problem, division: &Division) -> bool {
        let [len, chunks, ..] = Self::parts_size(problem, division);
        division.task_queries() * len * chunks <= LONE_MERGE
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
        if self.parts.is_empty() {
            return self.finish(query, sums, out, buffer, context);
        }
        // SAFETY: one task has this query and this chunk.
        let parts = &mut unsafe { self.parts.claim([0, chunk, self.row(query), 0], [usize::MAX, 1, 1, 1]) };
        parts.set([out.len(), chunk, self.row(query), 0], sums);
        context.write(parts, [0, chunk, self.row(query), 0], out)
    }

    fn row(&self, query: Query) -> usize {
        let [_, heads, tokens, _] = self.problem.dst.ne;
        (query.batch * tokens + query.token) * heads + query.head
    }

    /// Adds up the chunks of a task's queries, if they are few and its own was the last to be done.
    pub fn merge_if_last(&self, task: &Task, context: &Context, scratch: &mut Scratch) -> Result {
        let (parts, Some(countdowns)) = (&self.parts, self.countdowns.filter(|_| !self.parts.is_empty())) else {
            return Ok(());
        };
        if !countdowns.finishes(task.block, 1, parts.ne[1] as u64) {
            return Ok(());
        }
        let [list, work] = scratch.floats([4 * task.len, 2 * parts.ne[0] + parts.ne[1]])?;
        let list = bytemuck::cast_slice_mut(list);
        task.list(list);
        list.iter().try_for_each(|&query| self.merge(task.query(query), work, context))
    }

    /// Once every task is done, adds up the chunks that none of them did, on all threads.
    pub fn merge_the_rest(&self, context: &Context) -> Result {
        let (parts, None) = (&self.parts, self.countdowns) else { return Ok(()) };
        context.split(parts.ne[2], parts.ne[0] * parts.ne[1], |rows, scratch| {
            let [work] = scratch.floats([2 * parts.ne[0] + parts.ne[1]])?;
            rows.map(|row| self.problem.dst.row_start(row))
                .try_for_each(|[_, head, token, batch]| self.merge(Query { token, head, batch }, work, context))
        })
    }

    fn merge(&self, query: Query, work: &mut [f32], context: &Context) -> Result {
        let (len, [stride, chunks, ..]) = (self.problem.dst.ne[0], self.parts.ne);
        let rows = self.parts.floats([0, 0, self.row(query), 0], stride * chunks).ok_or(Error::Internal)?;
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
        let at = [0, query.head, query.token, query.batch];
        // SAFETY: a query is finished once, by its only task or by the merge.
        context.produce(&mut unsafe { self.problem.dst.claim(at, [usize::MAX, 1, 1, 1]) }, at, buffer, |to| {
            if sum == 0.0 {
                to.fill(0.0);
            } else {
                context.kernels.scale(out, 1.0 / (sum + sink.map_or(0.0, |sink| (sink - max).exp2())), 0.0, to);
            }
        })
    }
}
