//! What happens between the two products. Scores have a row for each four keys, as long as the queries' `max`.

use super::form::{pair, repeat};
use super::{BUDGET, KEY_GROUP, ROUNDER, TILE, Tile};
use crate::{enter, math};
use ggml_fat_simd::{Floats, Ints, Isa};

/// The least power of two that a float can have without becoming subnormal on its way.
const FLOAT_FLOOR: u32 = 126;
/// The same for a weight that will be a word. It is first multiplied by a step, and divided into the budget.
const WORD_FLOOR: u32 = 64;

/// `2^x` for `x <= 0`, within 2e-7. Results below `2^(1 - FLOOR)` may become 0. NaN stays NaN.
#[inline(always)]
fn exp2<S: Floats, const FLOOR: u32>(s: S, x: S::F) -> S::F {
    // A minimax fit of 2^(r+1) for |r| <= 1/2, exact at 0.
    const SERIES: [f32; 6] = [0.002_652_944_8, 0.019_343_026, 0.111_014_67, 0.480_444_85, 1.386_294, 2.0];
    // Adding this rounds to an integer n, and leaves n + FLOOR in the low bits. As an exponent field, 0 gives zero.
    let rounder = s.splat(ROUNDER + FLOOR as f32);
    let mut series = SERIES;
    for term in &mut series {
        *term *= (1_u64 << (FLOAT_FLOOR - FLOOR)) as f32;
    }
    let x = s.max(s.splat(-(FLOOR as f32)), x);
    let shifted = s.add(x, rounder);
    let r = s.sub(x, s.sub(shifted, rounder));
    s.mul(math::polynomial(s, r, series), s.low_bits_to_exponent(shifted))
}

/// Applies a tile's cap and bias, and hides its padding. A hidden key's score is dropped, even if it is NaN.
pub fn adjust<T: Isa>(isa: T, tile: &Tile, scores: &mut [f32], pitch: usize) {
    if tile.cap == 0.0 && tile.bias.is_none() && tile.count.is_multiple_of(KEY_GROUP) {
        return;
    }
    let s = isa.floats();
    enter!(isa, {
        let lanes = T::Floats::LANES;
        if tile.cap != 0.0 {
            for score in scores.chunks_exact_mut(lanes) {
                s.store(s.mul(math::tanh(s, s.load(score)), s.splat(tile.cap)), score);
            }
        }
        if let Some(bias) = tile.bias {
            for (at, rows) in (0..pitch).step_by(lanes).zip(bias.chunks_exact(lanes / 4 * TILE)) {
                for (key, scores) in (0..TILE).step_by(4).zip(scores.chunks_exact_mut(pitch)) {
                    let (bias, score) = (s.load_quads(&rows[key..], TILE), &mut scores[at..]);
                    s.store(s.if_less(bias, s.splat(f32::MIN), bias, s.add(s.load(score), bias)), score);
                }
            }
        }
        for (quad, scores) in scores.chunks_exact_mut(pitch).enumerate().skip(tile.count / 4) {
            let (places, left) = (repeat(s, &[0.0, 1.0, 2.0, 3.0]), tile.count.saturating_sub(4 * quad) as f32);
            for score in scores.chunks_exact_mut(lanes) {
                s.store(s.if_less(places, s.splat(left), s.load(score), s.splat(f32::NEG_INFINITY)), score);
            }
        }
    });
}

/// The greatest lane of each quad, in all four.
#[inline(always)]
fn quad_max<S: Floats>(s: S, a: S::F) -> S::F {
    let a = s.max(a, s.swap_pairs(a));
    let [both, _] = s.unzip(a, a);
    s.max(both, s.swap_pairs(both))
}

/// The sum of each quad, in all four lanes.
#[inline(always)]
fn quad_sum<S: Floats>(s: S, a: S::F) -> S::F {
    let a = s.add(a, s.swap_pairs(a));
    let [both, _] = s.unzip(a, a);
    s.add(both, s.swap_pairs(both))
}

/// Raises the maximum of the strip `at` to its scores. Returns it, and the factor that brings earlier sums to it.
#[inline(always)]
fn raise<S: Floats>(s: S, scores: &[f32], at: usize, max: &mut [f32]) -> [S::F; 2] {
    let (pitch, old) = (max.len(), s.load(&max[at..]));
    let mut new = [old; 2];
    for scores in scores.chunks_exact(2 * pitch) {
        new = [s.max(s.load(&scores[at..]), new[0]), s.max(s.load(&scores[pitch + at..]), new[1])];
    }
    let new = quad_max(s, s.max(new[0], new[1]));
    s.store(new, &mut max[at..]);
    [new, exp2::<S, FLOAT_FLOOR>(s, s.sub(old, new))]
}

/// Turns scores into weights. `factors` gets what [`gather::all`](super::gather::all) wants.
#[inline(always)]
pub fn weigh<S: Floats>(s: S, scores: &mut [f32], max: &mut [f32], sum: &mut [f32], factors: &mut [f32]) {
    let pitch = max.len();
    for at in (0..pitch).step_by(S::LANES) {
        let ([new, keep], mut total) = (raise(s, scores, at, max), s.splat(0.0));
        for scores in scores.chunks_exact_mut(pitch) {
            let weight = exp2::<S, FLOAT_FLOOR>(s, s.sub(s.load(&scores[at..]), new));
            s.store(weight, &mut scores[at..]);
            total = s.add(total, weight);
        }
        s.store(s.mul_add(s.load(&sum[at..]), keep, total), &mut sum[at..]);
        s.store(keep, &mut factors[at..]);
    }
}

/// Like [`weigh`], but the weights take in the values' `steps` and become words, with a row for each eight keys. Each
/// query has a step of its own for the tile, so a key far away that has most of the weight costs no precision here.
#[inline(always)]
pub fn weigh_words<S: Ints>(
    s: S,
    scores: &mut [f32],
    steps: &[f32],
    max: &mut [f32],
    sum: &mut [f32],
    factors: &mut [f32],
) {
    let (pitch, zero) = (max.len(), s.splat(0.0));
    for at in (0..pitch).step_by(S::LANES) {
        let [new, keep] = raise(s, scores, at, max);
        let (mut total, mut scaled_total, mut peak) = (zero, zero, s.splat(1e-30));
        for (scores, steps) in scores.chunks_exact_mut(pitch).zip(steps.as_chunks::<4>().0) {
            let weight = exp2::<S, WORD_FLOOR>(s, s.sub(s.load(&scores[at..]), new));
            // A hidden value's step may be NaN.
            let scaled = s.if_less(zero, weight, s.mul(weight, repeat(s, steps)), zero);
            s.store(scaled, &mut scores[at..]);
            (total, scaled_total, peak) = (s.add(total, weight), s.add(scaled_total, scaled), s.max(scaled, peak));
        }
        s.store(s.mul_add(s.load(&sum[at..]), keep, total), &mut sum[at..]);
        s.store(keep, &mut factors[at..]);
        let by_peak = s.mul(quad_max(s, peak), s.splat(1.0 / 32767.0));
        let step = s.max(by_peak, s.mul(quad_sum(s, scaled_total), s.splat(1.0 / BUDGET)));
        s.store(step, &mut factors[pitch + at..]);
        let (gain, rounder) = (s.div(s.splat(1.0), step), s.splat(ROUNDER));
        let negated = s.sub(zero, gain);
        for row in 0..scores.len() / (2 * pitch) {
            let from = &scores[2 * row * pitch + at..];
            let [even, odd] = s.unzip(s.load(from), s.load(&from[pitch..]));
            let words = pair(s, s.mul_add(even, gain, rounder), s.mul_add(odd, negated, rounder));
            s.store(words, &mut scores[row * pitch + at..]);
        }
    }
}
