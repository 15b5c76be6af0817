//! The error that a right result may have, from the number formats and the depth of the sums.
//!
//! Each figure is a variance over the result's mean square, so independent errors add.

use crate::compare::Tolerance;
use crate::{Case, DType};

/// Upstream's limit for products, which no derived one exceeds.
const CEILING: f64 = 5e-4;
/// Room for chance, and for inputs that cancel more than random ones.
const MARGIN: f64 = 32.0;
/// Rounding uniform values to 127 steps each side of zero: a twelfth of a step squared, over a mean square of a third.
const EIGHT_BITS: f64 = 1.0 / (4.0 * 127.0 * 127.0);
/// `GGML_PREC_Q8`, from which on a product's parameter 3 lets any activations be rounded to 8 bits.
const COARSE_SOURCE: i32 = 30;
/// Winograd's transforms for 4 by 4 tiles make each rounding count this many times.
const TRANSFORMS: usize = 128;
/// Up to this many keys, attention fails if it drops any one. Beyond, the limit stays, so that 16-bit products can pass.
const COUNTED_KEYS: usize = 4096;

/// Rounding to a format: at most a third of the square of half a unit in the last place.
fn rounding(dtype: DType) -> f64 {
    let significant_bits = match dtype {
        DType::F32 | DType::F64 => 24,
        DType::F16 => 11,
        // No CPU multiplies 8-bit floats, so what meets them is at least a bfloat16.
        DType::BF16 | DType::F8_E4M3 | DType::F8_E5M2 => 8,
        _ => return EIGHT_BITS,
    };
    0.25_f64.powi(significant_bits) / 3.0
}

/// Adding `depth` terms one by one in a format. On average a partial sum has half the power of the whole.
fn summing(dtype: DType, depth: usize) -> f64 {
    rounding(dtype) * depth as f64 / 2.0
}

/// The limit for an expected error. A few results may all cancel by chance, so their margin is as wide as keeps
/// the odds of that near one in a million.
fn limit(case: &Case, expected: f64) -> Tolerance {
    let margin = MARGIN.max(1e12_f64.powf(1.0 / case.dst.elements() as f64));
    Tolerance::Sums((margin * (expected + rounding(case.dst.dtype))).min(CEILING))
}

fn depth(case: &Case) -> usize {
    case.operator().terms.map_or(1, |terms| terms(case))
}

/// A backend may round the activations to the weights' format, as upstream does, and sums in `f32`.
pub fn product(case: &Case) -> Tolerance {
    let activations = if case.params[3] >= COARSE_SOURCE { EIGHT_BITS } else { rounding(case.source(0).dtype) };
    limit(case, activations + summing(DType::F32, depth(case)))
}

/// Like a product, by any fast method.
pub fn convolution(case: &Case) -> Tolerance {
    limit(case, rounding(case.source(0).dtype) + summing(DType::F32, TRANSFORMS * depth(case).max(64)))
}

/// Sums of `terms` elements that may be kept in the result's format.
pub fn sums_in_place(case: &Case, terms: usize) -> Tolerance {
    limit(case, summing(case.dst.dtype, terms))
}

/// An error that dropping a key exceeds. Of `n` keys with equal weights, each has `1 / n` of the result's power, and the
/// lightest that a seeded mask leaves has about a sixtieth of that.
fn under_one_key(keys: usize) -> f64 {
    1.0 / (128 * keys.clamp(1, COUNTED_KEYS)) as f64
}

/// The widest spread of scores at which every key still weighs enough to be missed, and at which rounding the queries
/// to the keys' format takes only a small part of the limit.
pub fn widest_score_spread(case: &Case, keys: usize) -> f64 {
    let by_rounding = under_one_key(keys) / (MARGIN * rounding(case.source(1).dtype));
    by_rounding.min(512.0 / keys.clamp(1, COUNTED_KEYS) as f64).sqrt()
}

/// Queries may be rounded to the keys' format, and the values summed in theirs, as long as that costs less than dropping
/// a key. A score's error is a weight's relative error, so it counts for as much as the scores' variance. In an extreme
/// case a few keys have all the weight, so no limit could tell whether the others are there.
pub fn attention(case: &Case, keys: usize, score_variance: f64) -> Tolerance {
    let scores = rounding(case.source(1).dtype) + summing(DType::F32, case.ne(1)[0]);
    let limit = limit(case, score_variance.max(1.0) * scores + summing(case.source(2).dtype, keys.max(64)));
    if case.is_extreme() { limit } else { Tolerance::Sums(limit.limit().min(under_one_key(keys))) }
}

/// Quantising uniform values to a type whose scales are found by a search. An ideal quantiser leaves a quarter of their
/// power for each bit. A real one wastes part of a bit on its scales, and more if its table is made for bell-shaped values.
pub fn search(dtype: DType) -> f64 {
    use DType::{IQ4_XS, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K};
    let bits = 8.0 * dtype.block_bytes() as f64 / dtype.block_len() as f64;
    let wasted = if matches!(dtype, Q2_K | Q3_K | Q4_K | Q5_K | Q6_K | IQ4_XS) { 0.62 } else { (0.3 * bits).min(0.87) };
    0.25_f64.powf(bits - wasted)
}
