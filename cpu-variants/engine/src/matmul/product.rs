//! Cutting products into batches and tasks.
//!
//! A *part* is one matrix with some of its columns. Parts are gathered until their encoded activations fill a batch.
//! Then the threads encode those, and multiply each part a block of rows at a time.

use super::block;
use crate::{Context, Result, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::{Form, Recipe};
use ggml_fat_kernels::tuning::Tuning;
use ggml_fat_tiers::Caches;
use std::ops::Range;

/// With up to this many rows, most of a panel would be empty.
const FEW_ROWS: usize = 3;
/// Columns are not cut into narrower parts than this.
const LEAST_WIDTH: usize = 24;
/// The floats of encoded activations in a batch, for each thread. One part may exceed it.
const BATCH_FLOATS: usize = 512 << 10;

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
    pub recipe: Recipe,
    /// Where its records are in the batch, a column at a time for the dot form, and a pass at a time for the tile form.
    pub records: Range<usize>,
    /// The columns in the batch before it.
    before: usize,
}

impl Part {
    /// Whether its speed is set by reading the weights from memory.
    pub fn is_streamed(&self) -> bool {
        self.columns.len() <= Tuning::current().streamed_columns
    }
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
        let (threads, [depth, rows, ..]) = (self.context.threads(), self.weights.ne);
        let (recipe, most) = (self.recipe(columns.len()), Tuning::current().part_columns);
        // Threads that would find no rows get columns of their own.
        let wanted = (threads / rows.div_ceil(recipe.layout.rows)).max(columns.len().div_ceil(most));
        let width =
            columns.len().div_ceil(wanted).next_multiple_of(LEAST_WIDTH.next_multiple_of(recipe.layout.columns));
        for first in columns.clone().step_by(width) {
            let columns = first..columns.end.min(first + width);
            let len = columns.len() * depth.div_ceil(recipe.layout.depth) * recipe.layout.record_len;
            if self.ends()[0] + len > BATCH_FLOATS * threads {
                self.flush()?;
            }
            let [start, before] = self.ends();
            self.parts.push(Part { matrix, recipe, columns, records: start..start + len, before });
        }
        Ok(())
    }

    /// How a matrix is multiplied by so many `columns`.
    fn recipe(&self, columns: usize) -> Recipe {
        let (kernels, dtype, [depth, rows, ..]) = (self.context.kernels, self.weights.dtype, self.weights.ne);
        if depth == 0 {
            // Only the dot form writes a sum of nothing.
            return kernels.dot_recipe(DType::F32, true).expect("every tier has the dot form for f32");
        }
        if !self.weights.has_packed_rows() {
            return kernels.tile_recipe(DType::F32, true, columns);
        }
        let few = rows <= FEW_ROWS || columns <= kernels.few_columns(dtype, depth);
        let dot = if few { kernels.dot_recipe(dtype, self.exact) } else { None };
        dot.unwrap_or_else(|| kernels.tile_recipe(dtype, self.exact, columns))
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
            let unit = part.recipe.layout.rows;
            let [start, end] = [block, block + 1].map(|block| rows.div_ceil(unit) * block / blocks);
            match part.recipe.form {
                _ if start == end => Ok(()),
                Form::Dot(kernel) => block::dot(kernel, self, part, start..end, records, scratch),
                Form::Tile(kernel) => {
                    block::tile(kernel, self, part, start * unit..rows.min(end * unit), records, scratch)
                }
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
                let (index, len) = (index - part.before, part.recipe.layout.record_len);
                let x = context.borrow(self.x, (self.column)(part.columns.start + index).x, buffer);
                for (pass, x) in x.chunks(part.recipe.layout.depth).enumerate() {
                    let place = if matches!(part.recipe.form, Form::Tile(_)) {
                        pass * part.columns.len() + index
                    } else {
                        index * depth.div_ceil(part.recipe.layout.depth) + pass
                    };
                    // SAFETY: each pass of each column has its own place, and no task reads the batch yet.
                    let record = unsafe { self.batch.bytes_mut(4 * (part.records.start + place * len), 4 * len) };
                    part.recipe.encode(x, bytemuck::cast_slice_mut(record));
                }
            }
            Ok(())
        })
    }

    /// How many blocks each part is cut into.
    fn blocks(&self, columns: usize) -> usize {
        let [depth, rows, ..] = self.weights.ne;
        let (tuning, is_tile) = (Tuning::current(), |part: &&Part| matches!(part.recipe.form, Form::Tile(_)));
        let part = self.parts.iter().filter(is_tile).max_by_key(|part| part.columns.len()).unwrap_or(&self.parts[0]);
        let layout = part.recipe.layout;
        let wanted = match part.recipe.form {
            Form::Tile(_) if part.is_streamed() => rows.div_ceil(layout.rows),
            Form::Tile(_) => {
                let room = tuning.block_bytes[usize::from(!layout.rounds)].min(Caches::current().l2 / 4);
                rows.div_ceil(layout.rows * (room / (4 * layout.panel_len)).clamp(1, layout.panels))
            }
            Form::Dot(_) => (self.weights.dtype.row_bytes(depth) * rows).div_ceil(tuning.dot_bytes).max(1),
        };
        let whole = wanted == 1 && (self.parts.len() > 1 || depth * rows * columns < tuning.shared_work);
        let even = if whole { 1 } else { wanted.next_multiple_of(self.context.threads()) };
        even.min(rows.div_ceil(layout.rows))
    }
}
