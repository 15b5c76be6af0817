//! `TQ1_0` and `TQ2_0`: 256 values, each `d * (q - 1)`.
//!
//! ```text
//! TQ2_0  0: q plane<2,32>    64: f16 d
//! TQ1_0  0: 52 bytes of base-3 digits    52: f16 d
//! ```
//!
//! A `TQ1_0` byte is a fraction of 256 whose base-3 digit `n` is `(byte * 3^n mod 256) * 3 >> 8`. There are three runs:
//!
//! ```text
//! bytes  0..32, 5 digits: element       32 n + j is digit n of byte j
//! bytes 32..48, 5 digits: element 160 + 16 n + j is digit n of byte 32 + j
//! bytes 48..52, 4 digits: element 240 +  4 n + j is digit n of byte 48 + j
//! ```

use crate::bits::{half, pack, set_half, unpack};
use crate::fit::{peak, reciprocal};

/// For each run of `TQ1_0`: its first byte, its length in bytes, and its digits. Its first element is 5 times the first.
const RUNS: [(usize, usize, usize); 3] = [(0, 32, 5), (32, 16, 5), (48, 4, 4)];
const POWERS: [u8; 5] = [1, 3, 9, 27, 81];

/// Writes `d * (code - 1)` for each code.
#[inline]
pub fn expand(d: f32, codes: &[u8], values: &mut [f32]) {
    for (value, &code) in values.iter_mut().zip(codes) {
        *value = d * (f32::from(code) - 1.0);
    }
}

/// The greatest magnitude, and for each value 0, 1 or 2 as it is nearest to minus that, zero or that.
pub fn trits<const N: usize>(values: &[f32]) -> (f32, [u8; N]) {
    let d = peak(values).abs();
    let inverse = reciprocal(d);
    let trit = |scaled: f32| 1 + u8::from(scaled >= 0.5) - u8::from(scaled <= -0.5);
    (d, std::array::from_fn(|i| trit(values[i] * inverse)))
}

pub fn decode_tq1_0(block: &[u8], values: &mut [f32]) {
    let mut codes = [0; 256];
    for (start, len, digits) in RUNS {
        for (codes, power) in codes[5 * start..].chunks_exact_mut(len).zip(&POWERS[..digits]) {
            for (code, byte) in codes.iter_mut().zip(&block[start..]) {
                *code = ((u16::from(byte.wrapping_mul(*power)) * 3) >> 8) as u8;
            }
        }
    }
    expand(half(block, 52), &codes, values);
}

pub fn encode_tq1_0(values: &[f32], block: &mut [u8]) {
    let (d, codes) = trits::<256>(values);
    for (start, len, digits) in RUNS {
        for j in 0..len {
            let number: u32 = (0..digits).map(|n| u32::from(codes[5 * start + n * len + j] * POWERS[4 - n])).sum();
            block[start + j] = (number * 256).div_ceil(243) as u8;
        }
    }
    set_half(block, 52, d);
}

pub fn decode_tq2_0(block: &[u8], values: &mut [f32]) {
    expand(half(block, 64), &unpack::<2, 32, 256>(block), values);
}

pub fn encode_tq2_0(values: &[f32], block: &mut [u8]) {
    let (d, codes) = trits::<256>(values);
    pack::<2, 32>(&codes, 0, block);
    set_half(block, 64, d);
}
