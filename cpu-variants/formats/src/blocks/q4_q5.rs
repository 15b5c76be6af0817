//! `Q4_0`, `Q4_1`, `Q5_0` and `Q5_1`: 32 values with one scale.
//!
//! ```text
//! Q4_0  0: f16 d             2: q plane<4,16>                          d * (q - 8)
//! Q4_1  0: f16 d  2: f16 m   4: q plane<4,16>                          d * q + m
//! Q5_0  0: f16 d             2: h plane<1,1>   6: q plane<4,16>        d * (q + 16 h - 16)
//! Q5_1  0: f16 d  2: f16 m   4: h plane<1,1>   8: q plane<4,16>        d * (q + 16 h) + m
//! ```
//!
//! That is, the 16 low nibbles are elements 0 to 15, the high ones 16 to 31, and `h` is bit `i` of a 32-bit word.

use crate::bits::{half, join, pack, set_half, unpack};
use crate::fit::{peak, range, reciprocal};

#[inline]
fn read_codes<const BITS: u8>(bytes: &[u8]) -> [u8; 32] {
    match BITS {
        4 => unpack::<4, 16, 32>(bytes),
        _ => join(unpack::<4, 16, 32>(&bytes[4..]), unpack::<1, 1, 32>(bytes), 4),
    }
}

/// Stores `code(value)`, truncated and clamped, for each value.
fn write_codes<const BITS: u8>(values: &[f32], bytes: &mut [u8], code: impl Fn(f32) -> f32) {
    let codes: [u8; 32] = std::array::from_fn(|i| (code(values[i]) as u8).min((1 << BITS) - 1));
    let (high, low) = bytes.split_at_mut(bytes.len() - 16);
    pack::<1, 1>(&codes, 4, high);
    pack::<4, 16>(&codes, 0, low);
}

pub fn decode_centred<const BITS: u8>(block: &[u8], values: &mut [f32]) {
    let (d, bias) = (half(block, 0), f32::from(1_u8 << (BITS - 1)));
    for (value, code) in values.iter_mut().zip(read_codes::<BITS>(&block[2..])) {
        *value = d * (f32::from(code) - bias);
    }
}

pub fn encode_centred<const BITS: u8>(values: &[f32], block: &mut [u8]) {
    let bias = f32::from(1_u8 << (BITS - 1));
    let d = peak(values) / -bias;
    let inverse = reciprocal(d);
    set_half(block, 0, d);
    write_codes::<BITS>(values, &mut block[2..], |value| scaled(value, inverse, bias + 0.5));
}

pub fn decode_offset<const BITS: u8>(block: &[u8], values: &mut [f32]) {
    let (d, m) = (half(block, 0), half(block, 2));
    for (value, code) in values.iter_mut().zip(read_codes::<BITS>(&block[4..])) {
        *value = d * f32::from(code) + m;
    }
}

pub fn encode_offset<const BITS: u8>(values: &[f32], block: &mut [u8]) {
    let (low, high) = range(values);
    let d = (high - low) / f32::from((1_u8 << BITS) - 1);
    let inverse = reciprocal(d);
    set_half(block, 0, d);
    set_half(block, 2, low);
    write_codes::<BITS>(values, &mut block[4..], |value| scaled(value - low, inverse, 0.5));
}

/// `value * inverse + offset`. ggml's builds for Arm round that once, which sends some ties the other way.
#[inline]
fn scaled(value: f32, inverse: f32, offset: f32) -> f32 {
    if cfg!(target_arch = "aarch64") { value.mul_add(inverse, offset) } else { value * inverse + offset }
}
