//! The tile form for 16-bit float weights, multiplied as 16-bit integers, which is up to twice as fast as `f32`.
//!
//! Each 32 weights of a row get a step that is a power of two, so the larger ones stay exact. It is the finest with which
//! their products with 15-bit activations cannot overflow. On most data the two roundings lose less than upstream's one, of
//! the activations to the weights' type. The [guard](super::guard) finds the rest.

use super::scheme::{FLOAT_ZERO, Scheme};
use super::{fill, guard, record, tile};
use crate::product::{Block, Guard, Layout, Lookahead, MicroKernel, Rounding, Rows, SPAN, TileKernel};
use crate::weights::{Shape, four};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, Multiply};
use ggml_fat_tiers::Family;

pub const SCHEME: Scheme = Scheme::dot(Multiply::Words, Shape::WIDE);
/// The words of a span of weights.
const SPAN_WORDS: usize = SPAN / 2;
/// With fewer columns, the rounding costs more than it saves. Tuned on Ice Lake.
const FEWEST_COLUMNS: usize = 32;
/// The greatest norm of 32 codes, before they are rounded. That of 32 activations is at most 16383 times the root of 32.
pub const MOST_NORM: f32 = 23160.0;

/// Rounds float weights to words, and multiplies `MR` vectors of rows by words that are broadcast from `NR` columns.
pub struct RoundedTiles<T, const MR: usize, const NR: usize>(pub T);

impl<T: Isa, const MR: usize, const NR: usize> MicroKernel for RoundedTiles<T, MR, NR> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let pays = T::Ints::MULTIPLY == Multiply::ByteQuads || T::Floats::LANES == 4 || Family::favours_words();
        let (shape, rounding) = ([MR * T::Ints::LANES, NR], [Rounding::Steps { bits: 16, run: 32 }, SCHEME.rounding()]);
        let layout =
            Layout::tile("word-tiles", rounding[1], shape, SCHEME.record_len(), SCHEME.row().len, 2 * SPAN_WORDS);
        (matches!(dtype, DType::F16 | DType::BF16) && pays).then_some(Layout {
            fewest_columns: FEWEST_COLUMNS,
            rounding,
            ..layout
        })
    }

    fn encode(&self, _: DType, x: &[f32], record: &mut [f32]) {
        let isa = self.0;
        record::padded(x, |x| {
            enter!(isa, {
                record::words(isa, &SCHEME, x, record);
                guard::note(isa.eight(), record);
            });
        });
    }
}

impl<T: Isa, const MR: usize, const NR: usize> TileKernel for RoundedTiles<T, MR, NR> {
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead) {
        let (isa, s, count, depth) = (self.0, self.0.ints(), MR * T::Ints::LANES, rows.depth.min(SPAN));
        let (sizes, (words, spare)) = ([2 * depth, 64 * depth.div_ceil(32)], staging.split_at_mut(count * SPAN_WORDS));
        // What follows a row would count towards the step of its last group.
        let rows = if sizes[0] == sizes[1] { rows.padded(count, sizes, spare) } else { rows.copy(count, sizes, spare) };
        fill::transpose::<T, MR>(isa, rows, sizes[1], words, lookahead);
        let words = &words[..count * sizes[1] / 4];
        if dtype == DType::F16 {
            enter!(
                isa,
                round::<_, MR>(
                    s,
                    words,
                    panel,
                    lookahead,
                    inlined!(|a| s.split_f16(a)),
                    inlined!(|x: &_| step_by_norm(s, x))
                )
            );
        } else {
            enter!(
                isa,
                round::<_, MR>(
                    s,
                    words,
                    panel,
                    lookahead,
                    inlined!(|a| s.split_bf16(a)),
                    inlined!(|x: &_| step_by_peak(s, x))
                )
            );
        }
    }

    fn multiply(&self, _: DType, block: &mut Block, sums: &mut [f32]) {
        tile::multiply::<T, MR, NR>(self.0, SCHEME, block, sums);
    }

    fn guard(&self) -> Option<&dyn Guard> {
        Some(self)
    }
}

/// A group of weights, in fours.
type Group<S> = [[<S as Floats>::F; 4]; 8];

/// Combines a group's weights in four chains that start at zero, then `merge`s those.
#[inline(always)]
fn fold<S: Ints>(s: S, x: &Group<S>, take: impl Fn(S::F, S::F) -> S::F, merge: impl Fn(S::F, S::F) -> S::F) -> S::F {
    let mut chains = [s.splat(0.0); 4];
    for x in x {
        chains = four!(|i| take(chains[i], x[i]));
    }
    merge(merge(chains[0], chains[1]), merge(chains[2], chains[3]))
}

/// The step, and a zero that is NaN if a weight is not finite. The squares of IEEE halves are all normal floats.
#[inline(always)]
fn step_by_norm<S: Ints>(s: S, x: &Group<S>) -> [S::F; 2] {
    let squares = fold(s, x, inlined!(|sum, x| s.mul_add(x, x, sum)), inlined!(|a, b| s.add(a, b)));
    // Half of the next exponent, rounded up.
    let least = cast(s.mul(squares, s.splat(1.0 / (MOST_NORM * MOST_NORM))));
    [cast(s.shl32(s.shr32(s.add32(least, s.splat32(129 << 23)), 24), 23)), s.mul(squares, s.splat(0.0))]
}

/// The same for bfloat16s, whose squares may be out of range. Their peak gets up to 4096 steps.
#[inline(always)]
fn step_by_peak<S: Ints>(s: S, x: &Group<S>) -> [S::F; 2] {
    let peak = fold(s, x, inlined!(|peak, x| s.max(s.abs(x), peak)), inlined!(|a, b| s.max(a, b)));
    let power = s.and(cast(s.max(peak, s.splat(2048.0 * f32::MIN_POSITIVE))), s.splat32(0x7f80_0000));
    let zero = fold(s, x, inlined!(|sum, x| s.mul_add(x, s.splat(0.0), sum)), inlined!(|a, b| s.add(a, b)));
    [s.mul(cast(power), s.splat(1.0 / 2048.0)), zero]
}

/// Makes a panel from the transposed `words` of whole groups.
#[inline(always)]
fn round<S: Ints, const MR: usize>(
    s: S,
    words: &[f32],
    panel: &mut [f32],
    lookahead: &mut Lookahead,
    widen: impl Fn(S::F) -> [S::F; 2],
    step_of: impl Fn(&Group<S>) -> [S::F; 2],
) {
    let rows = MR * S::LANES;
    let panel = &mut panel[..SCHEME.row().len * rows];
    for (g, words) in words.chunks_exact(16 * rows).take(8).enumerate() {
        for first in (0..rows).step_by(S::LANES) {
            lookahead.advance(Lookahead::FILL_UNITS / (16 * MR));
            let mut x = [[s.splat(0.0); 4]; 8];
            for (j, x) in x.iter_mut().enumerate() {
                let pair = inlined!(|word: usize| widen(s.load(&words[word * rows + first..])));
                let ([a, b], [c, d]) = (pair(2 * j), pair(2 * j + 1));
                *x = [a, b, c, d];
            }
            let [step, zero] = step_of(&x);
            s.store(s.add(step, zero), &mut panel[(SCHEME.row().scales + g) * rows + first..]);
            // The exponent is negated. The low bits of each sum are then its code.
            let reciprocal = cast(s.add32(s.xor(cast(step), s.splat32(0x7f80_0000)), s.splat32(0xff80_0000)));
            let to = &mut panel[(g % 4 * 32 + g / 4 * 4) * rows + first..][..27 * rows + S::LANES];
            for (j, x) in x.iter().enumerate() {
                let codes = four!(|i| cast(s.mul_add(x[i], reciprocal, s.splat(FLOAT_ZERO))));
                for odd in 0..2 {
                    let word = s.or(s.and(codes[odd], s.splat32(0xffff)), s.shl32(codes[2 + odd], 16));
                    s.store_ints(word, &mut to[(j / 4 * 16 + odd * 8 + j % 4) * rows..]);
                }
            }
        }
    }
}
