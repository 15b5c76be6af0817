//! A product's parts, each with its micro-kernel and its records. It borrows nothing, so a plan or a worker can keep
//! it.

use super::operands::Product;
use super::part::{Part, Target};
use super::records::{Records, column_len, picks};
use super::routes::Routes;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::{At, Output, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_formats::float::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
use ggml_fat_kernels::product::{Precision, Recipe};
use ggml_fat_kernels::tuning::Tuning;
use std::ops::Range;

/// Activations that stay floats are multiplied in at least two parts from so many on, if there are so many columns.
/// Their records then take no more memory than upstream's copy of them in 16 bits.
const HALVED_FLOATS: usize = 2 << 20;
const HALVED_COLUMNS: usize = 256;

/// A [`Part`], by numbers.
struct Entry {
    target: usize,
    /// Unless there are routes.
    matrix: [usize; 2],
    columns: Range<usize>,
    recipe: usize,
    encoding: usize,
    /// Its stretch of the [line](super::line).
    cost: Range<u64>,
}

/// The parts of one *batch*: as many as have room for their records.
#[derive(Default)]
pub struct Schedule {
    pub records: Records,
    pub recipes: Vec<Recipe>,
    /// The target and the number of columns that each recipe was chosen for.
    chosen_for: Vec<[usize; 2]>,
    /// Each target's, for these activations.
    precisions: Vec<Precision>,
    entries: Vec<Entry>,
}

/// Whether upstream, which converts activations to the type of float weights, loses nothing by that. The first value
/// nearly always tells.
fn is_exact_as(x: &Tensor, dtype: DType) -> bool {
    let round_trip: fn(f32) -> f32 = match dtype {
        DType::F16 => |value| f16_to_f32(f32_to_f16(value)),
        DType::BF16 => |value| bf16_to_f32(f32_to_bf16(value)),
        _ => return false,
    };
    let is_exact = |at: At| (0..x.ne[0]).map(|i| x.get_f32([i, at[1], at[2], at[3]])).all(|v| round_trip(v) == v);
    x.dtype == dtype || (x.dtype == DType::F32 && (0..x.rows()).all(|row| is_exact(x.row_start(row))))
}

/// Rounding exact activations to the weights' type costs nothing, but any other rounding would show.
fn precision(target: &Target, x: &Tensor) -> Precision {
    match target.weights.dtype {
        dtype if target.precision == Precision::Exact || !is_exact_as(x, dtype) => target.precision,
        DType::BF16 => Precision::Activations,
        _ => Precision::Exact,
    }
}

impl Schedule {
    /// Starts on a product, whose ids have been read.
    pub fn begin(&mut self, product: &Product) {
        self.reset(product.targets.iter().map(|target| precision(target, product.x)));
    }

    /// Starts on a product whose data is not there yet.
    pub fn suppose(&mut self, product: &Product) {
        self.reset(product.targets.iter().map(|target| target.precision));
    }

    /// Whether what was [supposed](Self::suppose) holds for a product's data.
    #[inline]
    pub fn holds_for(product: &Product) -> bool {
        product.routes.are_alone()
            && product.targets.iter().all(|target| precision(target, product.x) == target.precision)
    }

    fn reset(&mut self, precisions: impl Iterator<Item = Precision>) {
        self.next_batch();
        self.recipes.clear();
        self.chosen_for.clear();
        self.precisions.clear();
        self.precisions.extend(precisions);
    }

    fn next_batch(&mut self) {
        self.entries.clear();
        self.records.0.clear();
    }

    /// Tells those who want to know of the micro-kernels that will be used.
    pub fn announce(&self, context: &Context) {
        self.recipes.iter().for_each(|recipe| context.team.uses(recipe.layout.name));
    }

    /// Lists every part. Whenever the records would pass `room` floats, `flush` gets the batch so far, and a new one
    /// begins. One part of each target may exceed the room.
    pub fn fill(
        &mut self,
        product: &Product,
        context: &Context,
        room: usize,
        flush: &dyn Fn(&Self) -> Result,
    ) -> Result {
        let mut start = 0;
        while let Some((matrix, end)) = product.matrix(start) {
            let (count, is_float) = (end - start, !product.targets[0].weights.dtype.is_quantized());
            let is_halved = is_float && count >= HALVED_COLUMNS && count * product.x.ne[0] > HALVED_FLOATS;
            let (leading, most) = (self.recipe(product, 0, count, context), Tuning::current().part_columns);
            let width = if is_halved || count > most {
                count.div_ceil(count.div_ceil(most).max(2)).next_multiple_of(self.recipes[leading].layout.columns)
            } else {
                count
            };
            while start < end {
                let (columns, recipe) = (start..end.min(start + width), &self.recipes[leading]);
                let is_full = || self.records.len() + columns.len() * column_len(product, recipe) > room;
                if room < usize::MAX && !self.entries.is_empty() && !picks(product, recipe) && is_full() {
                    flush(self)?;
                    self.next_batch();
                }
                for target in 0..product.targets.len() {
                    let recipe = if target == 0 { leading } else { self.recipe(product, target, count, context) };
                    let encoding = self.records.find_or_add(product, &self.recipes, recipe, columns.clone());
                    let before = self.entries.last().map_or(0, |last| last.cost.end);
                    let cost = before..before + product.targets[target].cost(columns.len());
                    self.entries.push(Entry { target, matrix, columns: columns.clone(), recipe, encoding, cost });
                }
                start = columns.end;
            }
        }
        Ok(())
    }

    /// The number of the recipe for one of a target's matrices and so many columns.
    #[inline]
    fn recipe(&mut self, product: &Product, target: usize, columns: usize, context: &Context) -> usize {
        self.chosen_for.iter().position(|&key| key == [target, columns]).unwrap_or_else(|| {
            self.chosen_for.push([target, columns]);
            self.recipes.push(product.targets[target].recipe(columns, self.precisions[target], context.kernels));
            self.recipes.len() - 1
        })
    }

    /// Encodes the batch's columns into `memory`.
    pub fn encode(&self, product: &Product, memory: Output, context: &Context) -> Result {
        self.records.encode(product, &self.recipes, memory, context)
    }

    #[inline]
    pub fn parts<'a>(&'a self, &Product { targets, routes, .. }: &Product<'a>) -> Parts<'a> {
        Parts { targets, routes, recipes: &self.recipes, entries: &self.entries }
    }
}

/// A batch's parts, in order.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    targets: &'a [Target<'a>],
    routes: &'a Routes,
    recipes: &'a [Recipe],
    entries: &'a [Entry],
}

impl<'a> Parts<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(self, index: usize) -> Part<'a> {
        let Entry { target, matrix, ref columns, recipe, encoding, .. } = self.entries[index];
        Part {
            target: &self.targets[target],
            matrix: self.routes.expert_of(columns.start).map_or(matrix, |expert| [expert, 0]),
            columns: columns.clone(),
            recipe: &self.recipes[recipe],
            encoding,
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Part<'a>> {
        (0..self.len()).map(move |index| self.get(index))
    }

    /// The cost of all of them.
    pub fn cost(self) -> u64 {
        self.entries.last().map_or(0, |last| last.cost.end)
    }

    /// The number of the part that has some point of that cost, and all its points.
    #[inline]
    pub fn at(self, cost: u64) -> (usize, Range<u64>) {
        let index = self.entries.partition_point(|entry| entry.cost.end <= cost);
        (index, self.entries[index].cost.clone())
    }
}
