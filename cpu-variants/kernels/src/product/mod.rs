//! Matrix products: rows of weights times columns of activations.
//!
//! Depth is cut into spans of [`SPAN`] elements. Activations are first encoded, one *record* for each span of each
//! column. Then there are two forms:
//!
//! - The *dot* form streams the weights past a few columns, decoding them in registers.
//! - The *tile* form decodes a span of a few rows into a *panel*, with the rows in the lanes, and runs every column
//!   past that. No copy of the weights outlives a panel.
//!
//! Each tier [picks](crate::Equipped) the [micro-kernels](MicroKernel) that do this.

#[cfg(target_arch = "aarch64")]
pub(crate) mod aarch64;
mod block;
pub(crate) mod float;
pub(crate) mod integer;
mod lookahead;
pub(crate) mod matrix;
mod micro;
mod rows;

pub use crate::weights::SPAN;
pub use block::Block;
pub use lookahead::Lookahead;
pub use micro::{DotKernel, Layout, MicroKernel, TileKernel};
pub use rows::{Rows, Streams};

use crate::tuning::Tuning;
use crate::{Equipped, Tiered};
use block::BLOCK_PANELS;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints};

/// A micro-kernel, by its form.
#[derive(Clone, Copy)]
pub enum Form {
    /// For few columns or few rows.
    Dot(&'static dyn DotKernel),
    /// For many of both.
    Tile(&'static dyn TileKernel),
}

/// How one tier multiplies one type.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// The type of the weights, as the micro-kernel is given them.
    pub dtype: DType,
    /// The micro-kernel.
    pub form: Form,
    /// Its sizes for the type.
    pub layout: Layout,
}

impl Recipe {
    /// Encodes up to [`Layout::depth`] elements of one column.
    #[inline]
    pub fn encode(&self, x: &[f32], record: &mut [f32]) {
        match self.form {
            Form::Dot(kernel) => kernel.encode(self.dtype, x, record),
            Form::Tile(kernel) => kernel.encode(self.dtype, x, record),
        }
    }
}

/// One tier's matrix products. With `exact`, activations stay `f32`.
pub trait ProductKernels {
    /// The dot form for so many `columns`, if weights of `dtype` have one.
    fn dot_recipe(&self, dtype: DType, exact: bool, columns: usize) -> Option<Recipe>;
    /// The tile form for so many `columns`, which every type has.
    fn tile_recipe(&self, dtype: DType, exact: bool, columns: usize) -> Recipe;
    /// The most columns for which the dot form beats the tile form, which has panels to fill.
    fn few_columns(&self, dtype: DType, depth: usize) -> usize;
}

/// The first of `kernels` that serves.
fn first_serving<K: MicroKernel + ?Sized>(
    kernels: impl IntoIterator<Item = &'static K>,
    form: fn(&'static K) -> Form,
    dtype: DType,
    exact: bool,
    columns: usize,
) -> Option<Recipe> {
    kernels.into_iter().find_map(|kernel| {
        let layout = kernel.layout(dtype).filter(|layout| !(exact && layout.rounds) && layout.suits(columns))?;
        Some(Recipe { dtype, form: form(kernel), layout })
    })
}

impl<T: Equipped> ProductKernels for Tiered<T> {
    fn dot_recipe(&self, dtype: DType, exact: bool, columns: usize) -> Option<Recipe> {
        first_serving(self.0.dot_kernels(), Form::Dot, dtype, exact, columns)
    }

    fn tile_recipe(&self, dtype: DType, exact: bool, columns: usize) -> Recipe {
        first_serving(self.1.into_iter().chain(self.0.tile_kernels()), Form::Tile, dtype, exact, columns)
            .expect("a tier's last tile kernel takes any type")
    }

    fn few_columns(&self, dtype: DType, depth: usize) -> usize {
        let (tuning, lanes) = (Tuning::current(), T::Floats::LANES);
        if dtype.is_quantized() {
            let own = self.dot_recipe(dtype, false, 1).map_or(0, |recipe| recipe.layout.beats_tiles);
            return tuning.integer_dot_columns[T::Ints::LANES / 8].max(own);
        }
        let is_paired = dtype == DType::BF16 && T::Ints::BF16;
        let most = if is_paired { tuning.paired_dot_columns } else { tuning.float_dot_columns[lanes / 8] };
        // Each dot product ends in a sum across the lanes, which weighs on short rows.
        (depth / (4 * lanes)).max(3).min(most)
    }
}
