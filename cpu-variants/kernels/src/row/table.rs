//! Encoding `IQ4_NL` as ggml does when it writes a cache: a block's extreme value takes the table's lowest entry, every value takes the
//! nearest entry, and the scale is then fitted by least squares, with each value weighed by its square.

use super::blocks::LEN;
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_formats::codebook::IQ4;
use ggml_fat_simd::Eight;

/// A block with no larger magnitude gets a scale of zero.
const LEAST: f32 = 1e-15;

/// Returns how many values it encoded, which is all.
#[inline(always)]
pub fn encode<E: Eight>(e: E, x: &[f32], bytes: &mut [u8]) -> usize {
    for (x, block) in x.as_chunks::<LEN>().0.iter().zip(bytes.chunks_exact_mut(DType::IQ4_NL.block_bytes())) {
        let parts @ [a, b, c, d] = [e.load(x), e.load(&x[8..]), e.load(&x[16..]), e.load(&x[24..])];
        let high = e.greatest(e.max(e.max(a, b), e.max(c, d)));
        let low = -e.greatest(e.mul(e.min(e.min(a, b), e.min(c, d)), e.splat(-1.0)));
        if high.max(-low) < LEAST || !e.sum(e.add(e.add(a, b), e.add(c, d))).is_finite() {
            DType::IQ4_NL.quantize(x, block);
            continue;
        }
        // Of two equal extremes, the first counts.
        let is_high = high > -low || (high == -low && x.iter().find(|value| value.abs() == high) == Some(&high));
        let gain = e.splat(1.0 / (if is_high { high } else { low } / f32::from(IQ4[0])));
        let (mut codes, mut terms) = ([e.splat32(0); 4], [[0.0; LEN]; 2]);
        for i in 0..4 {
            // An entry is carried as 16 times its value plus its code, so one choice picks both.
            let (scaled, mut both) = (e.mul(parts[i], gain), e.splat(16.0 * f32::from(IQ4[0])));
            for code in 1..16 {
                let [below, entry] = [f32::from(IQ4[code - 1]), f32::from(IQ4[code])];
                both = e.if_less(scaled, e.splat(below.midpoint(entry)), both, e.splat(16.0 * entry + code as f32));
            }
            let both = e.round(both);
            let entries = e.to_floats(e.sar32(both, 4));
            let weighted = e.mul(e.mul(parts[i], parts[i]), entries);
            e.store(e.mul(weighted, parts[i]), &mut terms[0][8 * i..]);
            e.store(e.mul(weighted, entries), &mut terms[1][8 * i..]);
            codes[i] = e.and(both, e.splat32(15));
        }
        // The sums are in ggml's order, so that the scale rounds as its does.
        let (mut along, mut squares, mut halves) = (0.0, 0.0, [0; 16]);
        for i in 0..LEN {
            (along, squares) = (along + terms[0][i], squares + terms[1][i]);
        }
        e.store_f16(e.splat(if squares > 0.0 { along / squares } else { 0.0 }), &mut halves);
        let codes: [u64; 4] = cast(e.narrow_to_bytes(codes));
        block[..2].copy_from_slice(&halves[..2]);
        block[2..].copy_from_slice(&cast::<_, [u8; 16]>([codes[0] | codes[2] << 4, codes[1] | codes[3] << 4]));
    }
    x.len()
}
