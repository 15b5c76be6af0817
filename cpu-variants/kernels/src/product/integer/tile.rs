//! The tile form for quantised weights.
//!
//! A tile is `MR` vectors of rows by `NR` columns. Its integer totals take `MR * NR` registers, the weights `MR`, a
//! broadcast activation one and a product one. The totals start afresh with each group, and are then scaled into a
//! second set of sums: floats, or for a factored shape, integers that become floats once for the span. That set is held
//! in registers too where it fits, and otherwise in the level 1 cache.

use super::reduce;
use super::scheme::{Elements, FLOAT_ZERO, RowLayout, Scheme, record};
use crate::product::{BLOCK_PANELS, Block, Lookahead};
use crate::weights::{Shape, four};
use crate::{enter, inlined, tile};
use bytemuck::cast;
use ggml_fat_simd::{Floats, Ints, Isa, Multiply, prefetch};

/// The flags that make a tile's kind. They stand for parts of a [`Scheme`].
const WORDS: u8 = 1;
const HALVES: u8 = 2;
const CENTRED: u8 = 4;
const FACTORED: u8 = 8;
const SHORT: u8 = 16;
const LATE: u8 = 32;
const FLOATING: u8 = 64;

pub fn multiply<T: Isa, const MR: usize, const NR: usize>(isa: T, scheme: Scheme, block: &mut Block, sums: &mut [f32]) {
    let (shape, words) = (scheme.shape, scheme.elements == Elements::Words);
    let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
    // Formats with halves and no centre are too rare for a kind of their own.
    let centred = !words && !scheme.late && (scheme.centre != 0 || scheme.floating || shape.halves);
    let kind = flag(words, WORDS)
        | flag(shape.halves, HALVES)
        | flag(centred, CENTRED)
        | flag(shape.factored, FACTORED)
        | flag(scheme.short, SHORT)
        | flag(scheme.late, LATE)
        | flag(scheme.floating, FLOATING);
    macro_rules! kinds {
        ($multiply:ident: $($kind:expr),*) => {
            if const { matches!(T::Ints::MULTIPLY, Multiply::$multiply) } {
                $(if kind == $kind {
                    return columns::<T, MR, NR, { $kind }>(isa, block, scheme.row().len, sums);
                })*
            }
        };
    }
    kinds!(Words: WORDS, WORDS | HALVES);
    kinds!(BytePairs: WORDS, LATE, SHORT | LATE, SHORT | CENTRED, SHORT | CENTRED | HALVES);
    kinds!(BytePairs: SHORT | FACTORED, SHORT | FACTORED | CENTRED, SHORT | FACTORED | CENTRED | HALVES);
    kinds!(ByteQuads: CENTRED | FLOATING, CENTRED | FLOATING | HALVES, CENTRED | FACTORED, CENTRED | FACTORED | HALVES);
    kinds!(ByteQuads: WORDS);
    unreachable!("no tile is of kind {kind}");
}

fn columns<T: Isa, const MR: usize, const NR: usize, const KIND: u8>(
    isa: T,
    block: &mut Block,
    row_len: usize,
    sums: &mut [f32],
) {
    macro_rules! tiles {
        ($sums:expr, $width:tt) => {{
            let (sums, block) = ($sums, &mut *block);
            if sums.is_empty() {
                sums
            } else {
                enter!(isa, Tile::<T, MR, $width, KIND>::cover(isa, block, row_len, sums))
            }
        }};
    }
    tiles!(tiles!(tiles!(sums, NR), 2), 1);
}

type Totals<T, const MR: usize, const NR: usize> = [[<<T as Isa>::Ints as Ints>::I; MR]; NR];

/// A panel, `NR` columns' records, and how to multiply them.
struct Tile<'a, T: Isa, const MR: usize, const NR: usize, const KIND: u8> {
    s: T::Ints,
    panel: &'a [f32],
    records: &'a [f32],
}

impl<T: Isa, const MR: usize, const NR: usize, const KIND: u8> Tile<'_, T, MR, NR, KIND> {
    const WORDS: bool = KIND & WORDS != 0;
    const HALVES: bool = KIND & HALVES != 0;
    const CENTRED: bool = KIND & CENTRED != 0;
    const FACTORED: bool = KIND & FACTORED != 0;
    const SHORT: bool = KIND & SHORT != 0;
    const LATE: bool = KIND & LATE != 0;
    const FLOATING: bool = KIND & FLOATING != 0;
    /// Whether both sets of sums fit in registers.
    const HELD: bool = 2 * MR * NR + MR + 4 <= T::REGISTERS;
    /// Whether prefetches may go with each group. Narrower tiles are limited by how many instructions a core can start.
    const PACED: bool = T::Ints::LANES == 16;
    const ROWS: usize = MR * T::Ints::LANES;
    const STRIDE: usize = BLOCK_PANELS * Self::ROWS;
    const ELEMENTS: Elements = if Self::WORDS { Elements::Words } else { Elements::Bytes };
    const CODE_WORDS: usize = Self::ELEMENTS.span_words();
    const ROW: RowLayout =
        RowLayout::new(Self::ELEMENTS, Shape { halves: Self::HALVES, factored: Self::FACTORED, ..Shape::WIDE });
    const RECORD: usize = record::CODES + Self::CODE_WORDS;
    const GROUPS: usize = if Self::HALVES { 16 } else { 8 };

    /// Multiplies as many of the block's columns as fill whole tiles, and returns the other columns' sums.
    #[inline(always)]
    fn cover<'s>(isa: T, block: &mut Block, row_len: usize, sums: &'s mut [f32]) -> &'s mut [f32] {
        // A factored format has only whole spans.
        let (s, vectors, is_first) =
            (isa.ints(), if Self::FACTORED { 8 } else { block.depth.div_ceil(32) }, block.is_first);
        let tile = inlined!(|panel: &[f32], records: &[f32], sums: &mut [f32], lookahead: &mut Lookahead| {
            let (panel, biases) = panel.split_at(Self::ROW.biases * Self::ROWS);
            Tile::<T, MR, NR, KIND> { s, panel, records }.run(biases, vectors, is_first, sums, lookahead);
        });
        block.tiles([NR, Self::RECORD, Self::ROWS, row_len * Self::ROWS], sums, tile)
    }

    /// Word `at` of column `n`'s record.
    #[inline(always)]
    fn word(&self, n: usize, at: usize) -> f32 {
        self.records[n * Self::RECORD + at]
    }

    /// Word `at` of every row.
    #[inline(always)]
    fn rows(&self, at: usize) -> [<T::Ints as Floats>::F; MR] {
        tile::load(self.s, &self.panel[at * Self::ROWS..])
    }

    /// Adds the first `vectors` times 32 elements.
    #[inline(always)]
    fn run(&self, biases: &[f32], vectors: usize, is_first: bool, sums: &mut [f32], lookahead: &mut Lookahead) {
        let (s, sums) = (self.s, &mut sums[..(NR - 1) * Self::STRIDE + Self::ROWS]);
        let mut kept = [[s.splat(0.0); MR]; NR];
        // Left to itself, the optimiser spills these to a misaligned stack, and reads each straight back.
        let kept = if Self::HELD { &mut kept } else { std::hint::black_box(&mut kept) };
        let spreads = Self::PACED && lookahead.is_burst(Lookahead::COLUMN_UNITS * NR);
        if !spreads {
            lookahead.advance(Lookahead::COLUMN_UNITS * NR);
        }
        for g in 0..8 {
            if g == vectors {
                break;
            }
            if spreads {
                lookahead.advance(Lookahead::COLUMN_UNITS * NR / 8);
            }
            if Self::PACED {
                // The next tile's records are asked for over the course of this one.
                for line in 0..if NR > 2 { (NR * Self::RECORD / 2).div_ceil(64) } else { 0 } {
                    prefetch(self.records, NR * Self::RECORD * (8 + g) / 2 + 64 * line);
                }
            }
            self.add_group(kept, g, 0);
            if Self::HALVES {
                self.add_group(kept, g, 1);
            }
        }
        let kept = if Self::HELD { *kept } else { *std::hint::black_box(kept) };
        let mut held = kept;
        for n in 0..NR {
            held[n] = tile::load_unless(s, is_first, &sums[n * Self::STRIDE..]);
            for m in 0..MR {
                held[n][m] = if Self::FACTORED {
                    let factor = s.mul(self.rows(Self::ROW.unit)[m], s.splat(self.word(n, record::SCALES)));
                    s.mul_add(s.to_floats(cast(kept[n][m])), factor, held[n][m])
                } else {
                    s.add(kept[n][m], held[n][m])
                };
            }
        }
        if !biases.is_empty() {
            self.add_biases(&mut held, &biases[..Self::GROUPS * Self::ROWS], vectors);
        }
        for n in 0..NR {
            tile::store(s, held[n], &mut sums[n * Self::STRIDE..]);
        }
    }

    /// Adds one group, times the rows' scales: the 32 elements from `32 * g` on, or that `half` of them. If the shape is
    /// factored, `kept` holds the bits of integers.
    #[inline(always)]
    fn add_group(&self, kept: &mut tile::Sums<T::Ints, MR, NR>, g: usize, half: usize) {
        let (s, totals) = (self.s, self.totals(g, half));
        let scales = self.rows(Self::ROW.scales + 8 * half + g);
        for n in 0..NR {
            let (step, offset) =
                (s.splat(self.word(n, record::SCALES + g)), s.splat(self.word(n, record::OFFSETS + g)));
            for m in 0..MR {
                let (total, sum) = (totals[n][m], &mut kept[n][m]);
                if Self::FACTORED {
                    *sum = cast(s.pin(s.add_word_pairs(cast(*sum), total, cast(scales[m]))));
                    continue;
                }
                if Self::FLOATING {
                    // A scale has at most 22 bits, so this product is exact, and the next has only one rounding.
                    let zero = s.mul(scales[m], s.splat(-FLOAT_ZERO));
                    *sum = s.mul_add(s.fused_mul_add(cast(total), scales[m], zero), step, *sum);
                    continue;
                }
                let total = s.to_floats(if Self::SHORT { reduce::widen(s, total) } else { total });
                *sum = if Self::LATE {
                    s.mul_add(s.mul_add(total, step, offset), scales[m], *sum)
                } else {
                    s.mul_add(total, s.mul(scales[m], step), *sum)
                };
            }
        }
    }

    /// The integer sums of one group.
    #[inline(always)]
    fn totals(&self, g: usize, half: usize) -> Totals<T, MR, NR> {
        let s = self.s;
        let mut totals = [[s.splat32(0); MR]; NR];
        if Self::CENTRED {
            for n in 0..NR {
                totals[n] = [s.splat32(self.word(n, record::OFFSETS + 8 * half + g).to_bits()); MR];
            }
        }
        // Each run of four words is a quad of a code vector, or with words, its even or its odd elements.
        let vector = Self::CODE_WORDS / 8;
        let first = vector * (g % 4 * 2 + half) + g / 4 * 4;
        macro_rules! runs {
            ($($condition:expr => $offset:literal),*) => {$(
                if $condition {
                    four!(|i| self.step(&mut totals, first + $offset + i));
                }
            )*};
        }
        runs!(true => 0, Self::WORDS || !Self::HALVES => 8, Self::WORDS && !Self::HALVES => 16, Self::WORDS && !Self::HALVES => 24);
        totals
    }

    #[inline(always)]
    fn step(&self, totals: &mut Totals<T, MR, NR>, at: usize) {
        let (s, weights) = (self.s, self.rows(at));
        for n in 0..NR {
            let x = s.splat32(self.word(n, record::CODES + at).to_bits());
            for m in 0..MR {
                let (total, weights) = (totals[n][m], cast(weights[m]));
                totals[n][m] = s.pin(match T::Ints::MULTIPLY {
                    _ if Self::WORDS => s.add_word_pairs(total, weights, x),
                    _ if Self::SHORT => s.add16(total, s.mul_byte_pairs(weights, x)),
                    Multiply::ByteQuads => s.add_byte_quads(total, weights, x),
                    _ => s.add32(total, reduce::widen(s, s.mul_byte_pairs(weights, x))),
                });
            }
        }
    }

    /// Adds each group's bias times the sum of its activations.
    #[inline(always)]
    fn add_biases(&self, held: &mut tile::Sums<T::Ints, MR, NR>, biases: &[f32], vectors: usize) {
        for g in 0..8 {
            if g == vectors {
                break;
            }
            for half in 0..=usize::from(Self::HALVES) {
                let at = 8 * half + g;
                let activations = inlined!(|n| self.word(n, record::SUMS + at));
                tile::step(self.s, held, tile::load(self.s, &biases[at * Self::ROWS..]), activations);
            }
        }
    }
}
