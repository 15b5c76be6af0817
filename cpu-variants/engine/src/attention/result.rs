//! From a task's sums to the node's result.

use super::problem::{Problem, Query};
use crate::{Context, Result, Tensor};
use ggml_fat_formats::DType;
use std::f32::consts::LOG2_E;

/// Where tasks leave their sums.
pub struct Results<'a> {
    problem: &'a Problem<'a>,
    /// If the keys are cut: `[maximum, sum, values..]` for each chunk of each row of the result.
    parts: Option<Tensor>,
}

impl<'a> Results<'a> {
    pub fn new(problem: &'a Problem<'a>, chunks: usize, context: &Context) -> Result<Self> {
        // Whole cache lines, so that no two tasks write the same one.
        let ne = [(2 + problem.dst.ne[0]).next_multiple_of(16), chunks, problem.dst.rows(), 1];
        let parts = if chunks > 1 { Some(context.temporary(DType::F32, ne)?) } else { None };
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
        let Some(parts) = &self.parts else { return self.finish(query, sums, out, buffer, context) };
        let [_, heads, tokens, _] = self.problem.dst.ne;
        let row = (query.batch * tokens + query.token) * heads + query.head;
        parts.set([0, chunk, row, 0], sums);
        context.write(parts, [2, chunk, row, 0], out)
    }

    /// Adds up the chunks, once every task is done.
    pub fn merge(&self, context: &Context) -> Result {
        let Some(parts) = &self.parts else { return Ok(()) };
        let (dst, chunks) = (self.problem.dst, parts.ne[1]);
        context.split(dst.rows(), chunks * parts.ne[0], |rows, scratch| {
            let [out, buffer] = scratch.floats([dst.ne[0]; 2])?;
            for row in rows {
                let sums = |chunk| parts.get::<[f32; 2]>([0, chunk, row, 0]);
                let (max, mut total) = ((0..chunks).map(|chunk| sums(chunk)[0]).fold(f32::MIN, f32::max), 0.0);
                out.fill(0.0);
                for chunk in (0..chunks).filter(|&chunk| sums(chunk)[1] != 0.0) {
                    let weight = (sums(chunk)[0] - max).exp2();
                    total += weight * sums(chunk)[1];
                    context.kernels.blend(out, 1.0, context.borrow(parts, [2, chunk, row, 0], buffer), weight);
                }
                let [_, head, token, batch] = dst.row_start(row);
                self.finish(Query { token, head, batch }, [max, total], out, buffer, context)?;
            }
            Ok(())
        })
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
