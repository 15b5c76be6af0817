//! The micro-kernels of 64-bit Arm, which multiplies signed by signed bytes, and by a lane of a register.
//!
//! Quantised weights come from the common decoders. Activations have 8 bits, with a step for each 32, or for a whole
//! span where a tile multiplies a factored format.

mod columns;
mod dot;
mod fill;
mod float;
mod record;
mod strip;
mod tile;

pub use float::LaneTiles;

use super::{Block, DotKernel, Layout, Lookahead, MicroKernel, Rounding, Rows, Streams, TileKernel};
use crate::weights::{self, Shape};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, Neon};
use ggml_fat_tiers::Token;
use strip::{STRIPS, Strip};

/// A tier of this architecture.
pub trait Arm: Token + Isa<Floats = Neon<Self>> {}

impl<T: Token + Isa<Floats = Neon<T>>> Arm for T {}

type F<T> = <Neon<T> as Floats>::F;
type I<T> = <Neon<T> as Ints>::I;

/// Decodes weights in registers, and multiplies them along the rows by one column.
pub struct ByteDots<T>(pub T);

/// Multiplies `V` vectors of rows by `N` of columns: with `smmla` where the tier has it, and otherwise by lanes.
pub struct ByteTiles<T, const V: usize, const N: usize>(pub T);

#[inline]
fn shape_of(dtype: DType) -> Shape {
    weights::shape(dtype).expect("the type has a layout")
}

fn rounding(has_one_step: bool) -> Rounding {
    Rounding::Steps { bits: 8, run: if has_one_step { 256 } else { 32 } }
}

impl<T: Arm> MicroKernel for ByteDots<T> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        weights::shape(dtype).map(|_| Layout::dot("byte-dots", rounding(false), 1, record::LEN))
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        record::encode(self.0, Shape { factored: false, ..shape_of(dtype) }, x, record);
    }
}

impl<T: Arm> DotKernel for ByteDots<T> {
    fn multiply(&self, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
        dot::multiply(self.0, dtype, rows, streams, records, out);
    }
}

impl<T: Arm, const V: usize, const N: usize> MicroKernel for ByteTiles<T, V, N> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let strip = Strip::new::<T>(V, weights::shape(dtype)?);
        let shape = [STRIPS * strip.rows, N * strip.columns];
        let rounding = rounding(shape_of(dtype).factored);
        let layout = Layout::tile("byte-tiles", rounding, shape, record::LEN, 0, fill::STAGING_WORDS);
        Some(Layout { panel_len: STRIPS * strip.len, ..layout })
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        record::encode(self.0, shape_of(dtype), x, record);
    }
}

impl<T: Arm, const V: usize, const N: usize> TileKernel for ByteTiles<T, V, N> {
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        fill::fill::<T, V>(self.0, dtype, rows, staging, panel, lookahead);
    }

    fn multiply(&self, dtype: DType, block: &mut Block, sums: &mut [f32]) {
        tile::multiply::<T, V, N>(self.0, shape_of(dtype), block, sums);
    }
}
