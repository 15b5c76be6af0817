//! [`Eight`].

use crate::lanes::{Bytes, float_inputs, integer_inputs, lane, same};
use ggml_fat_formats::float::f16_to_f32;
use ggml_fat_simd::Eight;
use std::array::from_fn;

#[inline(always)]
pub fn check<U: Eight>(u: U) {
    assert_eq!(U::LANES, 8);
    for (round, input) in integer_inputs().iter().enumerate() {
        bytes(u, input);
        shuffles(u, input);
        conversions(u, input, round);
    }
    for [a, ..] in &float_inputs() {
        let rounded = |i: usize| if a[i].is_nan() { None } else { i32::try_from(a[i].round_ties_even() as i64).ok() };
        same("round", u.round(u.load(a)), &|i| rounded(i).unwrap_or(i32::MIN));
    }
}

#[inline(always)]
fn bytes<U: Eight>(u: U, [a, b, ..]: &[Bytes; 4]) {
    let (va, vb) = (u.load_ints(a), u.load_ints(b));
    same("equal8", u.equal8(va, vb), &|i| if a[i] == b[i] { 0xff_u8 } else { 0 });
    same("greater8", u.greater8(va, vb), &|i| if a[i] as i8 > b[i] as i8 { 0xff_u8 } else { 0 });
    same("abs8", u.abs8(va), &|i| (a[i] as i8).unsigned_abs());
    same("times_sign8", u.times_sign8(va, vb), &|i| (a[i] as i8).wrapping_mul((b[i] as i8).signum()));
    let each: [u32; 8] = from_fn(|i| u32::from(b[i] % 32));
    same("shr_each32", u.shr_each32(va, each), &|i| lane::<u32>(a, i) >> each[i]);
    same("mul16", u.mul16(va, vb), &|i| lane::<u16>(a, i).wrapping_mul(lane(b, i)));
}

#[inline(always)]
fn shuffles<U: Eight>(u: U, [a, b, ..]: &[Bytes; 4]) {
    let (va, vb) = (u.load_ints(a), u.load_ints(b));
    same("zip8", u.zip8(va, vb), &|i| [a, b][i % 2][(i & 16) + i / 32 * 8 + i % 16 / 2]);

    // Lanes 0 to 7 are those of `a`, and 8 to 15 those of `b`.
    let pick = |order: [usize; 16], i: usize| lane::<u32>([a, b][order[i] / 8], order[i] % 8);
    same("zip32", u.zip32(va, vb), &|i| pick([0, 8, 1, 9, 4, 12, 5, 13, 2, 10, 3, 11, 6, 14, 7, 15], i));
    same("zip64", u.zip64(va, vb), &|i| pick([0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 10, 11, 6, 7, 14, 15], i));
    same("zip128", u.zip128(va, vb), &|i| pick([0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15], i));
}

#[inline(always)]
fn conversions<U: Eight>(u: U, input @ [a, ..]: &[Bytes; 4], round: usize) {
    let (bits, pair) = (lane::<u64>(a, 0), round % 8);
    same("spread_pair", u.spread_pair(u.load_ints(a), pair), &|i| a[i / 16 * 16 + 2 * pair + i / 8 % 2]);
    same("crumbs", u.crumbs(lane(a, 0)), &|i| (bits >> (2 * i) & 3) as u8);
    same("join_quads", u.join_quads(&a[16..], &a[..16]), &|i| a[i ^ 16]);
    same("widen8", u.widen8(bits), &|i| i32::from(a[i] as i8));
    same("widen16", u.widen16(&a[..16]), &|i| u32::from(lane::<u16>(a, i)));
    let blocks = &input.as_flattened()[..8 * 18];
    same("half_of_each", u.half_of_each(blocks, round % 17), &|i| f16_to_f32(lane(&blocks[18 * i + round % 17..], 0)));
    same("halves_to_floats", u.halves_to_floats(lane(a, 0)), &|i| f16_to_f32(lane(a, i)));

    // Shifting makes some lanes fit and leaves others to saturate.
    let wide: [i32; 32] = from_fn(|i| lane::<i32>(input.as_flattened(), i) >> [0, 15, 23, 0][round % 4]);
    let vectors = [u.load_ints(&wide), u.load_ints(&wide[8..]), u.load_ints(&wide[16..]), u.load_ints(&wide[24..])];
    same("narrow_to_bytes", u.narrow_to_bytes(vectors), &|i| wide[i].clamp(-128, 127) as i8);
    same("narrow_to_words", u.narrow_to_words([vectors[0], vectors[1]]), &|i| wide[i].clamp(-32768, 32767) as i16);
}
