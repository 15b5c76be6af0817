//! `Q8_0`, `Q8_1` and `Q8_K`: a signed byte for each value, which is `d * q[i]`.
//!
//! ```text
//! Q8_0  0: f16 d   2: i8 q[32]
//! Q8_1  0: f16 d   2: f16 d * sum(q)   4: i8 q[32]
//! Q8_K  0: f32 d   4: i8 q[256]      260: i16 sums[16], of 16 codes each
//! ```
//!
//! The quantisers never write -128, but a file may hold it.

use crate::bits::{double_word, half, set_half, set_word};
use crate::fit::{peak, reciprocal};

#[inline]
fn expand(d: f32, codes: &[u8], values: &mut [f32]) {
    for (value, &code) in values.iter_mut().zip(codes) {
        *value = d * f32::from(code as i8);
    }
}

fn sum(codes: &[u8]) -> i16 {
    codes.iter().map(|&code| i16::from(code as i8)).sum()
}

/// Writes the codes of a 32-value block, rounding ties away from zero, and returns its scale.
fn write_codes(values: &[f32], codes: &mut [u8]) -> f32 {
    let d = peak(values).abs() / 127.0;
    let inverse = reciprocal(d);
    for (code, value) in codes.iter_mut().zip(values) {
        *code = (value * inverse).round() as i8 as u8;
    }
    d
}

pub fn decode_q8_0(block: &[u8], values: &mut [f32]) {
    expand(half(block, 0), &block[2..], values);
}

pub fn encode_q8_0(values: &[f32], block: &mut [u8]) {
    let d = write_codes(values, &mut block[2..]);
    set_half(block, 0, d);
}

pub fn decode_q8_1(block: &[u8], values: &mut [f32]) {
    expand(half(block, 0), &block[4..], values);
}

pub fn encode_q8_1(values: &[f32], block: &mut [u8]) {
    let d = write_codes(values, &mut block[4..]);
    set_half(block, 0, d);
    set_half(block, 2, d * f32::from(sum(&block[4..])));
}

pub fn decode_q8_k(block: &[u8], values: &mut [f32]) {
    expand(f32::from_bits(double_word(block, 0)), &block[4..], values);
}

/// The peak becomes -127, and ties round to even.
pub fn encode_q8_k(values: &[f32], block: &mut [u8]) {
    let peak = peak(values);
    if peak == 0.0 {
        return;
    }
    let inverse = -127.0 / peak;
    block[..4].copy_from_slice(&inverse.recip().to_le_bytes());
    for (code, value) in block[4..].iter_mut().zip(values) {
        *code = (value * inverse).round_ties_even() as i8 as u8;
    }
    for group in 0..16 {
        set_word(block, 260 + 2 * group, sum(&block[4 + 16 * group..][..16]) as u16);
    }
}
