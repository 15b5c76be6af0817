//! Encoding Q8_0, the usual type of a quantised cache. A block is an `f16` scale, then 32 signed bytes.

use ggml_fat_formats::float::f32_to_f16;
use ggml_fat_simd::Eight;

/// Returns how many values it encoded, which is all. Ties go to even, as in ggml's x86 backends; the format's scalar
/// quantiser sends them away from zero, as ggml's files do.
#[inline(always)]
pub fn encode<S: Eight>(s: S, x: &[f32], bytes: &mut [u8]) -> usize {
    for (x, block) in x.as_chunks::<32>().0.iter().zip(bytes.as_chunks_mut::<34>().0) {
        let [a, b, c, d] = [s.load(x), s.load(&x[8..]), s.load(&x[16..]), s.load(&x[24..])];
        let max = s.greatest(s.max(s.max(s.abs(a), s.abs(b)), s.max(s.abs(c), s.abs(d))));
        // Each architecture's is ggml's own, down to the rounding that decides a tie.
        let gain = if cfg!(target_arch = "aarch64") { 1.0 / (max / 127.0) } else { 127.0 / max };
        let gain = s.splat(if max > 1e-30 { gain } else { 0.0 });
        let codes =
            [s.round(s.mul(a, gain)), s.round(s.mul(b, gain)), s.round(s.mul(c, gain)), s.round(s.mul(d, gain))];
        block[..2].copy_from_slice(&f32_to_f16(max / 127.0).to_le_bytes());
        s.store_ints(s.narrow_to_bytes(codes), &mut block[2..]);
    }
    x.len()
}
