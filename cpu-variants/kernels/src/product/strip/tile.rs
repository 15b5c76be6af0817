//! One strip times a few columns.
//!
//! Each of the `NR` columns has two vectors of integer totals, which start afresh with each group, and two of float sums
//! that those are scaled into. With the decoded codes, a mask and a broadcast, six columns fill thirty-two registers. With
//! sixteen, the sums stay in the level 1 cache.

use super::walk::{self, Pace, Records, Span};
use super::{Arithmetic, factors, pairs_minimums, record, scheme};
use crate::inlined;
use crate::product::integer::scheme::{Scheme, Steps};
use crate::product::{StripColumn, Strips};
use crate::tile::{self, Sums};
use crate::weights::Format;
use crate::weights::coding::{Coding, STRIP};
use crate::weights::grid_lanes::Group;
use crate::weights::lanes::{highs, packed_codes};
use crate::weights::table::look_up;
use bytemuck::cast;
use ggml_fat_simd::{Floats, Ints, Isa};
use std::marker::PhantomData;
use std::sync::atomic::{Ordering, compiler_fence};

/// See [`StripKernel::multiply`](crate::product::StripKernel::multiply). A panel has only a span's [factors].
#[inline(always)]
pub fn multiply<T: Isa, F: Format, const NR: usize>(isa: T, strips: Strips, columns: &mut [StripColumn; NR]) {
    let (s, panel_len) = (isa.ints(), STRIP * T::Ints::LANES * const { factors::row_len(F::SHAPE) });
    let decode = inlined!(|span: &[u8], panel: &mut [f32]| factors::decode::<T, F>(isa, span, panel));
    let add = inlined!(|Span { bytes, panel, groups }: Span, records: Records<NR>, pace: &mut Pace, out: &mut _| {
        Tile::<_, F, NR> { s, records, bytes, factors: panel, format: PhantomData }.add_span(groups, pace, out);
    });
    walk::walk::<_, F, NR>(s, strips, columns, panel_len, decode, add);
}

/// One span of a strip and of each column.
struct Tile<'a, S, F, const NR: usize> {
    s: S,
    records: Records<'a, NR>,
    bytes: &'a [u8],
    factors: &'a [f32],
    format: PhantomData<F>,
}

type Totals<S, const NR: usize> = [[<S as Ints>::I; STRIP]; NR];

impl<S: Ints, F: Format, const NR: usize> Tile<'_, S, F, NR> {
    const CODING: Coding = F::CODES;
    const ARITHMETIC: Arithmetic = Arithmetic::of::<S>(F::SHAPE);
    const SCHEME: Scheme = scheme::<S>(F::TYPE, F::SHAPE);
    /// Whether a step serves four groups, and so is multiplied in after them.
    const SHARES_STEPS: bool = matches!(Self::SCHEME.steps, Steps::Halves);
    const PAIRS_MINIMUMS: bool = pairs_minimums::<S>(F::SHAPE);
    /// Whether the sums stay in registers only if the optimiser keeps to the order of the source, and loads a vector of
    /// codes again for each word that has a piece of it.
    const FILLS_REGISTERS: bool = NR > 4;
    /// The bytes of a group's codes.
    const GROUP_BYTES: usize = STRIP * Self::CODING.bits() * 4 * S::LANES;

    #[inline(always)]
    fn add_span(&self, groups: usize, pace: &mut Pace, out: &mut Sums<S, STRIP, NR>) {
        let (s, groups) = (self.s, if const { Self::SHARES_STEPS } { 8 } else { groups });
        pace.advance(const { (Self::CODING.head_bytes(8) * STRIP * S::LANES).div_ceil(64) });
        let codes = &self.bytes[Self::CODING.head_bytes(groups) * 2 * S::LANES..][..groups * Self::GROUP_BYTES];
        if const { Self::SHARES_STEPS } {
            for (half, codes) in (0..2).zip(codes.chunks_exact(4 * Self::GROUP_BYTES)) {
                let mut sums = if Self::PAIRS_MINIMUMS { self.minimums(half) } else { [[s.splat(0.0); STRIP]; NR] };
                for (g, codes) in (0..4).zip(codes.chunks_exact(Self::GROUP_BYTES)) {
                    self.add_group(codes, 4 * half + g, pace, &mut sums);
                }
                for n in 0..NR {
                    let step = s.splat(self.records[n][4 * half][record::STEP]);
                    out[n] = [s.mul_add(sums[n][0], step, out[n][0]), s.mul_add(sums[n][1], step, out[n][1])];
                }
            }
        } else {
            for (g, codes) in (0..8).zip(codes.chunks_exact(Self::GROUP_BYTES)) {
                self.add_group(codes, g, pace, out);
            }
        }
        if const { F::SHAPE.biased && !Self::PAIRS_MINIMUMS } {
            let scales = const { factors::scales(F::SHAPE) };
            for at in 0..(groups * scales / 8).min(scales) {
                let sums = inlined!(|n: usize| self.records[n][at % 8][record::SUMS + at / 8 % 2]);
                tile::step(s, out, factors::load(s, self.factors, scales + at), sums);
            }
        }
    }

    /// What the minimums take from one half of the span, in steps.
    #[inline(always)]
    fn minimums(&self, half: usize) -> Sums<S, STRIP, NR> {
        let (s, scales) = (self.s, const { factors::scales(F::SHAPE) });
        let (pairs, unit) = (scales / 4, factors::load(s, self.factors, scales + scales / 2));
        let (mut totals, mut sums) = ([[s.splat32(0); STRIP]; NR], [unit; NR]);
        for pair in 0..pairs {
            let [first, second] = factors::load(s, self.factors, scales + pairs * half + pair);
            let minimums: [S::I; STRIP] = [cast(first), cast(second)];
            for n in 0..NR {
                let x = s.splat32(self.records[n][4 * half + 4 / pairs * pair][record::SUMS].to_bits());
                totals[n] =
                    [s.add_word_pairs(totals[n][0], minimums[0], x), s.add_word_pairs(totals[n][1], minimums[1], x)];
            }
        }
        for n in 0..NR {
            sums[n] = [s.mul(s.to_floats(totals[n][0]), unit[0]), s.mul(s.to_floats(totals[n][1]), unit[1])];
        }
        sums
    }

    /// Adds group `g`.
    #[inline(always)]
    fn add_group(&self, codes: &[u8], g: usize, pace: &mut Pace, sums: &mut Sums<S, STRIP, NR>) {
        let mut totals = self.start(g, 0);
        macro_rules! steps {
            ($($j:literal)*) => {$(
                pace.advance(const { ($j + 1) * Self::GROUP_BYTES / 512 - $j * Self::GROUP_BYTES / 512 });
                self.step::<$j>(&mut totals, codes, g);
                if const { Self::FILLS_REGISTERS && !Self::CODING.bits().is_power_of_two() } {
                    compiler_fence(Ordering::SeqCst);
                }
            )*};
        }
        steps!(0 1 2 3);
        if const { F::SHAPE.halves } {
            self.scale(totals, g, g, sums);
            totals = self.start(g, 1);
        }
        steps!(4 5 6 7);
        self.scale(totals, 8 * usize::from(F::SHAPE.halves) + g, g, sums);
    }

    /// The totals that take the codes' centre out of group `g`, or of a half of it.
    #[inline(always)]
    fn start(&self, g: usize, half: usize) -> Totals<S, NR> {
        let mut totals = [[self.s.splat32(0); STRIP]; NR];
        if const { Self::SCHEME.centre != 0 && !Self::PAIRS_MINIMUMS } {
            for n in 0..NR {
                totals[n] = [self.s.splat32(self.records[n][g][record::OFFSETS + half].to_bits()); STRIP];
            }
        }
        totals
    }

    /// Word `J` of vector `m` of group `g`, as it is multiplied.
    #[inline(always)]
    fn weights<const J: usize>(&self, codes: &[u8], g: usize, m: usize) -> S::I {
        let (s, words) = (self.s, &codes[4 * S::LANES * m..]);
        if const { Self::CODING.grid.is_some() } {
            return Group { highs: highs::<S, F>(self.bytes, m), words, g }.across::<S, F, J>(s);
        }
        let stored = packed_codes::<S, F, J>(s, words);
        match const { Self::CODING.table } {
            Some(values) => look_up(s, values, Self::SCHEME.centre, stored),
            None if const { Self::CODING.bits() == 8 } => s.xor(stored, s.splat8(Self::SCHEME.centre)),
            None => stored,
        }
    }

    /// Multiplies word `J` of a group's codes by that of each record.
    #[inline(always)]
    fn step<const J: usize>(&self, totals: &mut Totals<S, NR>, codes: &[u8], g: usize) {
        let (s, weights) = (self.s, [self.weights::<J>(codes, g, 0), self.weights::<J>(codes, g, 1)]);
        for n in 0..NR {
            let x = s.splat32(self.records[n][g][J].to_bits());
            totals[n] = [self.add(totals[n][0], weights[0], x), self.add(totals[n][1], weights[1], x)];
        }
    }

    #[inline(always)]
    fn add(&self, total: S::I, weights: S::I, x: S::I) -> S::I {
        let s = self.s;
        s.pin(if const { matches!(Self::ARITHMETIC, Arithmetic::Unsigned) } {
            s.add_byte_quads(total, weights, x)
        } else if const { Self::SCHEME.short } {
            s.add16(total, s.mul_byte_pairs(weights, x))
        } else {
            s.add_signed_quads(total, weights, x)
        })
    }

    /// Adds totals of group `g`, times the scales at `at`.
    #[inline(always)]
    fn scale(&self, totals: Totals<S, NR>, at: usize, g: usize, sums: &mut Sums<S, STRIP, NR>) {
        let (s, scales) = (self.s, factors::load(self.s, self.factors, at));
        for n in 0..NR {
            let step = s.splat(self.records[n][g][record::STEP]);
            let add = inlined!(|m: usize| {
                let total =
                    if Self::SCHEME.short { s.mul_words(totals[n][m], s.splat32(0x1_0001)) } else { totals[n][m] };
                let factor = if Self::SHARES_STEPS { scales[m] } else { s.mul(scales[m], step) };
                let sum = s.mul_add(s.to_floats(total), factor, sums[n][m]);
                if Self::FILLS_REGISTERS { cast(s.pin(cast(sum))) } else { sum }
            });
            sums[n] = [add(0), add(1)];
        }
    }
}
