//! Gathering parts until their encoded activations fill a batch. Then the threads encode those, and multiply.

use super::block;
use super::line::{Block, Line, cost};
use super::product::{Column, Part, Product, Target};
use crate::plan::Banded;
use crate::trail::Runs;
use crate::{Context, Result, Scratch, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::{Form, Streams};
use ggml_fat_kernels::tuning::Tuning;
use std::ops::Range;

/// The floats of encoded activations in a batch, for each thread. One part of each target may exceed it.
const BATCH_FLOATS: usize = 512 << 10;
/// Activations that stay floats are multiplied in at least two parts from so many on, if there are so many columns. Their
/// records then take no more memory than upstream's copy of them in 16 bits.
const HALVED_FLOATS: usize = 2 << 20;
const HALVED_COLUMNS: usize = 256;

/// Products of the same activations.
#[derive(Clone, Copy)]
pub struct Products<'a> {
    pub x: &'a Tensor,
    pub targets: &'a [Target<'a>],
    /// What each band of the results goes through once it is done. There are then few columns, and one batch.
    pub followers: Option<&'a Banded<'a>>,
}

/// Products in the making.
pub struct Batch<'a> {
    context: &'a Context<'a>,
    products: Products<'a>,
    column: &'a (dyn Fn(usize) -> Column + Sync),
    parts: Vec<Part<'a>>,
    /// The floats of the parts' records, and memory for them.
    floats: usize,
    memory: Tensor,
}

impl<'a> Batch<'a> {
    /// `column` places a column by its number.
    pub fn new(context: &'a Context, products: Products<'a>, column: &'a (dyn Fn(usize) -> Column + Sync)) -> Self {
        Self { context, products, column, parts: Vec::new(), floats: 0, memory: Tensor::EMPTY }
    }

    /// Multiplies a matrix of each target by all of its columns, now or later.
    pub fn add(&mut self, matrix: [usize; 2], columns: Range<usize>) -> Result {
        let (Products { x, targets, followers }, count) = (self.products, columns.len());
        let is_halved =
            count >= HALVED_COLUMNS && count * x.ne[0] > HALVED_FLOATS && !targets[0].weights.dtype.is_quantized();
        let width = match count.div_ceil(Tuning::current().part_columns).max(1 + usize::from(is_halved)) {
            1 => count,
            parts => count.div_ceil(parts).next_multiple_of(targets[0].recipe(count, self.context).layout.columns),
        };
        for first in columns.clone().step_by(width) {
            let columns = first..columns.end.min(first + width);
            for (index, target) in targets.iter().enumerate() {
                let recipe = target.recipe(count, self.context);
                let len = columns.len() * x.ne[0].div_ceil(recipe.layout.depth) * recipe.layout.record_len;
                if index == 0 && followers.is_none() && self.floats + len > BATCH_FLOATS * self.context.threads() {
                    self.flush()?;
                }
                let (encoded, start) = self.parts.last().map_or((0, 0), |last| (last.encoded, last.cost.end));
                let (records, cost) = (self.floats..self.floats + len, start..start + cost(target, columns.len()));
                let mut part = Part { target, matrix, columns: columns.clone(), recipe, records, encoded, cost };
                let mut recent = self.parts.iter().rev().take(targets.len());
                if let Some(other) = recent.find(|other| self.are_encoded_alike(other, &part)) {
                    part.records = other.records.clone();
                } else {
                    (part.encoded, self.floats) = (encoded + columns.len(), part.records.end);
                }
                self.parts.push(part);
            }
        }
        Ok(())
    }

    /// One token's experts all have its one column.
    fn are_encoded_alike(&self, a: &Part, b: &Part) -> bool {
        let way = |part: &Part| (part.recipe.dtype, part.is_tiled(), part.recipe.layout, part.target.exact);
        let only = |part: &Part| (part.columns.len() == 1).then(|| (self.column)(part.columns.start).x);
        way(a) == way(b) && (a.columns == b.columns || (only(a).is_some() && only(a) == only(b)))
    }

    /// Multiplies what is left, and has the followers done.
    pub fn finish(mut self) -> Result {
        let bands = self.flush()?;
        if let Some(followers) = self.products.followers.filter(|_| bands == 1) {
            followers.follow(0..followers.steps, self.context);
        }
        Ok(())
    }

    /// Gives the number of bands. If there are several, they have been through the followers.
    fn flush(&mut self) -> Result<usize> {
        let (context, Some(last)) = (self.context, self.parts.last()) else { return Ok(1) };
        if self.memory.len() < self.floats {
            if !self.memory.is_empty() {
                context.release_temporary();
            }
            self.memory = context.temporary(DType::F32, [self.floats, 1, 1, 1])?;
        }
        self.encode(last.encoded)?;
        let line = Line::new(&self.parts, self.products.followers.map_or(1, |followers| followers.steps), context.team);
        let bands = line.bands;
        let followers = self.products.followers.filter(|_| bands > 1).map(|them| (them, context.countdowns(bands)));
        context.team.run(line.threads, line.tasks(), &|task, scratch| {
            let mut begins = true;
            line.blocks(task, |block| {
                let first = std::mem::take(&mut begins);
                if first || block.units.start == 0 {
                    self.prepare(&block, first && line.begins_stretch(task), scratch);
                }
                self.multiply(block, scratch)
            })?;
            let Some((followers, countdowns)) = &followers else { return Ok(()) };
            let steps = followers.steps / bands;
            for (band, _) in line.shares(task).filter(|&(band, cost)| countdowns.finishes(band, cost, line.band_cost()))
            {
                context.within_task(scratch, |context| {
                    followers.follow(band * steps..(band + 1) * steps, context);
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        self.parts.clear();
        self.floats = 0;
        Ok(bands)
    }

    fn encode(&self, columns: usize) -> Result {
        let (context, x, depth) = (self.context, self.products.x, self.products.x.ne[0]);
        context.split(columns, depth, |range, scratch| {
            let [buffer] = scratch.floats([depth])?;
            for index in range {
                let part = &self.parts[self.parts.partition_point(|part| part.encoded <= index)];
                let (index, len) = (index + part.columns.len() - part.encoded, part.recipe.layout.record_len);
                let x = context.borrow(x, (self.column)(part.columns.start + index).x, buffer);
                for (pass, x) in x.chunks(part.recipe.layout.depth).enumerate() {
                    let place = if part.recipe.layout.by_pass {
                        pass * part.columns.len() + index
                    } else {
                        index * depth.div_ceil(part.recipe.layout.depth) + pass
                    };
                    // SAFETY: each pass of each column has its own place, and no task reads the batch yet.
                    let record = unsafe { self.memory.bytes_mut(4 * (part.records.start + place * len), 4 * len) };
                    part.recipe.encode(x, bytemuck::cast_slice_mut(record));
                }
            }
            Ok(())
        })
    }

    /// Starts a block's streams, which the micro-kernel prefetches only from some way in. If it is the `first` that
    /// its thread does, it will most likely be so for the next token too.
    fn prepare(&self, block: &Block, first: bool, scratch: &mut Scratch) {
        let (runs, target) = (block.runs(), &self.products.targets[0]);
        (0..runs.len.min(Tuning::current().stream_ahead)).step_by(64).for_each(|offset| runs.fetch(offset));
        if first {
            let is_fixed = target.weights.ne[2] == 1 && block.part.is_streamed();
            scratch.trail.begin(target.weights.address(), Runs { len: if is_fixed { runs.len } else { 0 }, ..runs });
        }
    }

    fn multiply(&self, Block { part, slab, units, columns }: Block, scratch: &mut Scratch) -> Result {
        let (Target { weights, dst, .. }, layout) = (part.target, part.recipe.layout);
        let product = Product { context: self.context, weights, dst, column: self.column };
        let records: &[f32] = bytemuck::cast_slice(self.memory.bytes(4 * part.records.start, 4 * part.records.len()));
        let rows = |[start, end]: [usize; 2]| slab.end.min(slab.start + start)..slab.end.min(slab.start + end);
        match part.recipe.form {
            Form::Dot(kernel) => {
                for first in (0..Streams::COUNT).map(|stream| stream * slab.len().div_ceil(Streams::COUNT)) {
                    self.context.team.reads(weights, part.matrix, rows([first + units.start, first + units.end]));
                }
                block::dot(kernel, &product, part, [slab, units], records, scratch)
            }
            Form::Tile(kernel) => {
                let rows = rows([units.start, units.end].map(|unit| unit * layout.rows));
                self.context.team.reads(weights, part.matrix, rows.clone());
                let records = &records[columns.start * layout.record_len..];
                let columns = part.columns.start + columns.start..part.columns.start + columns.end;
                block::tile(kernel, &product, &Part { columns, ..part.clone() }, rows, records, scratch)
            }
        }
    }
}
