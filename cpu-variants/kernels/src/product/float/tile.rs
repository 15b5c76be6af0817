//! The tile form for weights that are multiplied as floats.
//!
//! A tile is `MR` vectors of rows by `NR` columns. Its sums take `MR * NR` registers, the weights `MR`, and a broadcast
//! activation one.

use crate::product::{BLOCK_PANELS, Block, Layout, Lookahead, MicroKernel, Rounding, Rows, SPAN, TileKernel};
use crate::{enter, inlined, row, tile};
use bytemuck::{cast, cast_slice, cast_slice_mut};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, prefetch};
use ggml_fat_tiers::Family;

/// Widens any weights to `f32`, and multiplies them by broadcast activations.
pub struct FloatTiles<T, const MR: usize, const NR: usize>(pub T);

/// Multiplies pairs of bfloat16s. Activations are rounded to them, as upstream does.
pub struct Bf16Tiles<T, const MR: usize, const NR: usize>(pub T);

/// The layout for a tile's `shape`, where a span takes `words`.
const fn layout(name: &'static str, activations: Rounding, shape: [usize; 2], words: usize) -> Layout {
    Layout::tile(name, activations, shape, words, words, words)
}

/// Runs every column of a block, in tiles of `NR` and then in narrower ones. A span takes `$words`, of which `$steps`
/// are used, and `$add` is the multiply-add.
macro_rules! cover {
    ($isa:expr, $s:ident, $words:expr, $steps:expr, $add:ident, $block:ident, $sums:ident) => {
        let steps = ($steps, $block.is_first);
        cover!($isa, $s, $words, steps, $add, $block, $sums; NR, 4, 2, 1);
        debug_assert!($sums.is_empty());
    };
    ($isa:expr, $s:ident, $words:expr, $steps:ident, $add:ident, $block:ident, $sums:ident; $($width:tt),*) => {$(
        let tile = inlined!(|panel: &[f32], records: &[f32], sums: &mut [f32], lookahead: &mut Lookahead| {
            run::<_, MR, $width, { $words }>($s, panel, $steps, records, sums, lookahead, $add);
        });
        let block = &mut *$block;
        let $sums = enter!($isa, block.tiles([$width, $words, MR * lanes($s), $words * MR * lanes($s)], $sums, tile));
    )*};
}

impl<T: Isa, const MR: usize, const NR: usize> MicroKernel for FloatTiles<T, MR, NR> {
    fn layout(&self, _: DType) -> Option<Layout> {
        Some(layout("float-tiles", Rounding::None, [MR * T::Floats::LANES, NR], SPAN))
    }

    fn encode(&self, _: DType, x: &[f32], record: &mut [f32]) {
        super::copy_padded(x, record);
    }
}

impl<T: Isa, const MR: usize, const NR: usize> TileKernel for FloatTiles<T, MR, NR> {
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        let (isa, s, count, depth) = (self.0, self.0.floats(), MR * T::Floats::LANES, rows.depth.min(SPAN));
        let len = dtype.row_bytes(depth);
        let mut reach = len.next_multiple_of(16);
        let rows = if matches!(dtype, DType::F32 | DType::F16 | DType::BF16) {
            rows.padded(count, [len, reach], staging)
        } else {
            let (used, unused) = staging[..count * SPAN].split_at_mut(rows.count * SPAN);
            // Stale words could be subnormal, which would slow the lanes beside them.
            unused.fill(0.0);
            for (row, to) in used.chunks_exact_mut(SPAN).enumerate() {
                row::decode(isa, dtype, &rows.bytes[row * rows.stride..][..len], &mut to[..depth]);
            }
            reach = (4 * depth).next_multiple_of(16);
            Rows::plain(cast_slice(staging), 4 * SPAN, depth, count)
        };
        match dtype {
            DType::F16 => transpose::<_, _, MR, 2>(isa, s, rows, reach, panel, lookahead, inlined!(|a| s.split_f16(a))),
            DType::BF16 => {
                transpose::<_, _, MR, 2>(isa, s, rows, reach, panel, lookahead, inlined!(|a| s.split_bf16(a)));
            }
            _ => transpose::<_, _, MR, 1>(isa, s, rows, reach, panel, lookahead, inlined!(|a| [a])),
        }
    }

    fn multiply(&self, _: DType, block: &mut Block, sums: &mut [f32]) {
        let (isa, s) = (self.0, self.0.floats());
        let add = inlined!(|a, b, sum| s.mul_add(a, b, sum));
        cover!(isa, s, SPAN, block.depth, add, block, sums);
    }
}

impl<T: Isa, const MR: usize, const NR: usize> MicroKernel for Bf16Tiles<T, MR, NR> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        // Intel's cores take four times as long over that instruction as over one on floats.
        let is_fast = !T::Ints::BF16 || Family::current() != Family::Intel;
        (dtype == DType::BF16 && is_fast).then_some(layout(
            "bf16-tiles",
            Rounding::Bfloat16,
            [MR * T::Ints::LANES, NR],
            SPAN / 2,
        ))
    }

    fn encode(&self, _: DType, x: &[f32], record: &mut [f32]) {
        let (values, padding) = cast_slice_mut(record).split_at_mut(2 * x.len());
        row::encode(self.0, DType::BF16, x, values);
        padding.fill(0);
    }
}

impl<T: Isa, const MR: usize, const NR: usize> TileKernel for Bf16Tiles<T, MR, NR> {
    fn fill(&self, _: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        let (s, count, len) = (self.0.ints(), MR * T::Ints::LANES, 2 * rows.depth.min(SPAN));
        let sizes = [len, len.next_multiple_of(16)];
        // What follows a row of odd length would be multiplied, if only by zero.
        let rows = if len % 4 == 0 { rows.padded(count, sizes, staging) } else { rows.copy(count, sizes, staging) };
        transpose::<_, _, MR, 1>(self.0, s, rows, sizes[1], panel, lookahead, inlined!(|a| [a]));
    }

    fn multiply(&self, _: DType, block: &mut Block, sums: &mut [f32]) {
        let (isa, s) = (self.0, self.0.ints());
        let add = inlined!(|a, b, sum| s.add_bf16_pairs(sum, cast(a), cast(b)));
        cover!(isa, s, SPAN / 2, block.depth.div_ceil(2), add, block, sums);
    }
}

#[inline(always)]
fn lanes<S: Floats>(_: S) -> usize {
    S::LANES
}

fn transpose<T: Isa, S: Floats, const MR: usize, const N: usize>(
    isa: T,
    s: S,
    rows: Rows,
    reach: usize,
    panel: &mut [f32],
    lookahead: &mut Lookahead,
    widen: impl Fn(S::F) -> [S::F; N],
) {
    enter!(isa, rows.transpose::<S, MR, N>(s, reach, panel, (lookahead, Lookahead::FILL_UNITS), widen));
}

/// One tile, of so many `steps`.
#[inline(always)]
fn run<S: Floats, const MR: usize, const NR: usize, const RECORD: usize>(
    s: S,
    panel: &[f32],
    (steps, is_first): (usize, bool),
    records: &[f32],
    sums: &mut [f32],
    lookahead: &mut Lookahead,
    add: impl Fn(S::F, S::F, S::F) -> S::F,
) {
    /// The quads of steps between two advances of the lookahead.
    const RUN: usize = 8;
    let (panel, records) = (&panel[..steps.min(RECORD) * MR * S::LANES], &records[..NR * RECORD]);
    let pace = inlined!(|quad: usize| {
        if quad.is_multiple_of(RUN) {
            lookahead.advance(Lookahead::COLUMN_UNITS * NR * 4 * RUN / RECORD);
        }
        // The next tile's records are asked for over the course of this one.
        for line in 0..NR.div_ceil(4) {
            prefetch(records, 4 * NR * (RECORD + 4 * quad) + 64 * line);
        }
    });
    let held = tile::product::<S, MR, NR>(s, panel, records, RECORD, add, pace);
    tile::put(s, held, is_first, sums, BLOCK_PANELS * MR * S::LANES);
}
