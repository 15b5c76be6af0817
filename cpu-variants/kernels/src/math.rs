//! Elementary functions on vectors.

use crate::inlined;
use ggml_fat_simd::Floats;
use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, TAU};

/// Evaluates a polynomial whose coefficients start at the highest power.
#[inline(always)]
pub fn polynomial<S: Floats, const N: usize>(s: S, x: S::F, coefficients: [f32; N]) -> S::F {
    let mut sum = s.splat(coefficients[0]);
    for i in 1..N {
        sum = s.mul_add(sum, x, s.splat(coefficients[i]));
    }
    sum
}

/// `e^x` within 3 ULP. Results below 2^-125 may become 0, so none is subnormal. NaN stays NaN.
#[inline(always)]
pub fn exp<S: Floats>(s: S, x: S::F) -> S::F {
    exp_of_bounded(s, s.min(s.splat(89.0), x))
}

/// [`exp`] for `x <= 89`.
#[inline(always)]
pub fn exp_of_bounded<S: Floats>(s: S, x: S::F) -> S::F {
    // Adding this rounds to an integer n, and leaves the exponent field of 2^(n-1) in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 126.0;
    // ln 2 in two parts, the first so short that its product with n is exact.
    const LN2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    // Taylor's series of 2e^r.
    const SERIES: [f32; 7] = [2.0 / 720.0, 2.0 / 119.4, 2.0 / 24.0, 2.0 / 6.000_05, 1.0, 2.0, 2.0];
    let x = s.max(s.splat(-87.5), x);
    let shifted = s.mul_add(x, s.splat(LOG2_E), s.splat(ROUNDER));
    let n = s.sub(shifted, s.splat(ROUNDER));
    let r = s.mul_add(n, s.splat(-LN2[1]), s.mul_add(n, s.splat(-LN2[0]), x));
    s.mul(polynomial(s, r, SERIES), s.low_bits_to_exponent(shifted))
}

/// `value / (1 + e^minus_x)`, which is `value` times the logistic function of `x`.
#[inline(always)]
pub fn times_logistic<S: Floats>(s: S, value: S::F, minus_x: S::F) -> S::F {
    s.div(value, s.add(s.splat(1.0), exp(s, minus_x)))
}

/// `max(x, 0)`
#[inline(always)]
pub fn relu<S: Floats>(s: S, x: S::F) -> S::F {
    s.max(x, s.splat(0.0))
}

/// The logistic function.
#[inline(always)]
pub fn sigmoid<S: Floats>(s: S, x: S::F) -> S::F {
    times_logistic(s, s.splat(1.0), s.mul(x, s.splat(-1.0)))
}

/// `x * sigmoid(x)`
#[inline(always)]
pub fn silu<S: Floats>(s: S, x: S::F) -> S::F {
    times_logistic(s, x, s.mul(x, s.splat(-1.0)))
}

/// `x * sigmoid(1.702 x)`
#[inline(always)]
pub fn gelu_quick<S: Floats>(s: S, x: S::F) -> S::F {
    times_logistic(s, x, s.mul(x, s.splat(-1.702)))
}

/// `sin(2 pi x)` for `|x| <= 1/4`, by Taylor's series.
#[inline(always)]
fn sin_quarter_turn<S: Floats>(s: S, x: S::F) -> S::F {
    const SERIES: [f32; 7] =
        [1.0 / 6_227_020_800.0, -1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let angle = s.mul(x, s.splat(TAU));
    s.mul(angle, polynomial(s, s.mul(angle, angle), SERIES))
}

/// `sin(2 pi x)` for `|x| <= 1/2`, within 3e-7.
#[inline(always)]
pub fn sin_turns<S: Floats>(s: S, x: S::F) -> S::F {
    sin_quarter_turn(s, s.max(s.sub(s.splat(-0.5), x), s.min(s.sub(s.splat(0.5), x), x)))
}

/// `cos(2 pi x)` for `|x| <= 1/2`, within 3e-7.
#[inline(always)]
pub fn cos_turns<S: Floats>(s: S, x: S::F) -> S::F {
    sin_quarter_turn(s, s.sub(s.splat(0.25), s.abs(x)))
}

/// `tanh x`, with a relative error below 1e-6.
#[inline(always)]
pub fn tanh<S: Floats>(s: S, x: S::F) -> S::F {
    let series = polynomial(s, s.mul(x, x), [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    let large = s.sub(s.splat(1.0), times_logistic(s, s.splat(2.0), s.add(x, x)));
    s.if_less(s.abs(x), s.splat(0.3), s.mul(x, series), large)
}

/// GELU in its tanh form, using `(1 + tanh u) / 2 = logistic(2u)`.
#[inline(always)]
pub fn gelu<S: Floats>(s: S, x: S::F) -> S::F {
    const MINUS_TWO_ROOT: f32 = -1.595_769_2;
    let factor = s.mul_add(s.mul(x, x), s.splat(0.044_715 * MINUS_TWO_ROOT), s.splat(MINUS_TWO_ROOT));
    times_logistic(s, x, s.mul(x, factor))
}

/// GELU in its exact form. The normal tail is Abramowitz and Stegun's 7.1.26, which is within 1e-7.
#[inline(always)]
pub fn gelu_erf<S: Floats>(s: S, x: S::F) -> S::F {
    let (zero, one) = (s.splat(0.0), s.splat(1.0));
    let t = s.div(one, s.mul_add(s.abs(x), s.splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let series = polynomial(s, t, [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    let gaussian = exp_of_bounded(s, s.mul(s.mul(x, x), s.splat(-0.5)));
    let tail = s.mul(s.mul(series, s.mul(t, s.splat(0.5))), gaussian);
    s.mul(x, s.if_less(x, zero, tail, s.sub(one, tail)))
}

/// `ln(1 + e^x)`, as `max(x, 0) + ln(1 + t)` with `t = e^-|x|`. The logarithm is the series of `2 atanh(t / (2 + t))`.
#[inline(always)]
pub fn softplus<S: Floats>(s: S, x: S::F) -> S::F {
    const SERIES: [f32; 7] = [2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0];
    let t = exp_of_bounded(s, s.mul(s.abs(x), s.splat(-1.0)));
    let z = s.div(t, s.add(t, s.splat(2.0)));
    // The square of a tiny ratio would be subnormal, and is too small to matter.
    let bounded = s.max(z, s.splat(1e-9));
    s.mul_add(z, polynomial(s, s.mul(bounded, bounded), SERIES), relu(s, x))
}

/// Rounds the magnitude of `x`. `goes_up` gives 1 or 0 for its fraction. From 2^23 on, every float is whole.
#[inline(always)]
fn to_whole<S: Floats>(s: S, x: S::F, goes_up: impl Fn(S::F) -> S::F) -> S::F {
    let (size, large, zero, one) = (s.abs(x), s.splat(8_388_608.0), s.splat(0.0), s.splat(1.0));
    let nearest = s.sub(s.add(size, large), large);
    let below = s.if_less(size, nearest, s.sub(nearest, one), nearest);
    let whole = s.add(below, goes_up(s.sub(size, below)));
    let signed = s.mul(whole, s.if_less(x, zero, s.splat(-1.0), one));
    s.if_less(size, large, s.if_less(zero, size, signed, x), x)
}

/// The nearest integer toward zero.
#[inline(always)]
pub fn trunc<S: Floats>(s: S, x: S::F) -> S::F {
    to_whole(s, x, inlined!(|_| s.splat(0.0)))
}

/// The nearest integer, with ties away from zero.
#[inline(always)]
pub fn round<S: Floats>(s: S, x: S::F) -> S::F {
    to_whole(s, x, inlined!(|fraction| s.if_less(fraction, s.splat(0.5), s.splat(0.0), s.splat(1.0))))
}

/// The nearest integer that is not greater.
#[inline(always)]
pub fn floor<S: Floats>(s: S, x: S::F) -> S::F {
    let (zero, one) = (s.splat(0.0), s.splat(1.0));
    to_whole(s, x, inlined!(|fraction| s.if_less(zero, fraction, s.if_less(x, zero, one, zero), zero)))
}

/// The nearest integer that is not less.
#[inline(always)]
pub fn ceil<S: Floats>(s: S, x: S::F) -> S::F {
    s.mul(floor(s, s.mul(x, s.splat(-1.0))), s.splat(-1.0))
}
