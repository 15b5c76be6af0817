//! Gathering parts until their encoded activations fill a batch. Then the threads encode those, and multiply.

use super::block;
use super::line::{Block, Line, cost};
use super::product::{Part, Product, Target};
use super::records::Records;
use crate::plan::Banded;
use crate::trail::Runs;
use crate::{Result, Scratch, Tensor};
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
    product: Product<'a>,
    products: Products<'a>,
    parts: Vec<Part<'a>>,
    records: Records<'a>,
}

impl<'a> Batch<'a> {
    pub fn new(product: Product<'a>, products: Products<'a>) -> Self {
        let repeats = products.targets[0].dst.rows() > products.x.rows();
        Self { product, products, parts: Vec::new(), records: Records::new(product, repeats) }
    }

    /// Multiplies a matrix of each target by all of its columns, now or later.
    pub fn add(&mut self, matrix: [usize; 2], columns: Range<usize>) -> Result {
        let (Products { x, targets, followers }, count, context) = (self.products, columns.len(), self.product.context);
        let is_halved =
            count >= HALVED_COLUMNS && count * x.ne[0] > HALVED_FLOATS && !targets[0].weights.dtype.is_quantized();
        let width = match count.div_ceil(Tuning::current().part_columns).max(1 + usize::from(is_halved)) {
            1 => count,
            parts => count.div_ceil(parts).next_multiple_of(targets[0].recipe(count, context).layout.columns),
        };
        for first in columns.clone().step_by(width) {
            let columns = first..columns.end.min(first + width);
            for (index, target) in targets.iter().enumerate() {
                let recipe = target.recipe(count, context);
                let len = self.records.len() + columns.len() * self.records.column_len(&recipe);
                let may_flush = index == 0 && followers.is_none() && !self.records.picks(&recipe);
                if may_flush && len > BATCH_FLOATS * context.threads() {
                    self.flush()?;
                }
                let start = self.parts.last().map_or(0, |last| last.cost.end);
                let encoding = self.records.find_or_add(recipe, columns.clone(), targets.len());
                let cost = start..start + cost(target, columns.len());
                context.team.uses(recipe.layout.name);
                self.parts.push(Part { target, matrix, columns: columns.clone(), recipe, encoding, cost });
            }
        }
        Ok(())
    }

    /// Multiplies what is left, and has the followers done.
    pub fn finish(mut self) -> Result {
        let bands = self.flush()?;
        if let Some(followers) = self.products.followers.filter(|_| bands == 1) {
            followers.follow(0..followers.steps, self.product.context);
        }
        Ok(())
    }

    /// Gives the number of bands. If there are several, they have been through the followers.
    fn flush(&mut self) -> Result<usize> {
        if self.parts.is_empty() {
            return Ok(1);
        }
        self.records.encode()?;
        let context = self.product.context;
        let line = Line::new(&self.parts, self.products.followers.map_or(1, |followers| followers.steps), context.team);
        let bands = line.bands;
        let followers = self.products.followers.filter(|_| bands > 1).map(|them| (them, context.countdowns(bands)));
        context.team.run(line.threads, line.tasks(), &|task, scratch| {
            let mut begins = true;
            line.blocks(task, |block| {
                let first = std::mem::take(&mut begins);
                // A block of strips fetches the start of the next one.
                let begins_stretch = first && line.begins_stretch(task);
                if begins_stretch || (!block.part.is_in_strips() && (first || block.units.start == 0)) {
                    self.prepare(&block, begins_stretch, scratch);
                }
                block::multiply(self.product, &self.records, block, scratch)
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
        self.records.clear();
        Ok(bands)
    }

    /// Starts a block's streams, which the micro-kernel prefetches only from some way in. If it is the `first` that
    /// its thread does, it will most likely be so for the next token too.
    fn prepare(&self, block: &Block, first: bool, scratch: &mut Scratch) {
        let (runs, target, tuning) = (block.runs(), &self.products.targets[0], Tuning::current());
        let start = if block.part.is_in_strips() {
            Runs::whole(runs.starts[0], tuning.strip_ahead)
        } else {
            Runs { len: runs.len.min(tuning.stream_ahead), ..runs }
        };
        (0..start.len).step_by(64).for_each(|offset| start.fetch(offset));
        if first {
            let is_fixed = target.weights.ne[2] == 1 && block.part.is_streamed();
            scratch.trail.begin(target.weights.address(), Runs { len: if is_fixed { runs.len } else { 0 }, ..runs });
        }
    }
}
