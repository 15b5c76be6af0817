//! Encoding `Q4_0`, `Q4_1`, `Q5_0` and `Q5_1`, to the same bytes as the formats' scalar quantisers give.

use super::blocks::{Block, Even, LEN};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::Eight;

/// Returns how many values it encoded, which is all. `dtype` is the type whose layout is [`Even`] with these constants.
#[inline(always)]
pub fn encode<E: Eight, const BITS: usize, const OFFSET: bool>(
    e: E,
    dtype: DType,
    x: &[f32],
    bytes: &mut [u8],
) -> usize {
    let (size, top) = (Even::<BITS, OFFSET>::BYTES, ((1 << BITS) - 1) as f32);
    for (x, block) in x.as_chunks::<LEN>().0.iter().zip(bytes.chunks_exact_mut(size)) {
        let parts @ [a, b, c, d] = [e.load(x), e.load(&x[8..]), e.load(&x[16..]), e.load(&x[24..])];
        let high = e.greatest(e.max(e.max(a, b), e.max(c, d)));
        let low = -e.greatest(e.mul(e.min(e.min(a, b), e.min(c, d)), e.splat(-1.0)));
        let is_finite = e.sum(e.add(e.add(a, b), e.add(c, d))).is_finite();
        let (step, origin, middle) = if OFFSET {
            ((high - low) / top, low, 0.5)
        } else {
            (
                if high > -low { high } else { low } / -Even::<BITS, OFFSET>::RANGE,
                0.0,
                Even::<BITS, OFFSET>::RANGE + 0.5,
            )
        };
        // Which of two equal extremes comes first decides a sign. That is rare, as is a step with no reciprocal.
        if !is_finite || (if OFFSET { low == 0.0 } else { high == -low }) || !step.is_normal() {
            dtype.quantize(x, block);
            continue;
        }
        let mut codes = [e.splat32(0); 4];
        for i in 0..4 {
            let (moved, gain) = (e.sub(parts[i], e.splat(origin)), e.splat(1.0 / step));
            // Each architecture's is ggml's own, down to the rounding that decides a tie.
            let scaled = if cfg!(target_arch = "aarch64") {
                e.mul_add(moved, gain, e.splat(middle))
            } else {
                e.add(e.mul(moved, gain), e.splat(middle))
            };
            let nearest = e.to_floats(e.round(scaled));
            codes[i] = e.round(e.min(e.if_less(scaled, nearest, e.sub(nearest, e.splat(1.0)), nearest), e.splat(top)));
        }
        let (codes, mut halves): ([u64; 4], _) = (cast(e.narrow_to_bytes(codes)), [0; 16]);
        e.store_f16(e.load(&[step, low, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]), &mut halves);
        block[..4].copy_from_slice(&halves[..4]);
        let (mut fifths, ones) = ([0; 4], 0x0101_0101_0101_0101_u64);
        for i in 0..4 {
            // The product gathers bit 0 of each byte in its top byte.
            fifths[i] = ((codes[i] >> 4 & ones).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
        if BITS == 5 {
            block[size - 20..][..4].copy_from_slice(&fifths);
        }
        for i in 0..2 {
            let nibbles = codes[i] & (15 * ones) | (codes[i + 2] & (15 * ones)) << 4;
            block[size - 16 + 8 * i..][..8].copy_from_slice(&nibbles.to_le_bytes());
        }
    }
    x.len()
}
