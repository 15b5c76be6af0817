//! `Q1_0` (128 values) and `Q2_0` (64 values): codes in element order, lowest bits first.
//!
//! ```text
//! Q1_0  0: f16 d   2: q plane<1,1>     d * (2 q - 1)
//! Q2_0  0: f16 d   2: q plane<2,1>     d * (q - 1)
//! ```

use super::ternary::{expand, trits};
use crate::bits::{half, pack, set_half, unpack};

pub fn decode_q1_0(block: &[u8], values: &mut [f32]) {
    expand(half(block, 0), &unpack::<1, 1, 128>(&block[2..]).map(|bit| 2 * bit), values);
}

/// Keeps the signs, and the mean magnitude.
pub fn encode_q1_0(values: &[f32], block: &mut [u8]) {
    set_half(block, 0, values.iter().map(|value| value.abs()).sum::<f32>() / 128.0);
    let signs: [u8; 128] = std::array::from_fn(|i| u8::from(values[i] >= 0.0));
    pack::<1, 1>(&signs, 0, &mut block[2..]);
}

pub fn decode_q2_0(block: &[u8], values: &mut [f32]) {
    expand(half(block, 0), &unpack::<2, 1, 64>(&block[2..]), values);
}

/// Never writes code 3, though a file may hold it.
pub fn encode_q2_0(values: &[f32], block: &mut [u8]) {
    let (d, codes) = trits::<64>(values);
    set_half(block, 0, d);
    pack::<2, 1>(&codes, 0, &mut block[2..]);
}
