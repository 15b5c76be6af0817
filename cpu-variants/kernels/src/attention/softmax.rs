//! What happens between the two products. Scores have a row for each four keys, as long as the queries' `max`.

use super::form::{pair, repeat};
use super::{BUDGET, KEY_STEP, ROUNDER, TILE, Tile};
use crate::weights::four;
use crate::{enter, inlined, math};
use ggml_fat_simd::{Floats, Ints, Isa, Spaced};

/// The rows of scores that are weighed side by side. Each is one long chain of instructions, and a core would not look
/// far enough ahead to overlap them by itself.
const ROWS: usize = KEY_STEP / 4;

/// A way to compute `2^x` for `x <= 0`. NaN stays NaN.
struct Exp2 {
    /// A minimax fit of `2^(r+1)` for `|r| <= 1/2`.
    series: &'static [f32],
    /// Results below `2^(1 - floor)` may become 0.
    floor: u32,
}

/// Within 2e-7, exact at 0, and never subnormal on its way.
const FOR_FLOATS: Exp2 =
    Exp2 { series: &[0.002_652_944_8, 0.019_343_026, 0.111_014_67, 0.480_444_85, 1.386_294, 2.0], floor: 126 };
/// For a weight that will be a word: within 8e-5, which is less than that rounding. It is first multiplied by a step, and
/// divided into the budget.
const FOR_WORDS: Exp2 = Exp2 { series: &[0.110_343_95, 0.485_223_78, 1.386_522, 1.999_856], floor: 64 };

/// `f(0)`, `f(1)` and so on.
#[inline(always)]
fn each<S: Floats, const N: usize>(s: S, f: impl Fn(usize) -> S::F) -> [S::F; N] {
    let mut all = [s.splat(0.0); N];
    for i in 0..N {
        all[i] = f(i);
    }
    all
}

impl Exp2 {
    #[inline(always)]
    fn of<S: Floats, const N: usize>(self, s: S, x: [S::F; N]) -> [S::F; N] {
        // Adding this rounds to an integer n, and leaves n + floor in the low bits. As an exponent field, 0 gives zero.
        let rounder = s.splat(ROUNDER + self.floor as f32);
        let term = inlined!(|i: usize| s.splat(self.series[i] * (1_u64 << (FOR_FLOATS.floor - self.floor)) as f32));
        let x: [_; N] = each(s, inlined!(|i: usize| s.max(s.splat(-(self.floor as f32)), x[i])));
        let shifted: [_; N] = each(s, inlined!(|i: usize| s.add(x[i], rounder)));
        let r: [_; N] = each(s, inlined!(|i: usize| s.sub(x[i], s.sub(shifted[i], rounder))));
        let mut sums = [term(0); N];
        for power in 1..self.series.len() {
            sums = each(s, inlined!(|i: usize| s.mul_add(sums[i], r[i], term(power))));
        }
        each(s, inlined!(|i: usize| s.mul(sums[i], s.low_bits_to_exponent(shifted[i]))))
    }
}

/// Applies a tile's cap and bias, and hides its padding. A hidden key's score is dropped, even if it is NaN.
pub fn adjust<T: Isa>(isa: T, tile: &Tile, scores: &mut [f32], pitch: usize) {
    if tile.cap == 0.0 && tile.bias.is_none() && tile.count.is_multiple_of(KEY_STEP) {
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

/// The scores of one strip.
type Strip<'a> = Spaced<&'a mut [f32]>;

/// [`ROWS`] rows, from the `run`th such on.
#[inline(always)]
fn load<S: Floats>(s: S, strip: &mut Strip, run: usize) -> [S::F; ROWS] {
    four!(|i| s.load(strip.row_mut(ROWS * run + i)))
}

/// Adds the rows in their order, so that a sum does not depend on how many hidden keys start its tile.
#[inline(always)]
fn add_all<S: Floats>(s: S, sum: S::F, [a, b, c, d]: [S::F; ROWS]) -> S::F {
    s.add(s.add(s.add(s.add(sum, a), b), c), d)
}

#[inline(always)]
fn greatest<S: Floats>(s: S, [a, b, c, d]: [S::F; ROWS]) -> S::F {
    s.max(s.max(a, b), s.max(c, d))
}

/// Raises a strip's maximum to its scores. Returns it, and the factor that brings earlier sums to it.
#[inline(always)]
fn raise<S: Floats>(s: S, strip: &mut Strip, runs: usize, max: &mut [f32]) -> [S::F; 2] {
    let old = s.load(max);
    let mut new = [old; ROWS];
    for run in 0..runs {
        let scores = load(s, strip, run);
        new = four!(|i| s.max(scores[i], new[i]));
    }
    let new = quad_max(s, greatest(s, new));
    s.store(new, max);
    [new, FOR_FLOATS.of(s, [s.sub(old, new)])[0]]
}

/// Turns scores into weights. `factors` gets what [`gather::all`](super::gather::all) wants.
#[inline(always)]
pub fn weigh<S: Floats>(s: S, scores: &mut [f32], max: &mut [f32], sum: &mut [f32], factors: &mut [f32]) {
    let (pitch, runs) = (max.len(), scores.len() / (ROWS * max.len()));
    for at in (0..pitch).step_by(S::LANES) {
        let strip = &mut Spaced::new_mut(&mut scores[at..], [ROWS * runs, S::LANES], pitch);
        let ([new, keep], mut total) = (raise(s, strip, runs, &mut max[at..]), s.splat(0.0));
        for run in 0..runs {
            let scores = load(s, strip, run);
            let weights = FOR_FLOATS.of(s, four!(|i| s.sub(scores[i], new)));
            four!(|i| s.store(weights[i], strip.row_mut(ROWS * run + i)));
            total = add_all(s, total, weights);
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
    let (pitch, runs, zero) = (max.len(), scores.len() / (ROWS * max.len()), s.splat(0.0));
    let steps = &steps.as_chunks::<KEY_STEP>().0[..runs];
    for at in (0..pitch).step_by(S::LANES) {
        let strip = &mut Spaced::new_mut(&mut scores[at..], [ROWS * runs, S::LANES], pitch);
        let [new, keep] = raise(s, strip, runs, &mut max[at..]);
        let (mut total, mut scaled_total, mut peak) = (zero, zero, s.splat(1e-30));
        for (run, steps) in steps.iter().enumerate() {
            let scores = load(s, strip, run);
            let weights = FOR_WORDS.of(s, four!(|i| s.sub(scores[i], new)));
            // A hidden value's step may be NaN.
            let scaled = four!(|i| s.if_less(zero, weights[i], s.mul(weights[i], repeat(s, &steps[4 * i..])), zero));
            four!(|i| s.store(scaled[i], strip.row_mut(ROWS * run + i)));
            (total, scaled_total) = (add_all(s, total, weights), add_all(s, scaled_total, scaled));
            peak = s.max(greatest(s, scaled), peak);
        }
        s.store(s.mul_add(s.load(&sum[at..]), keep, total), &mut sum[at..]);
        s.store(keep, &mut factors[at..]);
        let by_peak = s.mul(quad_max(s, peak), s.splat(1.0 / 32767.0));
        let step = s.max(by_peak, s.mul(quad_sum(s, scaled_total), s.splat(1.0 / BUDGET)));
        s.store(step, &mut factors[pitch + at..]);
    }
    // In a loop of its own, no strip waits for its division.
    for at in (0..pitch).step_by(S::LANES) {
        let strip = &mut Spaced::new_mut(&mut scores[at..], [ROWS * runs, S::LANES], pitch);
        let (gain, rounder) = (s.div(s.splat(1.0), s.load(&factors[pitch + at..])), s.splat(ROUNDER));
        for run in 0..runs {
            let scaled = load(s, strip, run);
            for half in 0..2 {
                let [even, odd] = s.unzip(scaled[2 * half], scaled[2 * half + 1]);
                let words = pair(s, s.mul_add(even, gain, rounder), s.mul_add(odd, s.sub(zero, gain), rounder));
                s.store(words, strip.row_mut(2 * run + half));
            }
        }
    }
}
