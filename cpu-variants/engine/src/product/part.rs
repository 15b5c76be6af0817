//! What a product is made of.
//!
//! A *target* is a tensor of weights with its result. Several may multiply the same activations. A *part* is one of a
//! target's matrices with some of its columns.

use crate::error::{Result, require};
use crate::tensors::{Output, Shared, Storage, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use ggml_fat_kernels::product::{Form, Precision, Problem, Recipe, Rounding, Rows};
use ggml_fat_kernels::tuning::Tuning;
use ggml_fat_tiers::Caches;
use std::ops::Range;

/// The most rows in a block of the dot or the strip form, so that their sums stay in a cache however short the rows
/// are.
const BLOCK_ROWS: [usize; 2] = [2048, 512];

/// The multiply-adds that take as long as a byte of weights from memory.
pub const BYTE_COST: usize = 12;

/// Weights, and where their products go.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub weights: Tensor<'a>,
    pub(super) dst: Shared<'a>,
    /// Whether the result is contiguous, aligned `f32`s.
    pub(super) is_plain: bool,
    /// The most that may be rounded.
    pub(super) precision: Precision,
}

impl<'a> Target<'a> {
    /// For the activations `x`.
    pub fn new(weights: Tensor<'a>, x: &Tensor, dst: Output<'a>, precision: Precision) -> Result<Self> {
        require(!weights.overlaps(&dst) && !x.overlaps(&dst), "a result apart from its sources")?;
        require(weights.ne[0] == x.ne[0] && weights.ne[1] == dst.ne[0], "a result of the product's shape")?;
        // SAFETY: a product reads nothing else, and an epilogue reads only what has been written.
        Ok(Self { weights, is_plain: dst.is_plain(), dst: unsafe { dst.knowing(false) }.share(), precision })
    }

    /// How a matrix is multiplied by so many `columns`.
    pub(super) fn recipe(&self, columns: usize, precision: Precision, kernels: &dyn Kernels) -> Recipe {
        let (dtype, [depth, rows, ..], packed) = (self.weights.dtype, self.weights.ne, self.is_packed());
        let problem = Problem { dtype, depth, rows, columns, packed, precision };
        if self.weights.has_packed_rows() {
            return kernels.recipe(problem);
        }
        // Elements that lie apart are gathered as floats.
        kernels.tiles(Problem { dtype: DType::F32, precision: Precision::Exact, ..problem })
    }

    /// What it costs to multiply one of its matrices by some columns.
    pub(super) fn cost(&self, columns: usize) -> u64 {
        (self.rows() * (BYTE_COST * self.row_bytes() + self.weights.ne[0] * columns).max(1)) as u64
    }

    pub fn is_packed(&self) -> bool {
        self.weights.storage == Storage::Packed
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
    pub recipe: &'a Recipe,
    /// Which of the batch's [encodings](super::records) has its columns.
    pub encoding: usize,
}

impl<'a> Part<'a> {
    pub fn is_dot(&self) -> bool {
        matches!(self.recipe.form, Form::Dot(_))
    }

    pub fn is_in_strips(&self) -> bool {
        matches!(self.recipe.form, Form::Strip(_))
    }

    pub fn is_tiled(&self) -> bool {
        matches!(self.recipe.form, Form::Tile(_))
    }

    /// Whether its speed is set by reading the weights from memory.
    pub fn is_streamed(&self) -> bool {
        let columns = self.columns.len();
        columns <= Tuning::current().streamed_columns && (!self.is_tiled() || columns <= self.recipe.layout.rows)
    }

    /// Whether its rows may be cut anywhere. Packed ones lie in strips, and a guard judges whole panels.
    pub fn has_loose_rows(&self) -> bool {
        !self.target.is_packed() && !matches!(self.recipe.form, Form::Tile(kernel) if kernel.guard().is_some())
    }

    /// The rows from the start of one [unit](Self::block_units) to that of the next.
    pub fn unit_step(&self) -> usize {
        if self.is_dot() { 1 } else { self.recipe.layout.rows }
    }

    /// The address of a row, or of the strip that it starts.
    pub fn address(&self, row: usize) -> usize {
        self.target.weights.address() + self.target.weights.offset([0, row, self.matrix[0], self.matrix[1]])
    }

    /// Some rows of its matrix. Their bytes go on to the end of the tensor.
    pub fn rows(&self, rows: Range<usize>) -> Rows<'a> {
        let weights = &self.target.weights;
        if weights.is_empty() {
            return Rows::plain(&[], 0, 0, rows.len());
        }
        let packed = self.target.is_packed().then_some([0, rows.start]);
        let offset = self.address(if packed.is_some() { 0 } else { rows.start }) - weights.address();
        Rows {
            packed,
            ..Rows::plain(weights.bytes(offset, weights.extent() - offset), weights.nb[1], weights.ne[0], rows.len())
        }
    }

    /// The most *units* in a block. A unit is the rows that the micro-kernel multiplies together.
    pub fn block_units(&self) -> usize {
        let (tuning, layout, cached) = (Tuning::current(), &self.recipe.layout, Caches::current().l2 / 4);
        let streamed = tuning.dot_bytes[usize::from(self.columns.len() > layout.columns)];
        let unit_bytes = layout.rows * self.target.row_bytes().max(1);
        match self.recipe.form {
            Form::Tile(_) if self.is_streamed() => 1,
            Form::Tile(_) => {
                let floats = usize::from(layout.rounding[1] == Rounding::None);
                let tuned = if layout.large_blocks { usize::MAX } else { tuning.block_bytes[floats] };
                (tuned.min(cached) / (4 * layout.panel_len)).clamp(1, layout.panels)
            }
            Form::Dot(_) => streamed.div_ceil(unit_bytes).min(BLOCK_ROWS[0] / layout.rows),
            Form::Strip(_) => {
                let panel_bytes = 4 * layout.panel_len * self.target.weights.ne[0].div_ceil(layout.depth);
                (if self.is_streamed() { streamed / unit_bytes } else { 2 * cached / (unit_bytes + panel_bytes) })
                    .clamp(1, BLOCK_ROWS[1] / layout.rows)
            }
        }
    }
}
