//! Scoring the keys that lie far behind every query, as a block product of bytes.
//!
//! In a long context, those are nearly all of them. Their queries are rounded to 8 bits, as upstream rounds them for every
//! quantised key. The first keys and the recent ones tend to have most of the weight, and keep the finer arithmetic.

use super::division::{Division, Task};
use super::problem::Problem;
use crate::product::Panels;
use crate::tasks::Context;
use ggml_fat_kernels::attention::{Form, KEY_STEP, Operand, Rows, TILE};
use ggml_fat_kernels::product::{self, Rounding};
use std::ops::Range;

/// The keys at the start that are never distant, and those before the node's own tokens.
const FIRST: usize = KEY_STEP;
const RECENT: usize = 128;
/// With fewer distant keys, encoding the queries a second time would not pay.
const FEWEST_KEYS: usize = 512;
/// With fewer queries in a group, attention waits for memory, and these quicker loops hide less of that.
const FEWEST_QUERIES: usize = 16;
/// With fewer keys in a tile, the values would lose what the scores gain.
const SHORTEST_TILE: usize = 64;

/// A task's distant keys.
pub struct Distant<'a> {
    pub keys: Range<usize>,
    /// The keys in a tile.
    pub tile: usize,
    panels: Panels<'a>,
    /// The queries of a call, in whole strips, and the calls.
    padded: usize,
    calls: usize,
    /// The first key in the panels.
    first: usize,
    records: &'a mut [f32],
    scores: &'a mut [f32],
    scaled: &'a mut [f32],
}

impl<'a> Distant<'a> {
    /// If there are any. It still needs its [memory](Self::lend).
    pub fn new(
        problem: &Problem,
        division: &Division,
        task: &Task,
        [calls, padded]: [usize; 2],
        context: &Context,
    ) -> Option<Self> {
        let (k, used) = (problem.k, &division.keys);
        let all = used.start + FIRST..used.end.checked_sub(problem.q.ne[1] + RECENT)? / KEY_STEP * KEY_STEP;
        let keys = all.start.max(task.keys.start)..all.end.min(task.keys.end);
        let is_plain = k.dtype.is_quantized() && k.has_packed_rows() && problem.key_rows.is_none();
        if !is_plain || all.len() < FEWEST_KEYS || division.group_queries < FEWEST_QUERIES || keys.is_empty() {
            return None;
        }
        let panels = Panels::new(context.kernels, k.dtype, k.ne[0]);
        let tile = panels.rows().min(TILE) / KEY_STEP * KEY_STEP;
        (panels.rounding() == (Rounding::Steps { bits: 8, run: 32 }) && tile >= SHORTEST_TILE).then_some(Self {
            keys,
            tile,
            panels,
            padded,
            calls,
            first: 0,
            records: &mut [],
            scores: &mut [],
            scaled: &mut [],
        })
    }

    /// The floats of the panels, the records, the scores and one query.
    fn parts(&self) -> [usize; 4] {
        let Self { ref panels, padded, calls, .. } = *self;
        [panels.memory(), calls * padded * panels.column_len(), padded * panels.rows(), panels.depth()]
            .map(|len| len.next_multiple_of(16))
    }

    /// The floats that [`lend`](Self::lend) needs.
    pub fn memory(&self) -> usize {
        self.parts().iter().sum()
    }

    pub fn lend(&mut self, mut memory: &'a mut [f32]) {
        let [panels, records, scores, scaled] = self.parts().map(|len| memory.split_off_mut(..len).unwrap_or_default());
        self.panels.lend(panels);
        (self.records, self.scores, self.scaled) = (records, scores, scaled);
    }

    /// Where the records of a call's `count` queries lie.
    fn records_of(&self, call: usize, count: usize) -> Range<usize> {
        let len = self.panels.column_len();
        call * self.padded * len..(call * self.padded + count) * len
    }

    /// Encodes `scale` times a query, which has some `place` among the `count` of its call.
    pub fn place_query(&mut self, query: &[f32], scale: f32, [call, place, count]: [usize; 3], context: &Context) {
        let (records, scaled) = (self.records_of(call, count), &mut self.scaled[..query.len()]);
        context.kernels.scale(query, scale, 0.0, scaled);
        self.panels.encode(scaled, place, &mut self.records[records]);
    }

    /// Decodes the `rows` of a tile that starts at key `first`.
    pub fn load(&mut self, first: usize, Rows { bytes, stride, len, count, .. }: Rows) {
        self.first = first;
        self.panels.fill(product::Rows::plain(bytes, stride, len, count));
    }

    /// The scores of a call's `count` queries with the loaded keys, from `first` on. It asks for `ahead` meanwhile.
    pub fn scores(&mut self, call: usize, count: usize, first: usize, ahead: &[u8]) -> Operand<'_> {
        let (records, stride) = (self.records_of(call, count), self.panels.rows());
        let (scores, padding) = self.scores[..self.padded * stride].split_at_mut(count * stride);
        self.panels.multiply(&self.records[records], scores, ahead);
        padding.fill(0.0);
        let bytes = bytemuck::cast_slice(&self.scores[first - self.first..]);
        Operand { form: Form::Scored, bytes, lanes: 0, stride: 4 * stride, steps: &[], ahead: &[] }
    }
}
