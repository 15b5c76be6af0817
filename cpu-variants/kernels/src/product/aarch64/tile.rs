//! The tile form for quantised weights.
//!
//! A tile's integer totals start afresh with each group, and are then scaled into a second set of sums: floats, or for
//! a factored shape, integers that become floats once for the span. Both sets stay in registers.

use super::columns::{COLUMNS, Columns};
use super::strip::{STRIPS, Strip};
use super::{Arm, F, I, record};
use crate::enter;
use crate::product::{BLOCK_PANELS, Block, Lookahead};
use crate::weights::{Codes, Shape};
use bytemuck::cast;
use ggml_fat_simd::{Floats, Ints, Neon};

/// The flags that make a tile's kind.
const HALVES: u8 = 1;
const FACTORED: u8 = 2;
/// No code's magnitude is above 32, which matters only without `sdot`.
const SMALL: u8 = 4;

/// A total that starts at this float's bits needs no converting: whole numbers are all the floats near it.
const FLOAT_ZERO: f32 = 12_582_912.0;
static STARTS: [[u32; 8]; 2] = [[FLOAT_ZERO.to_bits(); 8], [0; 8]];

pub fn multiply<T: Arm, const V: usize, const N: usize>(isa: T, shape: Shape, block: Block, sums: &mut [f32]) {
    let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
    let is_small = !Neon::<T>::DOT && matches!(shape.codes, Codes::Narrow(..=32));
    let kind = flag(shape.halves, HALVES) | flag(shape.factored, FACTORED) | flag(is_small, SMALL);
    macro_rules! kinds {
        ($($kind:expr),*) => {{$(
            if kind == $kind {
                return columns::<T, V, N, { $kind }>(isa, shape, block, sums);
            }
        )*}};
    }
    kinds!(0, HALVES);
    if const { Neon::<T>::DOT } {
        kinds!(FACTORED, FACTORED | HALVES);
    } else {
        kinds!(SMALL, SMALL | HALVES, SMALL | FACTORED, SMALL | FACTORED | HALVES);
    }
    unreachable!("no tile is of kind {kind}");
}

/// Runs every column of a block, in tiles of `N` vectors and then in narrower ones.
fn columns<T: Arm, const V: usize, const N: usize, const KIND: u8>(
    isa: T,
    shape: Shape,
    block: Block,
    sums: &mut [f32],
) {
    const { assert!(N * Tile::<T, V, N, KIND>::LAYOUT.columns <= COLUMNS) };
    let (mut block, mut sums, layout, mut x) = (block, sums, Strip::new::<T>(V, shape), Columns::new());
    let mut records = block.records.as_chunks().0;
    while !records.is_empty() {
        let vectors = records.len().div_ceil(layout.columns);
        let width = if vectors >= N { N } else { vectors.min(2) };
        let (these, later) = records.split_at(records.len().min(width * layout.columns));
        let (these_sums, later_sums) = sums.split_at_mut(these.len() * Tile::<T, V, N, KIND>::STRIDE);
        x.merge(isa, these, shape.biased);
        let (block, x) = (&mut block, &x);
        match width {
            1 => enter!(isa, Tile::<T, V, 1, KIND>::cover(isa, layout.len, block, x, these_sums)),
            2 if const { N > 2 } => enter!(isa, Tile::<T, V, 2, KIND>::cover(isa, layout.len, block, x, these_sums)),
            _ => enter!(isa, Tile::<T, V, N, KIND>::cover(isa, layout.len, block, x, these_sums)),
        }
        (records, sums) = (later, later_sums);
    }
}

/// A strip, `N` vectors of columns, and how to multiply them.
struct Tile<'a, T, const V: usize, const N: usize, const KIND: u8> {
    s: Neon<T>,
    strip: &'a [f32],
    x: &'a Columns,
}

impl<T: Arm, const V: usize, const N: usize, const KIND: u8> Tile<'_, T, V, N, KIND> {
    const MATRIX: bool = Neon::<T>::MATRIX;
    const FACTORED: bool = KIND & FACTORED != 0;
    /// The groups in 32 weights.
    const GROUPS: usize = if KIND & HALVES == 0 { 1 } else { 2 };
    /// That of a strip with no biases.
    const LAYOUT: Strip =
        Strip::new::<T>(V, Shape { halves: Self::GROUPS == 2, factored: Self::FACTORED, ..Shape::WIDE });
    const STRIDE: usize = BLOCK_PANELS * STRIPS * Self::LAYOUT.rows;

    /// Multiplies every strip of a block by the same columns.
    #[inline(always)]
    fn cover(isa: T, strip_len: usize, block: &mut Block, x: &Columns, sums: &mut [f32]) {
        // A factored format has only whole spans.
        let count = if Self::FACTORED { 8 } else { (block.depth / 32).min(8) };
        for (index, strip) in block.panels.chunks_exact(strip_len).enumerate() {
            if index % STRIPS == 0 {
                block.lookahead.advance(Lookahead::COLUMN_UNITS * N * Self::LAYOUT.columns);
            }
            let (strip, biases) = strip.split_at(Self::LAYOUT.len);
            let tile = Tile::<T, V, N, KIND> { s: isa.floats(), strip, x };
            let mut held = tile.products(count);
            if !biases.is_empty() {
                tile.add_biases(&mut held, &biases[..8 * Self::GROUPS * Self::LAYOUT.factors], count);
            }
            tile.add_to(held, &mut sums[index * Self::LAYOUT.rows..]);
        }
    }

    /// The products of the first `count` times 32 elements, without the biases.
    #[inline(always)]
    fn products(&self, count: usize) -> [[F<T>; V]; N] {
        let s = self.s;
        let mut kept = [[s.splat(0.0); V]; N];
        for group in 0..count * Self::GROUPS {
            self.add_group(&mut kept, group);
        }
        for n in 0..if Self::FACTORED { N } else { 0 } {
            for v in 0..V {
                let unit = s.mul(s.load(&self.strip[Self::LAYOUT.unit + 4 * v..]), self.x.factor(s, record::STEPS, n));
                kept[n][v] = s.mul(s.to_floats(cast(kept[n][v])), unit);
            }
        }
        kept
    }

    /// Adds one group of 32 or 16 elements. If the shape is factored, `kept` holds the bits of integers.
    #[inline(always)]
    fn add_group(&self, kept: &mut [[F<T>; V]; N], group: usize) {
        let s = self.s;
        let mut totals = [[s.splat32(0); V]; N];
        // Loads are what bounds `smmla`, and its cores clear a register for nothing.
        for n in 0..if Self::MATRIX && Self::FACTORED { 0 } else { N } {
            for pair in totals[n].as_chunks_mut().0 {
                *pair = s.reload(&STARTS[usize::from(Self::FACTORED)]);
            }
        }
        self.add_piece(&mut totals, group * (2 / Self::GROUPS));
        if Self::GROUPS == 1 {
            self.add_piece(&mut totals, 2 * group + 1);
        }
        let scales = &self.strip[Self::LAYOUT.scales + group * Self::LAYOUT.factors..];
        for n in 0..N {
            for v in 0..V {
                let (total, scale, sum) = (totals[n][v], s.load(&scales[4 * v..]), kept[n][v]);
                kept[n][v] = if Self::FACTORED {
                    cast(s.pin(s.mul_add32(total, cast(scale), cast(sum))))
                } else {
                    let step = self.x.factor(s, record::STEPS + group / Self::GROUPS, n);
                    s.mul_add(s.mul(s.sub(cast(total), s.splat(FLOAT_ZERO)), scale), step, sum)
                };
            }
        }
    }

    /// Adds the products of the 16 elements from `16 * piece` on.
    #[inline(always)]
    fn add_piece(&self, totals: &mut [[I<T>; V]; N], piece: usize) {
        let (s, codes) = (self.s, &self.strip[piece * Self::LAYOUT.piece..][..Self::LAYOUT.piece]);
        let mut weights = [[s.splat32(0); V]; 4];
        for j in 0..4 / Self::LAYOUT.columns {
            for v in 0..V {
                weights[j][v] = s.load_ints(&codes[4 * (j * V + v)..]);
            }
        }
        for j in 0..Self::LAYOUT.columns {
            for n in 0..N {
                let x = self.x.codes(s, piece, n * Self::LAYOUT.columns + j);
                if const { Self::MATRIX } {
                    for v in 0..V {
                        totals[n][v] = s.add_matrices(totals[n][v], x, weights[j][v]);
                    }
                } else {
                    totals[n] = s.add_by_lanes(totals[n], weights, x, KIND & SMALL != 0);
                }
            }
        }
    }

    /// Adds each group's bias times the sum of its activations.
    #[inline(always)]
    fn add_biases(&self, held: &mut [[F<T>; V]; N], biases: &[f32], count: usize) {
        let s = self.s;
        for g in 0..count {
            for half in 0..Self::GROUPS {
                let biases = &biases[(Self::GROUPS * g + half) * Self::LAYOUT.factors..];
                for n in 0..N {
                    for v in 0..V {
                        held[n][v] = s.mul_add(
                            s.load(&biases[4 * v..]),
                            self.x.factor(s, record::SUMS + 8 * half + g, n),
                            held[n][v],
                        );
                    }
                }
            }
        }
    }

    /// `sums` starts at the tile's first. The last vector's second column may be missing from it.
    #[inline(always)]
    fn add_to(&self, held: [[F<T>; V]; N], sums: &mut [f32]) {
        let (s, Strip { rows, columns, .. }) = (self.s, Self::LAYOUT);
        for column in 0..N * columns {
            let Some(sums) = sums.get_mut(column * Self::STRIDE..column * Self::STRIDE + rows) else { break };
            let held = held[column / columns];
            for (m, sum) in sums.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let vector = if Self::MATRIX {
                    cast(s.zip64(cast(held[2 * m]), cast(held[2 * m + 1]))[column % 2])
                } else {
                    held[m]
                };
                s.store(s.add(s.load(sum), vector), sum);
            }
        }
    }
}
