//! The micro-kernels that multiply integers. Activations are quantised to meet the weights.

mod dot;
mod fill;
mod guard;
pub(super) mod record;
mod reduce;
mod rounded;
pub(super) mod scheme;
mod shared;
mod span;
mod tile;
mod wide;

pub use rounded::RoundedTiles;
pub use wide::WideDots;

use super::{Block, DotKernel, Layout, Lookahead, MicroKernel, Rows, Streams, TileKernel};
use crate::weights::{self, Format, Shape};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa};
use scheme::{Scheme, scheme_of};

/// Decodes weights in registers, and multiplies them along the rows by one column.
pub struct IntegerDots<T>(pub T);

/// The same by a few columns, which share the decoding.
pub struct SharedDots<T>(pub T);

/// Multiplies `MR` vectors of rows by words that are broadcast from `NR` columns.
pub struct IntegerTiles<T, const MR: usize, const NR: usize>(pub T);

#[inline]
fn shape_of(dtype: DType) -> Shape {
    weights::shape(dtype).expect("the type has a layout")
}

impl<T: Isa> MicroKernel for IntegerDots<T> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let scheme = Scheme::dot(T::Ints::MULTIPLY, weights::served_shape::<T>(dtype)?);
        Some(Layout::dot("integer-dots", scheme.rounding(), 1, scheme.record_len()))
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        record::encode(self.0, scheme_of!(dtype, F => Scheme::dot(T::Ints::MULTIPLY, F::SHAPE)), x, record);
    }
}

impl<T: Isa> DotKernel for IntegerDots<T> {
    fn multiply(&self, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
        dot::multiply(self.0, dtype, rows, streams, records, out);
    }
}

impl<T: Isa> MicroKernel for SharedDots<T> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        Some(Layout {
            name: "shared-dots",
            columns: shared::COLUMNS,
            fewest_columns: 2,
            by_pass: true,
            ..IntegerDots(self.0).layout(dtype)?
        })
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        IntegerDots(self.0).encode(dtype, x, record);
        shared::reorder(self.0, shape_of(dtype), record);
    }
}

impl<T: Isa> DotKernel for SharedDots<T> {
    fn multiply(&self, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
        shared::multiply(self.0, dtype, rows, streams, records, out);
    }
}

impl<T: Isa, const MR: usize, const NR: usize> MicroKernel for IntegerTiles<T, MR, NR> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let (scheme, rows) = (Scheme::tile(T::Ints::MULTIPLY, weights::served_shape::<T>(dtype)?), MR * T::Ints::LANES);
        let (record_len, row_len) = (scheme.record_len(), scheme.row().len);
        Some(Layout::tile("integer-tiles", scheme.rounding(), [rows, NR], record_len, row_len, fill::STAGING_WORDS))
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        record::encode(self.0, scheme_of!(dtype, F => Scheme::tile(T::Ints::MULTIPLY, F::SHAPE)), x, record);
    }
}

impl<T: Isa, const MR: usize, const NR: usize> TileKernel for IntegerTiles<T, MR, NR> {
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        fill::fill::<T, MR>(self.0, dtype, rows, staging, panel, lookahead);
    }

    fn multiply(&self, dtype: DType, block: &mut Block, sums: &mut [f32]) {
        tile::multiply::<T, MR, NR>(self.0, Scheme::tile(T::Ints::MULTIPLY, shape_of(dtype)), block, sums);
    }
}
