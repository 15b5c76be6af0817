//! `Q2_K`, `Q4_K` and `Q5_K`: 256 values, each `d * scale[g] * q - dmin * min[g]` for its group `g`.
//!
//! ```text
//! Q2_K  groups of 16   0: u8 s[16]   16: q plane<2,32>   80: f16 d   82: f16 dmin
//!                      scale[g] = s[g] & 15, min[g] = s[g] >> 4
//! Q4_K  groups of 32   0: f16 d   2: f16 dmin   4: u8 s[12]   16: q plane<4,32>
//! Q5_K  groups of 32   0: f16 d   2: f16 dmin   4: u8 s[12]   16: h plane<1,32>   48: l plane<4,32>   q = l + 16 h
//! ```
//!
//! The twelve bytes hold six-bit scales and mins. For `g` below 4:
//!
//! ```text
//! scale[g] = s[g]     & 63       scale[g + 4] = s[g + 8] & 15 | s[g]     >> 6 << 4
//! min[g]   = s[g + 4] & 63       min[g + 4]   = s[g + 8] >> 4 | s[g + 4] >> 6 << 4
//! ```

use crate::bits::{half, join, pack, set_half, unpack};
use crate::fit::Affine;

pub fn decode_q2_k(block: &[u8], values: &mut [f32]) {
    Affine::<16> {
        d: half(block, 80),
        dmin: half(block, 82),
        scales: std::array::from_fn(|g| block[g] & 15),
        mins: std::array::from_fn(|g| block[g] >> 4),
        codes: unpack::<2, 32, 256>(&block[16..]),
    }
    .expand(values);
}

pub fn encode_q2_k(values: &[f32], block: &mut [u8]) {
    let fit = Affine::<16>::fit(values, 15, 3);
    block[..16].copy_from_slice(&join(fit.scales, fit.mins, 4));
    pack::<2, 32>(&fit.codes, 0, &mut block[16..]);
    set_half(block, 80, fit.d);
    set_half(block, 82, fit.dmin);
}

/// Reads the 16 bytes that `Q4_K` and `Q5_K` start with.
#[inline]
fn read_header(block: &[u8], codes: &[u8; 256]) -> Affine<8> {
    let s = &block[4..16];
    let six_bits = |side: usize| {
        std::array::from_fn(|g| match g {
            ..4 => s[g + 4 * side] & 63,
            _ => s[g + 4] >> (4 * side) & 15 | s[g - 4 + 4 * side] >> 6 << 4,
        })
    };
    Affine { d: half(block, 0), dmin: half(block, 2), scales: six_bits(0), mins: six_bits(1), codes: *codes }
}

fn write_header(fit: &Affine<8>, block: &mut [u8]) {
    set_half(block, 0, fit.d);
    set_half(block, 2, fit.dmin);
    for (side, numbers) in [fit.scales, fit.mins].iter().enumerate() {
        for g in 0..4 {
            block[4 + 4 * side + g] = numbers[g] | numbers[g + 4] >> 4 << 6;
            block[12 + g] |= (numbers[g + 4] & 15) << (4 * side);
        }
    }
}

pub fn decode_q4_k(block: &[u8], values: &mut [f32]) {
    read_header(block, &unpack::<4, 32, 256>(&block[16..])).expand(values);
}

pub fn encode_q4_k(values: &[f32], block: &mut [u8]) {
    let fit = Affine::fit(values, 63, 15);
    write_header(&fit, block);
    pack::<4, 32>(&fit.codes, 0, &mut block[16..]);
}

pub fn decode_q5_k(block: &[u8], values: &mut [f32]) {
    let codes = join(unpack::<4, 32, 256>(&block[48..]), unpack::<1, 32, 256>(&block[16..]), 4);
    read_header(block, &codes).expand(values);
}

pub fn encode_q5_k(values: &[f32], block: &mut [u8]) {
    let fit = Affine::fit(values, 63, 31);
    write_header(&fit, block);
    pack::<1, 32>(&fit.codes, 4, &mut block[16..]);
    pack::<4, 32>(&fit.codes, 0, &mut block[48..]);
}
