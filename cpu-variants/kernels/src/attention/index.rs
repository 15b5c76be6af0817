//! The scores with which sparse attention picks its keys.

use super::form::Singles;
use super::{Operand, score};
use crate::enter;
use ggml_fat_simd::{Floats, Isa};

/// See [`AttentionKernels::index`](super::AttentionKernels::index).
pub fn index<T: Isa>(isa: T, q: &[f32], weights: &[f32], keys: &Operand, work: &mut [f32], out: &mut [f32]) {
    let (s, pitch) = (isa.floats(), weights.len());
    let scores = &mut work[..out.len() / 4 * pitch];
    score::all::<T, _, Singles>(isa, s, q, weights, keys, scores, pitch);
    enter!(isa, {
        let (lanes, zero) = (T::Floats::LANES, s.splat(0.0));
        for (scores, out) in scores.chunks_exact(pitch).zip(out.as_chunks_mut::<4>().0) {
            let mut sum = zero;
            for (score, weight) in scores.chunks_exact(lanes).zip(weights.chunks_exact(lanes)) {
                sum = s.mul_add(s.max(s.load(score), zero), s.load(weight), sum);
            }
            *out = [0.0; 4];
            for quad in bytemuck::cast_slice::<_, [f32; 4]>(&[sum]) {
                *out = [out[0] + quad[0], out[1] + quad[1], out[2] + quad[2], out[3] + quad[3]];
            }
        }
    });
}
