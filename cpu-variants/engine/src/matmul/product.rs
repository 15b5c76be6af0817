//! Cutting products into batches and tasks.
//!
//! A *part* is one matrix with some of its columns. Parts are gathered until their encoded activations fill a batch.
//! Then the threads encode those, and multiply each part a block of rows at a time.

use super::block;
use crate::{Context, Result, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::{BLOCK_PANELS, COLUMN_UNIT, Form, Plan, SPAN, Streams};
use ggml_fat_tiers::Caches;
use std::ops::Range;

/// With up to this many rows, most of a panel would be empty.
const FEW_ROWS: usize = 3;
/// The most columns in a part: enough to hide the cost of filling panels, with sums that stay in the level 2 cache.
const PART_COLUMNS: usize = 288;
/// The floats of encoded activations in a batch, for each thread. One part may exceed it.
const BATCH_FLOATS: usize = 512 << 10;
/// The bytes of weights in a task of the dot form: enough to hide its start, yet little to wait for at the end.
const DOT_BYTES: usize = 64 << 10;
/// The multiply-adds from which a product is worth sharing between threads.
const SHARED_WORK: usize = 32 << 10;

/// Where a column's activations and results start.
pub struct Column {
    pub x: [usize; 4],
    pub dst: [usize; 4],
}

/// One matrix with some of its columns.
pub struct Part {
    /// The matrix's place along the weights' two outer dimensions.
    pub matrix: [usize; 2],
    pub columns: Range<usize>,
    pub plan: Plan,
    /// Where its records are in the batch, in [the plan's order](Plan::is_by_span).
    pub records: Range<usize>,
    /// The columns in the batch before it.
    before: usize,
}

/// A product in the making.
pub struct Product<'a> {
    pub context: &'a Context<'a>,
    pub weights: &'a Tensor,
    x: &'a Tensor,
    pub dst: &'a Tensor,
    pub column: &'a (dyn Fn(usize) -> Column + Sync),
    exact: bool,
    parts: Vec<Part>,
    /// Memory for the batch's records.
    batch: Tensor,
}

impl<'a> Product<'a> {
    /// `column` places a column by its number. With `exact`, activations are not rounded.
    pub fn new(
        context: &'a Context<'a>,
        [weights, x, dst]: [&'a Tensor; 3],
        exact: bool,
        column: &'a (dyn Fn(usize) -> Column + Sync),
    ) -> Self {
        Self { context, weights, x, dst, column, exact, parts: Vec::new(), batch: Tensor::EMPTY }
    }

    /// Multiplies a matrix by all of its columns, now or later.
    pub fn add(&mut self, matrix: [usize; 2], columns: Range<usize>) -> Result {
        let (kernels, threads, [depth, rows, ..]) = (self.context.kernels, self.context.threads(), self.weights.ne);
        let plan = if depth == 0 {
            kernels.plan(DType::F32, Form::Dot, true)
        } else if self.weights.has_packed_rows() {
            let few = rows <= FEW_ROWS || columns.len() <= kernels.few_columns(self.weights.dtype, depth);
            let form = if few { Form::Dot } else { Form::Tile };
            kernels.plan(self.weights.dtype, form, self.exact)
        } else {
            kernels.plan(DType::F32, Form::Tile, true)
        };
        // Threads that would find no rows get columns of their own.
        let wanted = (threads / rows.div_ceil(plan.panel_rows())).max(columns.len().div_ceil(PART_COLUMNS));
        let width = columns.len().div_ceil(wanted).next_multiple_of(COLUMN_UNIT);
        for first in columns.clone().step_by(width) {
            let columns = first..columns.end.min(first + width);
            let len = columns.len() * depth.div_ceil(SPAN) * plan.record_len();
            if self.ends()[0] + len > BATCH_FLOATS * threads {
                self.flush()?;
            }
            let [start, before] = self.ends();
            self.parts.push(Part {
                matrix,
                plan: plan.for_columns(columns.len()),
                columns,
                records: start..start + len,
                before,
            });
        }
        Ok(())
    }

    /// Multiplies what is left.
    pub fn finish(mut self) -> Result {
        self.flush()
    }

    /// The floats and the columns in the batch.
    fn ends(&self) -> [usize; 2] {
        self.parts.last().map_or([0, 0], |part| [part.records.end, part.before + part.columns.len()])
    }

    fn flush(&mut self) -> Result {
        if self.parts.is_empty() {
            return Ok(());
        }
        let [floats, columns] = self.ends();
        if self.batch.len() < floats {
            self.context.release_temporaries();
            self.batch = self.context.temporary(DType::F32, [floats, 1, 1, 1])?;
        }
        self.encode(columns)?;
        let (rows, blocks) = (self.weights.ne[1], self.blocks(columns));
        self.context.tasks(self.parts.len() * blocks, |task, scratch| {
            let (part, block) = (&self.parts[task / blocks], task % blocks);
            let records = bytemuck::cast_slice(self.batch.bytes(4 * part.records.start, 4 * part.records.len()));
            let unit = unit(&part.plan);
            let [start, end] = [block, block + 1].map(|block| rows.div_ceil(unit) * block / blocks);
            match part.plan.form {
                _ if start == end => Ok(()),
                Form::Dot => block::dot(self, part, start..end, records, scratch),
                Form::Tile => block::tile(self, part, start * unit..rows.min(end * unit), records, scratch),
            }
        })?;
        self.parts.clear();
        Ok(())
    }

    fn encode(&self, columns: usize) -> Result {
        let (context, depth) = (self.context, self.x.ne[0]);
        context.split(columns, depth, |range, scratch| {
            let [buffer] = scratch.floats([depth])?;
            for index in range {
                let part = &self.parts[self.parts.partition_point(|part| part.before <= index) - 1];
                let (index, len) = (index - part.before, part.plan.record_len());
                let x = context.borrow(self.x, (self.column)(part.columns.start + index).x, buffer);
                for (span, x) in x.chunks(SPAN).enumerate() {
                    let place = if part.plan.is_by_span() {
                        span * part.columns.len() + index
                    } else {
                        index * depth.div_ceil(SPAN) + span
                    };
                    // SAFETY: each span of each column has its own place, and no task reads the batch yet.
                    let record = unsafe { self.batch.bytes_mut(4 * (part.records.start + place * len), 4 * len) };
                    context.kernels.encode_span(&part.plan, x, bytemuck::cast_slice_mut(record));
                }
            }
            Ok(())
        })
    }

    /// How many blocks each part is cut into.
    fn blocks(&self, columns: usize) -> usize {
        let [depth, rows, ..] = self.weights.ne;
        let plan = &self.parts.iter().find(|part| part.plan.form == Form::Tile).unwrap_or(&self.parts[0]).plan;
        let wanted = match plan.form {
            Form::Tile => {
                let room = Caches::current().l2 / 4;
                rows.div_ceil(plan.panel_rows() * (room / (4 * plan.panel_len())).clamp(1, BLOCK_PANELS))
            }
            Form::Dot => (self.weights.dtype.row_bytes(depth) * rows).div_ceil(DOT_BYTES).max(1),
        };
        let whole = wanted == 1 && (self.parts.len() > 1 || depth * rows * columns < SHARED_WORK);
        let even = if whole { 1 } else { wanted.next_multiple_of(self.context.threads()) };
        even.min(rows.div_ceil(unit(plan)))
    }
}

/// The rows that are multiplied together. A block is a whole number of these.
fn unit(plan: &Plan) -> usize {
    match plan.form {
        Form::Dot => Streams::COUNT,
        Form::Tile => plan.panel_rows(),
    }
}
