//! The tile form for weights that are multiplied as floats, by a lane of four activations.

use super::{Arm, F};
use crate::product::float::FloatTiles;
use crate::product::{BLOCK_PANELS, Block, Layout, Lookahead, MicroKernel, Rows, SPAN, TileKernel};
use crate::weights::eight;
use crate::{enter, inlined, tile};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Neon};

/// Multiplies `MR` vectors of rows by `NR` columns. It has the panels and the records of [`FloatTiles`].
pub struct LaneTiles<T, const MR: usize, const NR: usize>(pub T);

impl<T: Arm, const MR: usize, const NR: usize> MicroKernel for LaneTiles<T, MR, NR> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        FloatTiles::<T, MR, NR>(self.0).layout(dtype)
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        FloatTiles::<T, MR, NR>(self.0).encode(dtype, x, record);
    }
}

impl<T: Arm, const MR: usize, const NR: usize> TileKernel for LaneTiles<T, MR, NR> {
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        FloatTiles::<T, MR, NR>(self.0).fill(dtype, rows, staging, panel, lookahead);
    }

    fn multiply(&self, _: DType, block: &mut Block, sums: &mut [f32]) {
        let sums = cover::<T, MR, NR>(self.0, block, sums);
        let sums = cover::<T, MR, 2>(self.0, block, sums);
        cover::<T, MR, 1>(self.0, block, sums);
    }
}

/// Multiplies as many of the block's columns as fill whole tiles, and returns the other columns' sums.
fn cover<'s, T: Arm, const MR: usize, const NR: usize>(
    isa: T,
    block: &mut Block,
    sums: &'s mut [f32],
) -> &'s mut [f32] {
    let (s, depth, is_first) = (isa.floats(), block.depth, block.is_first);
    let tile = inlined!(|panel: &[f32], records: &[f32], sums: &mut [f32], lookahead: &mut Lookahead| {
        lookahead.advance(Lookahead::COLUMN_UNITS * NR);
        let held = products::<T, MR, NR>(s, &panel[..SPAN * 4 * MR], &records[..NR * SPAN], depth.min(SPAN));
        tile::put(s, held, is_first, sums, BLOCK_PANELS * 4 * MR);
    });
    enter!(isa, block.tiles([NR, SPAN, 4 * MR, SPAN * 4 * MR], sums, tile))
}

#[inline(always)]
fn products<T: Arm, const MR: usize, const NR: usize>(
    s: Neon<T>,
    panel: &[f32],
    records: &[f32],
    depth: usize,
) -> [[F<T>; MR]; NR] {
    let mut held = [[s.splat(0.0); MR]; NR];
    for first in (0..depth / 8).map(|run| 8 * run) {
        let (weights, x) = (&panel[first * 4 * MR..][..8 * 4 * MR], &records[first..][..(NR - 1) * SPAN + 8]);
        eight!(|i| {
            let weights: [F<T>; MR] = tile::load(s, &weights[i * 4 * MR..]);
            for n in 0..NR {
                let x = s.lanes(s.load(&x[n * SPAN + i / 4 * 4..]))[i % 4];
                for m in 0..MR {
                    held[n][m] = s.mul_add(weights[m], x, held[n][m]);
                }
            }
        });
    }
    for at in depth - depth % 8..depth {
        tile::step(s, &mut held, tile::load(s, &panel[at * 4 * MR..]), inlined!(|n| records[n * SPAN + at]));
    }
    held
}
