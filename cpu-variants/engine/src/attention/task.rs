//! One task: a run of queries through a run of keys.

use super::cache::{Cache, all_finite};
use super::distant::Distant;
use super::division::{Division, Task};
use super::mask::{self, Mask, Sight};
use super::problem::Problem;
use super::result::Results;
use crate::error::{Error, Result};
use crate::tasks::Context;
use crate::threads::{Scratch, share};
use bytemuck::cast_slice_mut;
use ggml_fat_kernels::attention::{Form, Operand, Queries, ROW_STEP, TILE, Tile, WORK, fetch};
use std::ops::Range;

/// Does the task of some number.
pub fn run(
    mask: &Mask,
    division: &Division,
    index: usize,
    results: &Results,
    context: &Context,
    scratch: &mut Scratch,
) -> Result {
    let (problem, task) = (results.problem, &division.task(index));
    let [mut keys, mut values] = Cache::both(problem, division, task, context);
    let (calls, padded) = (task.len.div_ceil(division.width), division.width.next_multiple_of(context.kernels.strip()));
    let mut distant = Distant::new(problem, division, task, [calls, padded], context);
    let longest = distant.as_ref().map_or(0, |distant| distant.tile).max(division.tile);
    let [
        list,
        offsets,
        sights,
        q,
        steps,
        max,
        sum,
        out,
        key_memory,
        value_memory,
        distant_memory,
        scores,
        bias,
        buffer,
    ] = scratch.floats([
        4 * task.len,
        2 * task.len,
        8 * calls,
        calls * padded * keys.lanes,
        calls * padded * 4,
        calls * padded * 4,
        calls * padded * 4,
        task.len * values.lanes,
        keys.memory(division.tile),
        values.memory(longest),
        distant.as_ref().map_or(0, Distant::memory),
        padded * WORK,
        padded * TILE,
        problem.q.ne[0].max(values.lanes).next_multiple_of(4),
    ])?;
    keys.lend(division.tile, key_memory);
    values.lend(longest, value_memory);
    if let Some(distant) = &mut distant {
        distant.lend(distant_memory);
    }
    let (list, offsets, sights) = (cast_slice_mut(list), cast_slice_mut(offsets), cast_slice_mut(sights));
    task.list(list);
    for ((list, offsets), all) in list.chunks(division.width).zip(offsets.chunks_mut(division.width)).zip(&mut *sights)
    {
        *all = mask::BLIND;
        for (&query, offset) in list.iter().zip(offsets) {
            let (row, sight) = mask.row(task.query(query));
            (*offset, *all) = (row, mask::join(*all, sight));
        }
    }
    let latent = problem.is_latent();
    let shared =
        latent && keys.form == values.form && keys.form != Form::Words && problem.v.ne[0].is_multiple_of(ROW_STEP);
    let sums = Sums { max, sum, out };
    let mut work = Work {
        problem,
        mask,
        division,
        task,
        context,
        keys,
        values,
        distant,
        latent,
        shared,
        careful: false,
        padded,
        list,
        offsets,
        sights,
        q,
        steps,
        sums,
        scores,
        bias,
        buffer,
    };
    work.read_queries();
    work.take_all()?;
    if problem.mask.is_some() && work.values.form != Form::Words && !all_finite(work.sums.out) {
        (work.shared, work.careful) = (false, true);
        work.take_all()?;
    }
    work.deliver(results)?;
    results.merge_if_last(task, context, scratch)
}

struct Sums<'a> {
    max: &'a mut [f32],
    sum: &'a mut [f32],
    out: &'a mut [f32],
}

struct Work<'a> {
    problem: &'a Problem<'a>,
    mask: &'a Mask<'a>,
    division: &'a Division,
    task: &'a Task,
    context: &'a Context<'a>,
    keys: Cache<'a>,
    values: Cache<'a>,
    distant: Option<Distant<'a>>,
    /// Whether the values are the start of the keys, and whether the widened keys serve for them too.
    latent: bool,
    shared: bool,
    /// Floats are multiplied even by a weight of zero, and zero times infinity is NaN. So a task whose sums are not
    /// finite runs again, carefully: with zeros for such values, which it then gives only to the queries that see them.
    careful: bool,
    /// The queries of a call, in whole strips.
    padded: usize,
    /// Each query's place, and the offset of its row in the mask.
    list: &'a [[usize; 2]],
    offsets: &'a [usize],
    /// What each call's queries see.
    sights: &'a [Sight],
    q: &'a mut [f32],
    steps: &'a mut [f32],
    sums: Sums<'a>,
    scores: &'a mut [f32],
    bias: &'a mut [f32],
    buffer: &'a mut [f32],
}

impl Work<'_> {
    fn read_queries(&mut self) {
        let Self { problem, division, task, context, padded, .. } = *self;
        let (strip, lanes, len) = (context.kernels.strip(), self.keys.lanes, problem.q.ne[0]);
        let has_near_keys = self.distant.as_ref().is_none_or(|distant| distant.keys != task.keys);
        for (call, list) in self.list.chunks(division.width).enumerate() {
            let count = list.len();
            for query in list.iter().map(|&query| task.query(query)) {
                problem.q.fetch_row([0, query.token, query.head, query.batch]);
            }
            for (number, list) in list.chunks(strip).enumerate() {
                let first = call * padded + number * strip;
                let (to, steps) =
                    (&mut self.q[first * lanes..][..strip * lanes], &mut self.steps[4 * first..][..4 * strip]);
                if list.len() < strip {
                    to.fill(0.0);
                    steps.fill(0.0);
                }
                for (place, query) in list.iter().map(|&query| task.query(query)).enumerate() {
                    let (at, buffer) =
                        ([0, query.token, query.head, query.batch], &mut self.buffer[..len.next_multiple_of(4)]);
                    let from = if buffer.len() == len {
                        context.borrow(problem.q, at, buffer)
                    } else {
                        buffer[len..].fill(0.0);
                        context.read(problem.q, at, &mut buffer[..len]);
                        buffer
                    };
                    if has_near_keys {
                        let step = context.kernels.place_query(self.keys.form, from, problem.scale, to, place);
                        steps[4 * place..][..4].fill(step);
                    }
                    if let Some(distant) = &mut self.distant {
                        distant.place_query(from, problem.scale, [call, number * strip + place, count], context);
                    }
                }
            }
        }
    }

    fn take_all(&mut self) -> Result {
        let seen = mask::narrow(self.task.keys.clone(), self.sights.iter().copied().fold(mask::BLIND, mask::join));
        self.sums.max.fill(f32::MIN);
        self.sums.sum.fill(0.0);
        self.sums.out.fill(0.0);
        let mut keys = seen.start..seen.end.min(self.tile_end(seen.start));
        if self.task.cold {
            for &query in self.list.iter().step_by(if self.division.few { self.division.width } else { usize::MAX }) {
                self.ahead(keys.clone(), query).into_iter().filter(|bytes| !bytes.is_empty()).for_each(fetch);
            }
        }
        let tile = self.distant.as_ref().map_or(self.division.tile, |distant| distant.tile);
        while !keys.is_empty() {
            let next = keys.end..seen.end.min(self.tile_end(keys.end));
            // In its last tile, a task asks for as much as the following task is likely to start with.
            let following = keys.end..self.task.followed_to.min(keys.end + tile);
            self.take(keys, if next.is_empty() { following } else { next.clone() })?;
            keys = next;
        }
        Ok(())
    }

    /// The end of the tile that has some key. Tiles lie alike for every task of a chunk, and are distant as a whole.
    fn tile_end(&self, key: usize) -> usize {
        let (first, near) = (self.task.keys.start, self.division.tile);
        let (start, tile, end) = match &self.distant {
            Some(Distant { keys, .. }) if key < keys.start => (first, near, keys.start),
            Some(Distant { keys, tile, .. }) if key < keys.end => (keys.start, *tile, keys.end),
            Some(Distant { keys, .. }) => (keys.end, near, usize::MAX),
            None => (first, near, usize::MAX),
        };
        end.min(key.saturating_add(tile - (key - start) % tile))
    }

    /// Takes a tile of keys into every query's sums, and asks for the `next`.
    fn take(&mut self, keys: Range<usize>, next: Range<usize>) -> Result {
        let Self { problem, mask, division, task, context, padded, .. } = *self;
        let (width, mut loaded) = (division.width, false);
        let is_distant = self.distant.as_ref().is_some_and(|distant| distant.keys.contains(&keys.start));
        let shared = self.shared && !is_distant;
        for (call, (list, offsets)) in self.list.chunks(width).zip(self.offsets.chunks(width)).enumerate() {
            let Some((seen, biased)) = mask.cover(offsets, self.sights[call], keys.clone()) else { continue };
            let query = task.query(list[0]);
            // Calls that share a group share a tile too, and each asks for a part of the next.
            let part = if division.few { 0..next.len() } else { share(next.len(), call, self.sights.len()) };
            let [mut key_ahead, mut value_ahead] = self.ahead(next.start + part.start..next.start + part.end, list[0]);
            if division.few || !loaded {
                let wanted = if division.few { seen.clone() } else { keys.clone() };
                match self.distant.as_mut().filter(|_| is_distant) {
                    Some(distant) => {
                        distant.load(wanted.start, self.keys.rows(wanted.clone(), query).ok_or(Error::Internal)?);
                    }
                    None => self.keys.load(wanted.clone(), query, false, &mut key_ahead, context)?,
                }
                if !shared {
                    self.values.load(wanted, query, self.careful, &mut value_ahead, context)?;
                }
                if self.careful {
                    self.scrub(if division.few { call * width..(call + 1) * width } else { 0..task.len });
                }
                loaded = true;
            }
            let strips = list.len().next_multiple_of(context.kernels.strip());
            if biased {
                self.bias[list.len() * TILE..strips * TILE].fill(0.0);
                mask.bias(
                    offsets,
                    |index| task.query(list[index]),
                    seen.clone(),
                    context,
                    self.bias.as_chunks_mut().0,
                )?;
            }
            let keys = match self.distant.as_mut().filter(|_| is_distant) {
                Some(distant) => distant.scores(call, list.len(), seen.start, key_ahead),
                None => self.keys.operand(seen.start, key_ahead),
            };
            let lanes = self.values.lanes;
            let values = if shared {
                Operand { lanes, ahead: value_ahead, ..keys }
            } else {
                self.values.operand(seen.start, value_ahead)
            };
            let tile = Tile { keys, values, count: seen.len(), cap: problem.cap, bias: biased.then_some(&*self.bias) };
            let part = |len: usize| call * padded * len..(call * padded + strips) * len;
            let queries = Queries {
                count: list.len(),
                q: &self.q[part(keys.lanes)],
                steps: &self.steps[part(4)],
                max: &mut self.sums.max[part(4)],
                sum: &mut self.sums.sum[part(4)],
                out: &mut self.sums.out[call * width * lanes..],
            };
            context.kernels.attend(queries, &tile, self.scores);
        }
        Ok(())
    }

    /// Gives the loaded values that are not finite to those of some `queries` that see them.
    fn scrub(&mut self, queries: Range<usize>) {
        let lanes = self.values.lanes;
        self.values.scrub(|key, column, value| {
            for query in queries.clone().filter(|&query| !self.mask.hides(self.offsets[query], key)) {
                self.sums.out[query * lanes + column] += value;
            }
        });
    }

    fn deliver(&mut self, results: &Results) -> Result {
        let Self { problem, division, task, context, .. } = *self;
        let (lanes, len) = (self.values.lanes, problem.v.ne[0]);
        for (call, (list, out)) in
            self.list.chunks(division.width).zip(self.sums.out.chunks(division.width * lanes)).enumerate()
        {
            if division.chunks == 1 {
                for query in list.iter().map(|&query| task.query(query)) {
                    problem.dst.fetch_row([0, query.head, query.token, query.batch]);
                }
            }
            for ((index, &query), out) in (call * self.padded..).zip(list).zip(out.chunks_exact(lanes)) {
                let sums = [self.sums.max[4 * index], self.sums.sum[4 * index..][..4].iter().sum()];
                results.put(task.query(query), task.chunk, sums, &out[..len], &mut self.buffer[..len], context)?;
            }
        }
        Ok(())
    }
}

impl<'a> Work<'a> {
    /// What the kernels should ask for while they take the keys, and while they take the values.
    fn ahead(&self, keys: Range<usize>, query: [usize; 2]) -> [&'a [u8]; 2] {
        let query = self.task.query(query);
        let bytes = self.keys.ahead(keys.clone(), query);
        if self.latent { bytes.split_at(bytes.len() / 2).into() } else { [bytes, self.values.ahead(keys, query)] }
    }
}
