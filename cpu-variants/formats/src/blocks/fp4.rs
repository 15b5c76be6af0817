//! `MXFP4` (32 values) and `NVFP4` (64 values): four-bit floats with one-byte scales.
//!
//! ```text
//! MXFP4  0: u8 e      1: q plane<4,16>     e8m0_to_f32_half(e) * FP4[q]
//! NVFP4  0: u8 s[4]   4: q plane<4,8>      ue4m3_to_f32_half(s[i / 16]) * FP4[q]
//! ```

use crate::bits::{pack, unpack};
use crate::codebook::FP4;
use crate::fit::{cheapest, peak};
use crate::float::{e8m0_to_f32_half, f32_to_ue4m3, ue4m3_to_f32_half};

#[inline]
fn expand(step: f32, codes: &[u8], values: &mut [f32]) {
    for (value, &code) in values.iter_mut().zip(codes) {
        *value = step * f32::from(FP4[usize::from(code & 15)]);
    }
}

/// The nearest code; in a tie, the lower one.
fn code(value: f32, step: f32) -> u8 {
    cheapest(FP4.iter().map(|&level| (f32::from(level) * step - value).abs())) as u8
}

pub fn decode_mxfp4(block: &[u8], values: &mut [f32]) {
    expand(e8m0_to_f32_half(block[0]), &unpack::<4, 16, 32>(&block[1..]), values);
}

/// The peak's power of two becomes level 4.
pub fn encode_mxfp4(values: &[f32], block: &mut [u8]) {
    // The rounded logarithm, not the exponent field: they differ just below a power of two, and ggml takes this one.
    block[0] = (peak(values).abs().log2().floor() + 125.0) as u8;
    let step = e8m0_to_f32_half(block[0]);
    let codes: [u8; 32] = std::array::from_fn(|i| code(values[i], step));
    pack::<4, 16>(&codes, 0, &mut block[1..]);
}

pub fn decode_nvfp4(block: &[u8], values: &mut [f32]) {
    let codes = unpack::<4, 8, 64>(&block[4..]);
    for (group, values) in values.chunks_exact_mut(16).enumerate() {
        expand(ue4m3_to_f32_half(block[group]), &codes[16 * group..], values);
    }
}

/// Each group's peak becomes level 6.
pub fn encode_nvfp4(values: &[f32], block: &mut [u8]) {
    for (scale, values) in block.iter_mut().zip(values.chunks_exact(16)) {
        *scale = f32_to_ue4m3(peak(values).abs() / 6.0);
    }
    let codes: [u8; 64] = std::array::from_fn(|i| code(values[i], ue4m3_to_f32_half(block[i / 16])));
    pack::<4, 8>(&codes, 0, &mut block[4..]);
}
