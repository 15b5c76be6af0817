//! What a product is made of.
//!
//! A *target* is a tensor of weights with its result. Several may multiply the same activations. A *part* is one of a
//! target's matrices with some of its columns.

use crate::{Context, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::{Form, Recipe, SPAN};
use ggml_fat_kernels::tuning::Tuning;
use ggml_fat_tiers::Caches;
use std::ops::Range;

/// With up to this many rows, most of a panel would be empty.
const FEW_ROWS: usize = 3;
/// The most units in a block of the dot form, so that their sums stay in a cache however short the rows are.
const DOT_UNITS: usize = 512;
/// Rounding a span of activations to meet float weights pays only if half of it is used, and it meets so many.
const ROUNDED_WORK: usize = 24 << 10;

/// Where a column's activations and results start.
pub struct Column {
    pub x: [usize; 4],
    pub dst: [usize; 4],
}

/// Weights, and where their products go.
pub struct Target<'a> {
    pub weights: &'a Tensor,
    pub dst: Tensor,
    /// Whether activations must not be rounded.
    pub exact: bool,
}

impl Target<'_> {
    /// How a matrix is multiplied by so many `columns`.
    pub fn recipe(&self, columns: usize, context: &Context) -> Recipe {
        let (kernels, dtype, [depth, rows, ..]) = (context.kernels, self.weights.dtype, self.weights.ne);
        if depth == 0 {
            // Only the dot form writes a sum of nothing.
            return kernels.dot_recipe(DType::F32, true, columns).expect("every tier has the dot form for f32");
        }
        if !self.weights.has_packed_rows() {
            return kernels.tile_recipe(DType::F32, true, columns);
        }
        let few = rows <= FEW_ROWS || columns <= kernels.few_columns(dtype, depth);
        let dot = if few { kernels.dot_recipe(dtype, self.exact, columns) } else { None };
        let is_slight =
            !dtype.is_quantized() && (depth < SPAN / 2 || rows.saturating_mul(depth.min(SPAN)) < ROUNDED_WORK);
        dot.unwrap_or_else(|| kernels.tile_recipe(dtype, self.exact || is_slight, columns))
    }

    pub fn rows(&self) -> usize {
        self.weights.ne[1]
    }

    pub fn row_bytes(&self) -> usize {
        self.weights.dtype.row_bytes(self.weights.ne[0])
    }
}

/// One matrix with some of its columns.
#[derive(Clone)]
pub struct Part<'a> {
    pub target: &'a Target<'a>,
    /// The matrix's place along the weights' two outer dimensions.
    pub matrix: [usize; 2],
    pub columns: Range<usize>,
    pub recipe: Recipe,
    /// Where its records are in the batch: a column at a time, or [a pass at a time](ggml_fat_kernels::product::Layout::by_pass).
    pub records: Range<usize>,
    /// The columns that are encoded for it and for the parts before it.
    pub encoded: usize,
    /// Its stretch of the [line](super::line).
    pub cost: Range<u64>,
}

impl Part<'_> {
    pub fn is_tiled(&self) -> bool {
        matches!(self.recipe.form, Form::Tile(_))
    }

    /// Whether its speed is set by reading the weights from memory.
    pub fn is_streamed(&self) -> bool {
        let columns = self.columns.len();
        columns <= Tuning::current().streamed_columns && (!self.is_tiled() || columns <= self.recipe.layout.rows)
    }

    /// The most *units* in a block. A unit is the rows that the micro-kernel multiplies together.
    pub fn block_units(&self) -> usize {
        let (tuning, layout) = (Tuning::current(), self.recipe.layout);
        match self.recipe.form {
            Form::Tile(_) if self.is_streamed() => 1,
            Form::Tile(_) => {
                let tuned =
                    if layout.large_blocks { usize::MAX } else { tuning.block_bytes[usize::from(!layout.rounds)] };
                (tuned.min(Caches::current().l2 / 4) / (4 * layout.panel_len)).clamp(1, layout.panels)
            }
            Form::Dot(_) => {
                let bytes = tuning.dot_bytes[usize::from(self.columns.len() > layout.columns)];
                bytes.div_ceil(layout.rows * self.target.row_bytes().max(1)).min(DOT_UNITS)
            }
        }
    }
}

/// What a block needs to know of its product.
pub struct Product<'a> {
    pub context: &'a Context<'a>,
    pub weights: &'a Tensor,
    pub dst: &'a Tensor,
    pub column: &'a (dyn Fn(usize) -> Column + Sync),
}
