//! `IQ2_XXS`, `IQ2_XS` and `IQ2_S`: 256 values in 32 octets `k`, each octet one grid entry and eight signs.
//!
//! Element `j` of an octet is `d * (2 scale + 1) / 8 * GRID[index][j]`, negated if bit `j` of its signs is set.
//! Seven stored signs are completed by [`even_signs`].
//!
//! ```text
//! IQ2_XXS  0: f16 d   2: 8 groups of 32 values, 8 bytes each: u8 index[4], then u32 w
//!          signs of the group's octet n = w >> 7 n & 127      scale = w >> 28
//! IQ2_XS   0: f16 d   2: u16 w[32]   66: scale plane<4,1>, one for each 16 values
//!          index = w[k] & 511      signs = w[k] >> 9
//! IQ2_S    0: f16 d   2: u8 l[32]   34: u8 signs[32]   66: h plane<2,1>   74: scale plane<4,1>, one for each 16
//!          index = l[k] + 256 h[k]
//! ```

use super::grid::{Signed, entries, split};
use crate::bits::{half, pack, set_half, set_word, unpack, word};
use crate::codebook::{IQ2_S, IQ2_XS, IQ2_XXS, even_signs};

/// The root mean square of the levels that fit bell-shaped weights best.
const LEVEL: f32 = 23.0;

pub fn decode_iq2_xxs(block: &[u8], values: &mut [f32]) {
    let low: [u8; 32] = std::array::from_fn(|k| block[2 + k / 4 * 8 + k % 4]);
    Signed::from_words(half(block, 0) / 8.0, entries(&low, [0; 32]), &block[6..], 8).expand(&IQ2_XXS, values);
}

pub fn encode_iq2_xxs(values: &[f32], block: &mut [u8]) {
    let fit = Signed::fit(values, &IQ2_XXS, LEVEL, true);
    set_half(block, 0, fit.unit * 8.0);
    for k in 0..32 {
        block[2 + k / 4 * 8 + k % 4] = fit.entries[k] as u8;
    }
    fit.write_words(&mut block[6..], 8);
}

pub fn decode_iq2_xs(block: &[u8], values: &mut [f32]) {
    let words: [u16; 32] = std::array::from_fn(|k| word(block, 2 + 2 * k));
    Signed {
        unit: half(block, 0) / 8.0,
        scales: unpack::<4, 1, 16>(&block[66..]),
        entries: std::array::from_fn(|k| words[k % 32] & 511),
        signs: words.map(|word| even_signs((word >> 9) as u8)),
    }
    .expand(&IQ2_XS, values);
}

pub fn encode_iq2_xs(values: &[f32], block: &mut [u8]) {
    let fit = Signed::<16>::fit(values, &IQ2_XS, LEVEL, true);
    set_half(block, 0, fit.unit * 8.0);
    for k in 0..32 {
        set_word(block, 2 + 2 * k, fit.entries[k] | u16::from(fit.signs[k]) << 9);
    }
    pack::<4, 1>(&fit.scales, 0, &mut block[66..]);
}

pub fn decode_iq2_s(block: &[u8], values: &mut [f32]) {
    Signed {
        unit: half(block, 0) / 8.0,
        scales: unpack::<4, 1, 16>(&block[74..]),
        entries: entries(&block[2..], unpack::<2, 1, 32>(&block[66..])),
        signs: std::array::from_fn(|k| block[34 + k]),
    }
    .expand(&IQ2_S, values);
}

pub fn encode_iq2_s(values: &[f32], block: &mut [u8]) {
    let fit = Signed::<16>::fit(values, &IQ2_S, LEVEL, false);
    let (low, high) = split::<32>(&fit.entries);
    set_half(block, 0, fit.unit * 8.0);
    block[2..34].copy_from_slice(&low);
    block[34..66].copy_from_slice(&fit.signs);
    pack::<2, 1>(&high, 0, &mut block[66..]);
    pack::<4, 1>(&fit.scales, 0, &mut block[74..]);
}
