//! The K formats: one block a span, with small integer scales under a common factor.

use super::{Head, Shape, bits, format, half, plane, read, times};
use ggml_fat_simd::Eight;

/// `d` times the signed low byte of each lane, and `d` times the byte above it.
#[inline(always)]
fn byte_pairs<E: Eight>(e: E, d: E::F, lanes: E::I) -> [E::F; 2] {
    [times(e, d, e.sar32(e.shl32(lanes, 24), 24)), times(e, d, e.sar32(e.shl32(lanes, 16), 24))]
}

/// The scales and the negated minimums of `Q4_K` and `Q5_K`.
#[inline(always)]
fn six_bit_fields<E: Eight>(e: E, span: &[u8]) -> [E::F; 2] {
    // Both halves of each word are worked on at once: scales in the low one, minimums in the high one.
    let (first, last): (u64, u32) = (read(span, 4), read(span, 12));
    let nibbles = (u64::from(last) | u64::from(last >> 4) << 32) & 0x0f0f_0f0f_0f0f_0f0f;
    let (low, high) = (first & 0x3f3f_3f3f_3f3f_3f3f, nibbles | first >> 2 & 0x3030_3030_3030_3030);
    let (scales, minimums) = (low & 0xffff_ffff | high << 32, low >> 32 | high & !0xffff_ffff);
    let negated = e.halves_to_floats([read::<u16>(span, 2) ^ 0x8000; 8]);
    [times(e, half(e, span, 0), e.widen8(scales)), times(e, negated, e.widen8(minimums))]
}

format!(Q2_K: Shape::around(0).in_halves().with_bias();
    |e, span| {
        let (pairs, nibble) = (e.widen16(span), e.splat32(15));
        let (d, negated) = (half(e, span, 80), e.halves_to_floats([read::<u16>(span, 82) ^ 0x8000; 8]));
        Head {
            biases: [times(e, negated, e.and(e.shr16(pairs, 4), nibble)), times(e, negated, e.shr16(pairs, 12))],
            ..Head::in_halves([times(e, d, e.and(pairs, nibble)), times(e, d, e.and(e.shr16(pairs, 8), nibble))])
        }
    };
    |_, v| plane::<E, 2, 32>(e, span, 16, v, 0)
);

format!(Q3_K: Shape::around(4).in_halves();
    |e, span| {
        let nibbles: u64 = read(span, 96);
        let low = e.widen16(bytemuck::bytes_of(&[nibbles, nibbles >> 4]));
        let high = e.shr_each32(e.splat32(read(span, 104)), [0, 16, 2, 18, 4, 20, 6, 22]);
        let scales = e.or(bits(e, low, 0, 4, 0), bits(e, high, 0, 2, 4));
        Head::in_halves(byte_pairs(e, half(e, span, 108), e.sub8(scales, e.splat8(32))))
    };
    |_, v| e.or(plane::<E, 2, 32>(e, span, 32, v, 0), plane::<E, 1, 32>(e, span, 0, v, 2))
);

format!(Q4_K: Shape::around(0).with_bias();
    |e, span| {
        let [scales, biases] = six_bit_fields(e, span);
        Head { biases: [biases; 2], ..Head::scaled(scales) }
    };
    |_, v| plane::<E, 4, 32>(e, span, 16, v, 0)
);

format!(Q5_K: Shape::around(16).with_bias();
    |e, span| {
        let [scales, biases] = six_bit_fields(e, span);
        Head { biases: [e.mul_add(scales, e.splat(16.0), biases); 2], ..Head::scaled(scales) }
    };
    |_, v| e.or(plane::<E, 4, 32>(e, span, 48, v, 0), plane::<E, 1, 32>(e, span, 16, v, 4))
);

format!(Q6_K: Shape::around(32).in_halves();
    |e, span| Head::in_halves(byte_pairs(e, half(e, span, 208), e.widen16(&span[192..])));
    |_, v| e.or(plane::<E, 4, 64>(e, span, 0, v, 0), plane::<E, 2, 32>(e, span, 128, v, 4))
);
