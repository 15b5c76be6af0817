//! Matrix products: rows of weights times columns of activations.
//!
//! Depth is cut into spans of [`SPAN`] elements. Activations are first encoded, one *record* for each span of each
//! column. Then there are three forms:
//!
//! - The *strip* form multiplies weights that were [packed](Packing) when they were loaded, with the rows in the lanes.
//! - The *dot* form streams rows that lie as a file has them past a few columns, decoding them in registers.
//! - The *tile* form decodes a span of a few rows of either kind into a *panel*, with the rows in the lanes, and runs
//!   every column past that.
//!
//! Each tier [lists](crate::Equipped) the [micro-kernels](MicroKernel) that do this.

#[cfg(target_arch = "aarch64")]
pub(crate) mod aarch64;
mod block;
mod choice;
pub(crate) mod float;
pub(crate) mod integer;
mod lookahead;
pub(crate) mod matrix;
mod micro;
mod packer;
mod rows;
pub(crate) mod strip;

pub use crate::weights::SPAN;
pub use block::Block;
pub use choice::{Form, Precision, Problem, Recipe};
pub use lookahead::Lookahead;
pub use micro::{Ahead, DotKernel, Guard, Layout, MicroKernel, Rounding, StripColumn, StripKernel, Strips, TileKernel};
pub use packer::Packing;
pub use rows::{Rows, Streams};

use crate::{Tiered, weights};
use block::BLOCK_PANELS;
use ggml_fat_formats::DType;
use ggml_fat_simd::Isa;

/// One tier's matrix products.
pub trait ProductKernels {
    /// The fastest way to do a product.
    fn recipe(&self, problem: Problem) -> Recipe;
    /// The tile form, which every type has.
    fn tiles(&self, problem: Problem) -> Recipe;
    /// What each micro-kernel that takes this type declares, in the order in which they are tried.
    fn layouts(&self, dtype: DType) -> Vec<Layout>;
    /// The rows in a strip, if the tier packs rows of this type and length.
    fn strip_rows(&self, dtype: DType, depth: usize) -> Option<usize>;
    /// Packs whole strips. The slices have the same length.
    fn pack(&self, packing: &Packing, plain: &[u8], packed: &mut [u8]);
    /// Undoes [`pack`](Self::pack).
    fn unpack(&self, packing: &Packing, packed: &[u8], plain: &mut [u8]);

    /// How the tier packs rows of this type and length, if it does. It takes some microseconds to work out.
    fn packing(&self, dtype: DType, depth: usize) -> Option<Packing> {
        Some(Packing::new(weights::coding(dtype)?, depth, self.strip_rows(dtype, depth)?))
    }
}

impl<T: Isa> ProductKernels for Tiered<T> {
    fn recipe(&self, problem: Problem) -> Recipe {
        self.choose(problem)
    }

    fn tiles(&self, problem: Problem) -> Recipe {
        self.tile_recipe(problem)
    }

    fn layouts(&self, dtype: DType) -> Vec<Layout> {
        let strips = self.1.strips.iter().map(|kernel| kernel.layout(dtype));
        let dots = self.1.dots.iter().map(|kernel| kernel.layout(dtype));
        let tiles = self.1.matrix.iter().chain(&self.1.tiles).map(|kernel| kernel.layout(dtype));
        strips.chain(dots).chain(tiles).flatten().collect()
    }

    fn strip_rows(&self, dtype: DType, depth: usize) -> Option<usize> {
        weights::coding(dtype).filter(|coding| coding.packs(depth))?;
        self.1.strips.iter().find_map(|kernel| Some(kernel.layout(dtype)?.rows))
    }

    fn pack(&self, packing: &Packing, plain: &[u8], packed: &mut [u8]) {
        packer::pack(self.0, packing, plain, packed);
    }

    fn unpack(&self, packing: &Packing, packed: &[u8], plain: &mut [u8]) {
        packer::unpack(self.0, packing, packed, plain);
    }
}
