//! Reading and writing the fields of a block. Everything is little-endian.
//!
//! Nearly every format stores its codes in *planes*. `plane<B, R>` holds `B` bits a code, in runs of `R` bytes: the
//! first `R` codes take the lowest `B` bits of those bytes, the next `R` codes the `B` bits above, and so on until
//! the bytes are full and the next run starts. So, with `P = 8 / B`, code `i` is
//!
//! ```text
//! bytes[i / (R * P) * R + i % R] >> (B * (i / R % P)) & (2^B - 1)
//! ```

use crate::float::{f16_to_f32, f32_to_f16};

/// Reads the first `N` codes of a `plane<B, R>`.
#[inline]
pub fn unpack<const B: usize, const R: usize, const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut codes = [0; N];
    for (codes, run) in codes.chunks_exact_mut(R * 8 / B).zip(bytes[..N * B / 8].as_chunks::<R>().0) {
        for (field, codes) in codes.as_chunks_mut::<R>().0.iter_mut().enumerate() {
            *codes = run.map(|byte| byte >> (B * field) & ((1 << B) - 1));
        }
    }
    codes
}

/// Writes bits `from..from + B` of each code into a zeroed `plane<B, R>`.
#[inline]
pub fn pack<const B: usize, const R: usize>(codes: &[u8], from: usize, bytes: &mut [u8]) {
    for (codes, run) in codes.chunks_exact(R * 8 / B).zip(bytes.as_chunks_mut::<R>().0) {
        for (field, codes) in codes.as_chunks::<R>().0.iter().enumerate() {
            for (byte, code) in run.iter_mut().zip(codes) {
                *byte |= (code >> from & ((1 << B) - 1)) << (B * field);
            }
        }
    }
}

/// Puts each `high` code above the `shift` bits of its `low` one.
#[inline]
pub fn join<const N: usize>(low: [u8; N], high: [u8; N], shift: usize) -> [u8; N] {
    std::array::from_fn(|i| low[i] | high[i] << shift)
}

/// The 16-bit word at an offset.
#[inline]
pub fn word(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([block[at], block[at + 1]])
}

/// Writes the 16-bit word at an offset.
#[inline]
pub fn set_word(block: &mut [u8], at: usize, word: u16) {
    block[at..at + 2].copy_from_slice(&word.to_le_bytes());
}

/// The 32-bit word at an offset.
#[inline]
pub fn double_word(block: &[u8], at: usize) -> u32 {
    u32::from(word(block, at)) | u32::from(word(block, at + 2)) << 16
}

/// The half-precision number at an offset.
#[inline]
pub fn half(block: &[u8], at: usize) -> f32 {
    f16_to_f32(word(block, at))
}

/// Writes the half-precision number at an offset.
#[inline]
pub fn set_half(block: &mut [u8], at: usize, value: f32) {
    set_word(block, at, f32_to_f16(value));
}
