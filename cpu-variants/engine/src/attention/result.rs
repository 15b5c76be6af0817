//! From a task's sums to the node's result.

use super::division::{Division, Task};
use super::problem::{Problem, Query};
use crate::countdown::Countdowns;
use crate::{Context, Result, Scratch, Tensor};
use ggml_fat_formats::DType;
use std::f32::consts::LOG2_E;

/// Where tasks leave their sums.
pub struct Results<'a> {
    problem: &'a Problem<'a>,
    /// If the keys are cut: `[maximum, sum, values..]` for each chunk of each row of the result, and how many
    /// chunks of each block of queries are done.
    parts: Option<(Tensor, Countdowns)>,
}

impl<'a> Results<'a> {
    pub fn new(problem: &'a Problem<'a>, division: &Division, context: &Context) -> Result<Self> {
        if division.chunks == 1 {
            return Ok(Self { problem, parts: None });
        }
        // Whole cache lines, so that no two tasks write the same one.
        let ne = [(2 + problem.dst.ne[0]).next_multiple_of(16), division.chunks, problem.dst.rows(), 1];
        let parts = Some((context.temporary(DType::F32, ne)?, context.countdowns(division.tasks() / division.chunks)));
        Ok(Self { problem, parts })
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
        let Some((parts, _)) = &self.parts else { return self.finish(query, sums, out, buffer, context) };
        parts.set([0, chunk, self.row(query), 0], sums);
        context.write(parts, [2, chunk, self.row(query), 0], out)
    }

    fn row(&self, query: Query) -> usize {
        let [_, heads, tokens, _] = self.problem.dst.ne;
        (query.batch * tokens + query.token) * heads + query.head
    }

    /// Adds up the chunks of a task's queries, if its own was the last to be done.
    pub fn merge(&self, task: &Task, context: &Context, scratch: &mut Scratch) -> Result {
        let Some((parts, countdowns)) = &self.parts else { return Ok(()) };
        let (len, chunks) = (self.problem.dst.ne[0], parts.ne[1]);
        if !countdowns.finishes(task.block, 1, chunks as u64) {
            return Ok(());
        }
        let [list, out, buffer] = scratch.floats([4 * task.len, len, len])?;
        let list = bytemuck::cast_slice_mut(list);
        task.list(list);
        for query in list.iter().map(|&query| task.query(query)) {
            let row = self.row(query);
            let sums = |chunk| parts.get::<[f32; 2]>([0, chunk, row, 0]);
            let (max, mut total) = ((0..chunks).map(|chunk| sums(chunk)[0]).fold(f32::MIN, f32::max), 0.0);
            out.fill(0.0);
            for chunk in (0..chunks).filter(|&chunk| sums(chunk)[1] != 0.0) {
                let weight = (sums(chunk)[0] - max).exp2();
                total += weight * sums(chunk)[1];
                context.kernels.blend(out, 1.0, context.borrow(parts, [2, chunk, row, 0], buffer), weight);
            }
            self.finish(query, [max, total], out, buffer, context)?;
        }
        Ok(())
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
