//! The K formats: one block a span, with small integer scales under a common factor.

use super::coding::Plane;
use super::lanes::{Lanes, field, signed_byte};
use super::{Head, Shape, bits, format, four, half, plane, read, times};
use crate::inlined;
use ggml_fat_simd::{Eight, Ints};

/// The signed low byte of each lane, and the byte above it.
#[inline(always)]
fn byte_pairs<E: Eight>(e: E, lanes: E::I) -> [E::I; 2] {
    [signed_byte(e, lanes, 0), signed_byte(e, lanes, 1)]
}

/// The head of `Q4_K` and `Q5_K`, for codes that are not centred.
#[inline(always)]
fn six_bit_fields<E: Eight>(e: E, span: &[u8]) -> Head<E> {
    // Both halves of each word are worked on at once: scales in the low one, minimums in the high one.
    let (first, last): (u64, u32) = (read(span, 4), read(span, 12));
    let nibbles = (u64::from(last) | u64::from(last >> 4) << 32) & 0x0f0f_0f0f_0f0f_0f0f;
    let (low, high) = (first & 0x3f3f_3f3f_3f3f_3f3f, nibbles | first >> 2 & 0x3030_3030_3030_3030);
    let (scales, minimums) = (low & 0xffff_ffff | high << 32, low >> 32 | high & !0xffff_ffff);
    let negated = e.halves_to_floats([read::<u16>(span, 2) ^ 0x8000; 8]);
    let biases = [times(e, negated, e.widen8(minimums)); 2];
    Head { biases, ..Head::factored(e, half(e, span, 0), [e.widen8(scales); 2]) }
}

/// The same in lanes, for each group in turn, with codes around `centre`.
#[inline(always)]
fn six_bit_heads<S: Ints>(w: impl Lanes<S>, centre: u8) -> impl Fn(usize) -> Head<S> {
    let (s, d, minimum_unit) = (w.unit(), w.half(0), w.half(2));
    let fields = inlined!(|n: usize| {
        let first = w.word(4 + 4 * n);
        [bits(s, first, 0, 6, 0), s.or(bits(s, w.word(12), 4 * n, 4, 0), bits(s, first, 6, 2, 4))]
    });
    let (scales, minimums) = (fields(0), fields(1));
    inlined!(move |g: usize| {
        let head = Head::factored(s, d, [field(s, scales[g / 4], g % 4 * 8, 8); 2]);
        let head = head.less(s, minimum_unit, [field(s, minimums[g / 4], g % 4 * 8, 8); 2]);
        let bias = head.biases[0];
        let bias = if centre == 0 { bias } else { s.mul_add(head.scales[0], s.splat(centre.into()), bias) };
        Head { biases: [bias; 2], ..head }
    })
}

format!(Q2_K: Shape::around(0).in_halves().with_bias().factored();
    |e, span| {
        let (pairs, nibble) = (e.widen16(span), e.splat32(15));
        let (d, negated) = (half(e, span, 80), e.halves_to_floats([read::<u16>(span, 82) ^ 0x8000; 8]));
        Head {
            biases: [times(e, negated, e.and(e.shr16(pairs, 4), nibble)), times(e, negated, e.shr16(pairs, 12))],
            ..Head::factored(e, d, [e.and(pairs, nibble), e.and(e.shr16(pairs, 8), nibble)])
        }
    };
    |_, v| plane::<E, 2, 32>(e, span, 16, v, 0);
    lanes new([Plane::new(16, 2, 32), Plane::NONE], None)
    |s, w|
    let (d, minimum_unit) = (w.half(80), w.half(82));
    |g| Head::factored(s, d, [w.field(2 * g, 0, 4), w.field(2 * g + 1, 0, 4)])
        .less(s, minimum_unit, [w.field(2 * g, 4, 4), w.field(2 * g + 1, 4, 4)])
);

format!(Q3_K: Shape::around(4).in_halves().factored();
    |e, span| {
        let nibbles: u64 = read(span, 96);
        let low = e.widen16(bytemuck::bytes_of(&[nibbles, nibbles >> 4]));
        let high = e.shr_each32(e.splat32(read(span, 104)), [0, 16, 2, 18, 4, 20, 6, 22]);
        let scales = e.or(bits(e, low, 0, 4, 0), bits(e, high, 0, 2, 4));
        Head::factored(e, half(e, span, 108), byte_pairs(e, e.sub8(scales, e.splat8(32))))
    };
    |_, v| e.or(plane::<E, 2, 32>(e, span, 32, v, 0), plane::<E, 1, 32>(e, span, 0, v, 2));
    lanes new([Plane::new(32, 2, 32), Plane::new(0, 1, 32)], None)
    |s, w|
    let d = w.half(108);
    let scales = four!(|n| {
        let stored = s.or(w.plane(Plane::new(96, 4, 8), 4 * n, 0), w.plane(Plane::new(104, 2, 4), 4 * n, 4));
        s.sub8(stored, s.splat8(32))
    });
    |g| Head::factored(s, d, [signed_byte(s, scales[g / 2], g % 2 * 2), signed_byte(s, scales[g / 2], g % 2 * 2 + 1)])
);

format!(Q4_K: Shape::around(0).with_bias().factored();
    |e, span| six_bit_fields(e, span);
    |_, v| plane::<E, 4, 32>(e, span, 16, v, 0);
    lanes new([Plane::new(16, 4, 32), Plane::NONE], None)
    |s, w|
    let heads = six_bit_heads(w, 0);
    |g| heads(g)
);

format!(Q5_K: Shape::around(16).with_bias().factored();
    |e, span| {
        let head = six_bit_fields(e, span);
        Head { biases: [e.mul_add(head.scales[0], e.splat(16.0), head.biases[0]); 2], ..head }
    };
    |_, v| e.or(plane::<E, 4, 32>(e, span, 48, v, 0), plane::<E, 1, 32>(e, span, 16, v, 4));
    lanes new([Plane::new(48, 4, 32), Plane::new(16, 1, 32)], None)
    |s, w|
    let heads = six_bit_heads(w, 16);
    |g| heads(g)
);

format!(Q6_K: Shape::around(32).in_halves().factored();
    |e, span| Head::factored(e, half(e, span, 208), byte_pairs(e, e.widen16(&span[192..])));
    |_, v| e.or(plane::<E, 4, 64>(e, span, 0, v, 0), plane::<E, 2, 32>(e, span, 128, v, 4));
    lanes new([Plane::new(0, 4, 64), Plane::new(128, 2, 32)], None)
    |s, w|
    let d = w.half(208);
    |g| Head::factored(s, d, [w.signed(192 + 2 * g), w.signed(193 + 2 * g)])
);
