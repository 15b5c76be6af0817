//! Choosing the micro-kernel for a product. Every rule is here, every number is in [`tuning`](crate::tuning), and each
//! tier's list is in [`equipment`](crate::Equipped).

use super::{DotKernel, Layout, MicroKernel, Rounding, SPAN, StripKernel, TileKernel};
use crate::tuning::Tuning;
use crate::{Tiered, weights};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa};

/// With up to this many rows, most of a panel would be empty.
const FEW_ROWS: usize = 3;
/// With more columns, a grid takes too long to decode for each pass of the strip form.
const GRID_COLUMNS: usize = 24;
/// Rounding a span of activations to meet float weights pays only if half of it is used, and it meets so many.
const ROUNDED_WORK: usize = 24 << 10;

/// What a product may round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// Nothing: every term is multiplied as `f32`.
    Exact,
    /// The activations. What they meet may be a cache, in which a cell that is multiplied by 0 must not matter.
    Activations,
    /// The weights too.
    Weights,
}

/// One matrix times some columns.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// The type of the matrix.
    pub dtype: DType,
    /// The elements in a row.
    pub depth: usize,
    /// The rows.
    pub rows: usize,
    /// The columns.
    pub columns: usize,
    /// Whether the rows lie in [strips](super::Packing). The activations must then be free to be rounded.
    pub packed: bool,
    /// What may be rounded.
    pub precision: Precision,
}

/// A micro-kernel, by its form.
#[derive(Clone, Copy)]
pub enum Form {
    /// For few columns or few rows.
    Dot(&'static dyn DotKernel),
    /// For packed rows.
    Strip(&'static dyn StripKernel),
    /// For many rows and columns.
    Tile(&'static dyn TileKernel),
}

/// How one tier multiplies one type.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// The type of the weights, as the micro-kernel is given them.
    pub dtype: DType,
    /// The micro-kernel.
    pub form: Form,
    /// Its name, rounding and sizes for the type.
    pub layout: Layout,
}

impl Recipe {
    /// Encodes up to [`Layout::depth`] elements of one column.
    #[inline]
    pub fn encode(&self, x: &[f32], record: &mut [f32]) {
        match self.form {
            Form::Dot(kernel) => kernel.encode(self.dtype, x, record),
            Form::Strip(kernel) => kernel.encode(self.dtype, x, record),
            Form::Tile(kernel) => kernel.encode(self.dtype, x, record),
        }
    }
}

/// The first of `kernels` that serves.
fn first_serving<'a, K: MicroKernel + ?Sized + 'static>(
    kernels: impl IntoIterator<Item = &'a &'static K>,
    form: fn(&'static K) -> Form,
    Problem { dtype, columns, precision, .. }: Problem,
) -> Option<Recipe> {
    kernels.into_iter().find_map(|&kernel| {
        let layout = kernel.layout(dtype).filter(|layout| layout.needs() <= precision && layout.suits(columns))?;
        Some(Recipe { dtype, form: form(kernel), layout })
    })
}

impl Layout {
    /// The finest precision that allows its roundings.
    fn needs(&self) -> Precision {
        match self.rounding {
            [Rounding::None, Rounding::None] => Precision::Exact,
            [Rounding::None, _] => Precision::Activations,
            _ => Precision::Weights,
        }
    }
}

impl<T: Isa> Tiered<T> {
    pub(super) fn dot_recipe(&self, problem: Problem) -> Option<Recipe> {
        first_serving(&self.1.dots, Form::Dot, problem)
    }

    pub(super) fn tile_recipe(&self, problem: Problem) -> Recipe {
        first_serving(self.1.matrix.iter().chain(&self.1.tiles), Form::Tile, problem)
            .expect("a tier's last tile kernel takes any type")
    }

    pub(super) fn choose(&self, problem: Problem) -> Recipe {
        let Problem { dtype, depth, rows, columns, .. } = problem;
        if problem.packed {
            let is_grid = weights::coding(dtype).is_some_and(|coding| coding.grid.is_some());
            let most =
                Tuning::current().strip_columns[T::Ints::LANES / 8].min(if is_grid { GRID_COLUMNS } else { columns });
            let on_matrix_unit = first_serving(&self.1.matrix, Form::Tile, problem);
            let strips = || first_serving(&self.1.strips, Form::Strip, problem).filter(|_| columns <= most);
            return on_matrix_unit.or_else(strips).unwrap_or_else(|| self.tile_recipe(problem));
        }
        if depth == 0 {
            // Only the dot form writes a sum of nothing.
            return self.dot_recipe(Problem { dtype: DType::F32, ..problem }).expect("every tier has dots of f32");
        }
        let is_slight =
            !dtype.is_quantized() && (depth < SPAN / 2 || rows.saturating_mul(depth.min(SPAN)) < ROUNDED_WORK);
        let dot =
            if rows <= FEW_ROWS || columns <= self.few_columns(problem) { self.dot_recipe(problem) } else { None };
        let precision = if is_slight { Precision::Exact } else { problem.precision };
        dot.unwrap_or_else(|| self.tile_recipe(Problem { precision, ..problem }))
    }

    /// The most columns for which the dot form beats the tile form, which has panels to fill.
    fn few_columns(&self, problem: Problem) -> usize {
        let (tuning, lanes) = (Tuning::current(), T::Floats::LANES);
        if problem.dtype.is_quantized() {
            let own = self.dot_recipe(Problem { columns: 1, ..problem }).map_or(0, |recipe| recipe.layout.beats_tiles);
            return tuning.integer_dot_columns[T::Ints::LANES / 8].max(own);
        }
        let is_paired = problem.dtype == DType::BF16 && T::Ints::BF16;
        let most = if is_paired { tuning.paired_dot_columns } else { tuning.float_dot_columns[lanes / 8] };
        // Each dot product ends in a sum across the lanes, which weighs on short rows.
        (problem.depth / (4 * lanes)).max(3).min(most)
    }
}
