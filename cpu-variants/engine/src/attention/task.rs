//! One task: a run of queries through a run of keys.

use super::cache::{Cache, fetch_row};
use super::division::{Division, Task};
use super::mask;
use super::problem::Problem;
use super::result::Results;
use super::stale;
use crate::{Context, Result, Scratch};
use bytemuck::cast_slice_mut;
use ggml_fat_kernels::attention::{Queries, TILE, Tile};
use ggml_fat_kernels::panel::PANEL_STEP;
use std::ops::Range;

pub fn run(
    problem: &Problem,
    division: &Division,
    task: &Task,
    results: &Results,
    context: &Context,
    scratch: &mut Scratch,
) -> Result {
    let (width, [key_len, value_len]) = (division.width, division.lens);
    let (padded, longest) = (task.len.next_multiple_of(width), key_len.max(value_len).max(TILE));
    let caches = [(problem.k, key_len), (problem.v, value_len)]
        .map(|(tensor, len)| Cache::new(problem, division, tensor, len, task.first.batch));
    let [list, offsets, q, max, sum, out, keys, values, scores, bias, rows, buffer, scrubbed] = scratch.floats([
        4 * task.len,
        2 * task.len,
        padded * key_len,
        padded,
        padded,
        padded * value_len,
        caches[0].buffer_len(division),
        caches[1].buffer_len(division),
        width * TILE,
        width * TILE,
        width * longest,
        longest,
        division.tile * value_len,
    ])?;
    let (list, offsets): (&mut [[usize; 2]], &mut [usize]) = (cast_slice_mut(list), cast_slice_mut(offsets));
    task.list(list);
    if let Some(mask) = problem.mask {
        for (offset, &query) in offsets.iter_mut().zip(&*list) {
            *offset = mask::row_offset(mask, task.query(query));
        }
    }
    keys.fill(0.0);
    values.fill(0.0);
    let sums = Sums { max, sum, out };
    let mut work = Work {
        problem,
        division,
        task,
        context,
        caches,
        list,
        offsets,
        q,
        sums,
        tiles: [keys, values],
        scores,
        bias,
        rows,
        buffer,
        scrubbed: None,
    };
    for cache in &work.caches {
        cache.start(task.keys.start..task.keys.end.min(task.keys.start + division.tile), task.first);
    }
    work.read_queries();
    work.take_all()?;
    if problem.mask.is_some() && !stale::all_finite(work.sums.out) {
        work.scrubbed = Some(cast_slice_mut(scrubbed));
        work.take_all()?;
    }
    work.deliver(results)
}

struct Sums<'a> {
    max: &'a mut [f32],
    sum: &'a mut [f32],
    out: &'a mut [f32],
}

struct Work<'a> {
    problem: &'a Problem<'a>,
    division: &'a Division,
    task: &'a Task,
    context: &'a Context<'a>,
    caches: [Cache<'a>; 2],
    /// Each query's place, and the offset of its row in the mask.
    list: &'a [[usize; 2]],
    offsets: &'a [usize],
    q: &'a mut [f32],
    sums: Sums<'a>,
    /// The decoded keys and values.
    tiles: [&'a mut [f32]; 2],
    scores: &'a mut [f32],
    bias: &'a mut [f32],
    /// A row for each query of a panel, on its way into the lanes or out of them.
    rows: &'a mut [f32],
    buffer: &'a mut [f32],
    /// Room for a tile of values, once some have turned out [`stale`].
    scrubbed: Option<&'a mut [u8]>,
}

impl Work<'_> {
    fn read_queries(&mut self) {
        let Self { problem, division, context, .. } = *self;
        let (width, len) = (division.width, division.lens[0]);
        for (list, q) in self.list.chunks(width).zip(self.q.chunks_exact_mut(width * len)) {
            for query in list.iter().map(|&query| self.task.query(query)) {
                fetch_row(problem.q, [0, query.token, query.head, query.batch]);
            }
            let to = if division.panels { &mut self.rows[..q.len()] } else { &mut *q };
            to[if len == problem.q.ne[0] { list.len() * len } else { 0 }..].fill(0.0);
            for (query, to) in list.iter().map(|&query| self.task.query(query)).zip(to.chunks_exact_mut(len)) {
                let at = [0, query.token, query.head, query.batch];
                let from = context.borrow(problem.q, at, &mut self.buffer[..problem.q.ne[0]]);
                context.kernels.scale(from, problem.scale, 0.0, &mut to[..from.len()]);
            }
            if division.panels {
                context.kernels.transpose(self.rows, len, [width, len], q, width);
            }
        }
    }

    fn take_all(&mut self) -> Result {
        let (keys, tile) = (self.task.keys.clone(), self.division.tile);
        self.sums.max.fill(f32::MIN);
        self.sums.sum.fill(0.0);
        self.sums.out.fill(0.0);
        keys.clone().step_by(tile).try_for_each(|first| self.take(first..keys.end.min(first + tile)))
    }

    /// Takes a tile of keys into every query's sums.
    fn take(&mut self, keys: Range<usize>) -> Result {
        let Self { problem, division, task, context, .. } = *self;
        let (width, [key_len, value_len]) = (division.width, division.lens);
        let share = if division.panels { division.tile.div_ceil(task.len.div_ceil(width)) } else { division.tile };
        let mut loaded = false;
        for (call, (list, offsets)) in self.list.chunks(width).zip(self.offsets.chunks(width)).enumerate() {
            let mask::Cover { count, biased } = mask::cover(problem, offsets, keys.clone());
            if count == 0 {
                continue;
            }
            // Panels share a group, and so a tile.
            let (query, next) = (task.query(list[0]), keys.end + if division.panels { call * share } else { 0 });
            for (cache, buffer) in self.caches.iter().zip(&mut self.tiles) {
                if !loaded {
                    cache.load(keys.clone(), query, buffer, context)?;
                }
                cache.fetch(next..task.keys.end.min(next + share), query);
            }
            loaded = division.panels;
            if biased {
                let to = if division.panels { &mut self.rows[..width * TILE] } else { &mut *self.bias };
                to[list.len() * TILE..].fill(0.0);
                let (query, seen) = (|index: usize| task.query(list[index]), keys.start..keys.start + count);
                mask::bias(problem, offsets, query, seen, context, to.as_chunks_mut().0)?;
                if division.panels {
                    let shape = [width, count.next_multiple_of(PANEL_STEP)];
                    context.kernels.transpose(self.rows, TILE, shape, self.bias, width);
                }
            }
            let mut tile = Tile {
                keys: self.caches[0].rows(keys.clone(), query, self.tiles[0]),
                values: self.caches[1].rows(keys.clone(), query, self.tiles[1]),
                count,
                cap: problem.cap,
                bias: biased.then_some(&*self.bias),
            };
            let (part, Sums { max, sum, out }) =
                (|len: usize| call * width * len..(call + 1) * width * len, &mut self.sums);
            let (q, out) = (&self.q[part(key_len)], &mut out[part(value_len)]);
            if let Some(copy) = &mut self.scrubbed {
                tile.values = stale::scrub(tile.values, count, copy, self.buffer, context, |key, column, value| {
                    for query in
                        (0..list.len()).filter(|&query| !mask::hides(problem, offsets[query], keys.start + key))
                    {
                        out[if division.panels { column * width + query } else { query * value_len + column }] += value;
                    }
                });
            }
            let queries = Queries { q, max: &mut max[part(1)], sum: &mut sum[part(1)], out };
            if division.panels {
                context.kernels.attend_panel(queries, &tile, self.scores);
            } else {
                context.kernels.attend_rows(queries, &tile, self.scores);
            }
        }
        Ok(())
    }

    fn deliver(&mut self, results: &Results) -> Result {
        let Self { division, task, context, .. } = *self;
        let (width, padded, len) = (division.width, division.lens[1], self.problem.v.ne[0]);
        for (call, out) in self.sums.out.chunks_exact(width * padded).enumerate() {
            if division.chunks == 1 {
                for query in self.list[call * width..].iter().take(width).map(|&query| task.query(query)) {
                    fetch_row(self.problem.dst, [0, query.head, query.token, query.batch]);
                }
            }
            if division.panels {
                context.kernels.transpose(out, width, [padded, width], self.rows, padded);
            }
            let rows = if division.panels { &self.rows[..out.len()] } else { out };
            for (index, out) in (call * width..task.len).zip(rows.chunks_exact(padded)) {
                let (query, sums) = (task.query(self.list[index]), [self.sums.max[index], self.sums.sum[index]]);
                results.put(query, task.chunk, sums, &out[..len], &mut self.buffer[..len], context)?;
            }
        }
        Ok(())
    }
}
