//! `IQ3_XXS` and `IQ3_S`: 256 values in 64 quads `k`, each quad one grid entry; a scale for each group of 32 values.
//!
//! A value is negated if its sign bit is set; a byte of signs covers two quads, lowest bit first.
//!
//! ```text
//! IQ3_XXS  0: f16 d   2: u8 index[64]   66: u32 w[8], one for each group
//!          signs of the group's octet n = even_signs(w >> 7 n & 127)      scale = w >> 28
//!          d * (2 scale + 1) / 4 * IQ3_XXS[index[k]][j]
//! IQ3_S    0: f16 d   2: u8 l[64]   66: h plane<1,1>   74: u8 signs[32]   106: scale plane<4,1>
//!          d * (2 scale + 1) * IQ3_S[l[k] + 256 h[k]][j]
//! ```

use super::grid::{Signed, entries, split};
use crate::bits::{half, pack, set_half, unpack};
use crate::codebook::{IQ3_S, IQ3_XXS};

/// The root mean square of the `IQ3_S` levels that fit bell-shaped weights best; those of `IQ3_XXS` are four times it.
const LEVEL: f32 = 6.0;

pub fn decode_iq3_xxs(block: &[u8], values: &mut [f32]) {
    Signed::from_words(half(block, 0) / 4.0, entries(&block[2..], [0; 64]), &block[66..], 4).expand(&IQ3_XXS, values);
}

pub fn encode_iq3_xxs(values: &[f32], block: &mut [u8]) {
    let fit = Signed::fit(values, &IQ3_XXS, 4.0 * LEVEL, true);
    set_half(block, 0, fit.unit * 4.0);
    block[2..66].copy_from_slice(&split::<64>(&fit.entries).0);
    fit.write_words(&mut block[66..], 4);
}

pub fn decode_iq3_s(block: &[u8], values: &mut [f32]) {
    Signed {
        unit: half(block, 0),
        scales: unpack::<4, 1, 8>(&block[106..]),
        entries: entries(&block[2..], unpack::<1, 1, 64>(&block[66..])),
        signs: std::array::from_fn(|octet| block[74 + octet]),
    }
    .expand(&IQ3_S, values);
}

pub fn encode_iq3_s(values: &[f32], block: &mut [u8]) {
    let fit = Signed::<8>::fit(values, &IQ3_S, LEVEL, false);
    let (low, high) = split::<64>(&fit.entries);
    set_half(block, 0, fit.unit);
    block[2..66].copy_from_slice(&low);
    pack::<1, 1>(&high, 0, &mut block[66..]);
    block[74..106].copy_from_slice(&fit.signs);
    pack::<4, 1>(&fit.scales, 0, &mut block[106..]);
}
