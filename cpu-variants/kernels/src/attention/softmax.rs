//! What both forms do between their two products.

use crate::{enter, math};
use ggml_fat_simd::{Floats, Isa};

/// `2^x` for `x <= 0`, within 2e-7. Results below 2^-125 may become 0, so none is subnormal. NaN stays NaN.
#[inline(always)]
pub fn exp2<S: Floats>(s: S, x: S::F) -> S::F {
    // Adding this rounds to an integer n, and leaves the exponent field of 2^(n-1) in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 126.0;
    // A minimax fit of 2^(r+1) for |r| <= 1/2, exact at 0.
    const SERIES: [f32; 6] = [0.002_652_944_8, 0.019_343_026, 0.111_014_67, 0.480_444_85, 1.386_294, 2.0];
    let x = s.max(s.splat(-126.0), x);
    let shifted = s.add(x, s.splat(ROUNDER));
    let r = s.sub(x, s.sub(shifted, s.splat(ROUNDER)));
    s.mul(math::polynomial(s, r, SERIES), s.low_bits_to_exponent(shifted))
}

/// Applies a tile's cap and bias to whole vectors of scores. A masked key's score is dropped, even if it is NaN.
pub fn adjust<T: Isa>(isa: T, cap: f32, bias: Option<&[f32]>, scores: &mut [f32]) {
    let (s, lanes) = (isa.floats(), T::Floats::LANES);
    if cap != 0.0 {
        let scores = &mut *scores;
        enter!(isa, {
            for score in scores.chunks_exact_mut(T::Floats::LANES) {
                s.store(s.mul(math::tanh(s, s.load(score)), s.splat(cap)), score);
            }
        });
    }
    if let Some(bias) = bias {
        let bias = &bias[..scores.len() / lanes * lanes];
        enter!(isa, {
            for (score, bias) in scores.chunks_exact_mut(T::Floats::LANES).zip(bias.chunks_exact(T::Floats::LANES)) {
                let bias = s.load(bias);
                s.store(s.if_less(bias, s.splat(f32::MIN), bias, s.add(s.load(score), bias)), score);
            }
        });
    }
}
