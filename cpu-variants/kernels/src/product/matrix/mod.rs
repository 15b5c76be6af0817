//! The tile form on a matrix unit, which multiplies bfloat16s.
//!
//! Quantised weights are rounded to bfloat16s with their scales, and so are the activations. No sum then needs rescaling,
//! and the two roundings together cost less than rounding the activations to 8 bits does. IEEE halves would lose bits,
//! so they and their activations are each *split* into a high and a low bfloat16, and three of the four products are taken.
//!
//! A panel is a run of *steps* of 32 elements. A step has a word of every row for each two elements; if it is split,
//! the low parts follow the high ones.

mod expand;
mod tile;

use super::integer::IntegerTiles;
use super::{Block, Layout, Lookahead, MicroKernel, Rounding, Rows, SPAN, TileKernel};
use crate::tuning::Tuning;
use crate::{enter, inlined, row, weights};
use bytemuck::cast_slice_mut;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Isa, MatrixUnit, SIDE, Sixteen};

/// The rows of a panel, and the columns of a tile.
const WIDTH: usize = 2 * SIDE;
/// The elements in a step.
const STEP: usize = 2 * SIDE;
/// The words of a step, or of each part of a split one.
const PART: usize = STEP / 2 * WIDTH;
/// The words of a record, or of a row of a panel. A tile's records then stay in the level 1 cache.
const WORDS: usize = 256;
/// With a cache line more than its words, a tile's records are spread over the sets of the cache.
const RECORD: usize = WORDS + SIDE;
/// The most panels in a block. Every block reads all records, most often from the level 3 cache, so blocks are tall. An
/// odd number spreads a tile's sums over the sets.
const PANELS: usize = 15;

/// Multiplies on the matrix unit `U` what the vector unit of `T` has decoded.
pub struct MatrixTiles<T, U>(pub T, pub U);

impl<T: Isa, U> MatrixTiles<T, U> {
    /// Quantised weights pass through its panels.
    fn integer(&self) -> IntegerTiles<T, 2, 1> {
        IntegerTiles(self.0)
    }
}

impl<T: Isa<Ints: Sixteen>, U: MatrixUnit> MicroKernel for MatrixTiles<T, U> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let [halves, brain_floats, quantised] = Tuning::current().matrix_columns;
        let (fewest_columns, depth, staging_len) = match dtype {
            DType::F16 => (halves, WORDS, WIDTH * WORDS / 2),
            DType::BF16 => (brain_floats, 2 * WORDS, WIDTH * WORDS),
            _ => (quantised, 2 * WORDS, self.integer().layout(dtype).map(|codes| codes.panel_len + codes.staging_len)?),
        };
        let rounding = match dtype {
            // Two bfloat16s hold an IEEE half exactly.
            DType::F16 => [Rounding::None, Rounding::TwoBfloat16s],
            DType::BF16 => [Rounding::None, Rounding::Bfloat16],
            _ => [Rounding::Bfloat16; 2],
        };
        Some(Layout {
            fewest_columns,
            depth,
            panels: PANELS,
            large_blocks: true,
            staging_len,
            units: [PANEL_UNITS, Lookahead::COLUMN_UNITS],
            rounding,
            ..Layout::tile("matrix-tiles", Rounding::None, [WIDTH; 2], RECORD, WORDS, 0)
        })
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        let (isa, (steps, rest), record) = (self.0, x.as_chunks::<STEP>(), cast_slice_mut(&mut record[..WORDS]));
        let mut last = [0.0; STEP];
        last[..rest.len()].copy_from_slice(rest);
        for (x, at) in [(steps.as_flattened(), 0), (&last[..rest.len().next_multiple_of(STEP)], 2 * STEP * steps.len())]
        {
            match dtype {
                _ if x.is_empty() => {}
                DType::F16 => {
                    let record = &mut record[at..];
                    enter!(isa, split(isa.ints(), x, record));
                }
                _ => row::encode(isa, DType::BF16, x, &mut record[at..][..2 * x.len()]),
            }
        }
    }
}

/// The units of a [`Lookahead`] in filling a panel.
const PANEL_UNITS: usize = 2 * Lookahead::FILL_UNITS;

/// Writes the high bfloat16 of every value, and half a record later the low one.
#[inline(always)]
fn split<S: Floats>(s: S, x: &[f32], record: &mut [u8]) {
    let (highs, lows) = record.split_at_mut(2 * WORDS);
    let parts = highs.chunks_exact_mut(2 * S::LANES).zip(lows.chunks_exact_mut(2 * S::LANES));
    for (x, (high, low)) in x.chunks_exact(S::LANES).zip(parts) {
        s.store_bf16(s.load(x), high);
        s.store_bf16(s.sub(s.load(x), s.load_bf16(high)), low);
    }
}

impl<T: Isa<Ints: Sixteen>, U: MatrixUnit> TileKernel for MatrixTiles<T, U> {
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        let (isa, s) = (self.0, self.0.ints());
        if let Some((shape, layout)) = weights::shape(dtype).zip(self.integer().layout(dtype)) {
            let (codes, staging) = staging.split_at_mut(layout.panel_len);
            for (first, to) in (0..rows.depth).step_by(SPAN).zip(panel.chunks_exact_mut(WIDTH * SPAN / 2)) {
                let span = rows.part(dtype, [first, 0], [SPAN, WIDTH]);
                self.integer().fill(dtype, span, staging, codes, lookahead);
                let (codes, to) = (&*codes, &mut to[..span.depth / STEP * PART]);
                enter!(isa, expand::codes(s, shape, codes, to));
            }
            return;
        }
        let sizes = [rows.depth, rows.depth.next_multiple_of(STEP)].map(|len| 2 * len);
        // What follows a row that ends inside a step would be multiplied, if only by zero.
        let rows =
            if sizes[0] == sizes[1] { rows.padded(WIDTH, sizes, staging) } else { rows.copy(WIDTH, sizes, staging) };
        if dtype == DType::F16 {
            enter!(isa, expand::halves(s, rows, sizes[1], panel, lookahead));
        } else {
            enter!(isa, rows.transpose::<_, 2, 1>(s, sizes[1], panel, (lookahead, PANEL_UNITS), inlined!(|a| [a])));
        }
    }

    fn multiply(&self, dtype: DType, block: &mut Block, sums: &mut [f32]) {
        if dtype == DType::F16 {
            tile::multiply::<U, true>(self.1, block, sums);
        } else {
            tile::multiply::<U, false>(self.1, block, sums);
        }
    }
}
