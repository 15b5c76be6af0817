//! The tile form for quantised weights.
//!
//! A tile's integer totals start afresh with each group, and are then scaled into a second set of sums: floats, or for
//! a factored shape, integers that become floats once for the span. Or they [run on](runs_on).
//! All the sums stay in registers, and the totals of two vectors of rows at a time.

use super::columns::{COLUMNS, Columns};
use super::strip::{FLOAT_ZERO, STRIPS, Strip, runs_on};
use super::{Arm, F, I, record};
use crate::product::{BLOCK_PANELS, Block, Lookahead};
use crate::weights::{Codes, Shape, four};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_simd::{Floats, Ints, Neon};

/// The flags that make a tile's kind.
const HALVES: u8 = 1;
const FACTORED: u8 = 2;
/// No code's magnitude is above 32, which matters only without `sdot`.
const SMALL: u8 = 4;

static STARTS: [[u32; 8]; 2] = [[FLOAT_ZERO.to_bits(); 8], [0; 8]];

pub fn multiply<T: Arm, const V: usize, const N: usize>(isa: T, shape: Shape, block: &mut Block, sums: &mut [f32]) {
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
    block: &mut Block,
    sums: &mut [f32],
) {
    const { assert!(V == 2 || (Neon::<T>::MATRIX && matches!(V, 4 | 6 | 8))) };
    const { assert!(N * Tile::<T, V, N, KIND>::LAYOUT.columns <= COLUMNS) };
    let (mut sums, layout, mut x) = (sums, Strip::new::<T>(V, shape), Columns::new());
    let mut records = block.records.as_chunks().0;
    while !records.is_empty() {
        let vectors = records.len().div_ceil(layout.columns);
        let width = if vectors >= N { N } else { vectors.min(2) };
        let (these, later) = records.split_at(records.len().min(width * layout.columns));
        let (these_sums, later_sums) = sums.split_at_mut(these.len() * Tile::<T, V, N, KIND>::STRIDE);
        if block.is_first {
            these_sums.fill(0.0);
        }
        x.merge(isa, these, shape);
        let (block, x) = (&mut *block, &x);
        match width {
            1 => enter!(isa, Tile::<T, V, 1, KIND>::cover(isa, layout.len, block, x, these_sums)),
            2 if const { N > 2 } => enter!(isa, Tile::<T, V, 2, KIND>::cover(isa, layout.len, block, x, these_sums)),
            _ => enter!(isa, Tile::<T, V, N, KIND>::cover(isa, layout.len, block, x, these_sums)),
        }
        (records, sums) = (later, later_sums);
    }
}

/// A group, with what every pair of row vectors needs of the columns. The optimiser would load that anew for each.
struct Group<T: Arm, const N: usize> {
    index: usize,
    /// For each 16 elements, if the tier has `smmla`. Other tiles have one pair, and load codes as they go.
    codes: [[I<T>; COLUMNS]; 2],
    steps: [F<T>; N],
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
    const SHAPE: Shape = Shape { halves: Self::GROUPS == 2, factored: Self::FACTORED, ..Shape::WIDE };
    const RUNNING: bool = runs_on::<T>(Self::SHAPE);
    /// That of a strip with no biases.
    const LAYOUT: Strip = Strip::new::<T>(V, Self::SHAPE);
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
        let (mut kept, mut totals) = ([[s.splat(0.0); V]; N], [[cast(s.splat(FLOAT_ZERO)); 2]; N]);
        for v in 0..if Self::RUNNING { V } else { 0 } {
            for kept in &mut kept {
                kept[v] = s.load(&self.strip[Self::LAYOUT.start + 4 * v..]);
            }
        }
        for group in 0..count * Self::GROUPS {
            let x = self.group(group);
            four!(|pair| if pair < V / 2 {
                if !Self::RUNNING {
                    totals = self.fresh_totals();
                }
                self.add_group(&mut kept, &mut totals, &x, 2 * pair);
            });
        }
        for n in 0..if Self::FACTORED { N } else { 0 } {
            for v in 0..V {
                let unit = s.mul(s.load(&self.strip[Self::LAYOUT.unit + 4 * v..]), self.x.factor(s, record::STEPS, n));
                kept[n][v] = s.mul(if Self::RUNNING { kept[n][v] } else { s.to_floats(cast(kept[n][v])) }, unit);
            }
        }
        kept
    }

    #[inline(always)]
    fn group(&self, index: usize) -> Group<T, N> {
        let mut group = Group { index, codes: [[self.s.splat32(0); COLUMNS]; 2], steps: [self.s.splat(0.0); N] };
        let pieces = 2 / Self::GROUPS;
        for piece in 0..if Self::MATRIX { pieces } else { 0 } {
            group.codes[piece] = four!(|n| self.x.codes(self.s, index * pieces + piece, n));
        }
        for n in 0..if Self::FACTORED { 0 } else { N } {
            group.steps[n] = self.x.factor(self.s, record::STEPS + index / Self::GROUPS, n);
        }
        group
    }

    #[inline(always)]
    fn fresh_totals(&self) -> [[I<T>; 2]; N] {
        let mut totals = [[self.s.splat32(0); 2]; N];
        // Loads are what bounds `smmla`, and its cores clear a register for nothing.
        for n in 0..if Self::MATRIX && Self::FACTORED { 0 } else { N } {
            totals[n] = self.s.reload(&STARTS[usize::from(Self::FACTORED)]);
        }
        totals
    }

    /// Adds one group of 32 or 16 elements, for two vectors of rows from `first` on. If the shape is factored and does
    /// not run on, `kept` holds the bits of integers.
    #[inline(always)]
    fn add_group(&self, kept: &mut [[F<T>; V]; N], totals: &mut [[I<T>; 2]; N], x: &Group<T, N>, first: usize) {
        let (s, group) = (self.s, x.index);
        self.add_piece(totals, group * (2 / Self::GROUPS), x.codes[0], first);
        if Self::GROUPS == 1 {
            self.add_piece(totals, 2 * group + 1, x.codes[1], first);
        }
        let scales = &self.strip[Self::LAYOUT.scales + group * Self::LAYOUT.factors..];
        for n in 0..N {
            // A loaded offset saves an instruction of the vector pipes. With `smmla`, there are not loads enough for all.
            let is_offset = !Self::FACTORED && (!Self::MATRIX || n + 1 < N);
            let offsets = if is_offset { self.x.offsets(s, group / Self::GROUPS, n) } else { [s.splat(0.0); 2] };
            for v in first..first + 2 {
                let (total, scale, sum) = (totals[n][v - first], s.load(&scales[4 * v..]), kept[n][v]);
                kept[n][v] = if Self::RUNNING {
                    s.mul_add(cast(total), scale, sum)
                } else if Self::FACTORED {
                    cast(s.pin(s.mul_add32(total, cast(scale), cast(sum))))
                } else {
                    let stepped = if is_offset {
                        s.mul_add(cast(total), x.steps[n], offsets[v - first])
                    } else {
                        s.mul(s.sub(cast(total), s.splat(FLOAT_ZERO)), x.steps[n])
                    };
                    let sum = s.mul_add(stepped, scale, sum);
                    if V > 2 { s.settle(sum) } else { sum }
                };
            }
        }
    }

    /// Adds the products of the 16 elements from `16 * piece` on.
    #[inline(always)]
    fn add_piece(&self, totals: &mut [[I<T>; 2]; N], piece: usize, x: [I<T>; COLUMNS], first: usize) {
        let (s, codes) = (self.s, &self.strip[piece * Self::LAYOUT.piece..][..Self::LAYOUT.piece]);
        let load = inlined!(|j: usize| [
            s.load_ints(&codes[4 * (j * V + first)..]),
            s.load_ints(&codes[4 * (j * V + first + 1)..])
        ]);
        if const { Self::MATRIX } {
            for j in 0..2 {
                let weights = load(j);
                for n in 0..N {
                    for v in 0..2 {
                        totals[n][v] = s.add_matrices(totals[n][v], x[2 * n + j], weights[v]);
                    }
                }
                // Otherwise more weights would be loaded ahead than there are registers for.
                for total in totals.as_flattened_mut() {
                    *total = if Self::FACTORED { *total } else { cast(s.settle(cast(*total))) };
                }
            }
        } else {
            let weights = four!(|j| load(j));
            for n in 0..N {
                totals[n] = s.add_by_lanes(totals[n], weights, self.x.codes(s, piece, n), KIND & SMALL != 0);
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
