//! `IQ1_S` and `IQ1_M`: 256 values in 32 octets `k`, each octet one entry of a grid of -1, 0 and 1.
//!
//! Element `j` of an octet is `d * (2 scale + 1) * (IQ1[index][j] + offset)`. The offset is -1/8 if its bit is set,
//! and 1/8 if not.
//!
//! ```text
//! IQ1_S  0: f16 d   2: u8 l[32]   34: u16 w[8], one for each 32 values
//!        index = l[k] + 256 (w >> 3 (k % 4) & 7)      scale = w >> 12 & 7      offset bit = w >> 15
//! IQ1_M  0: u8 l[32]   32: h plane<4,1>   48: u16 w[4], one for each 64 values
//!        index = l[k] + 256 (h[k] & 7)      scale = w >> 3 (k / 2 % 4) & 7      offset bit = h[k] >> 3
//!        d is the f16 whose nibble n is w[n] >> 12
//! ```

use super::grid::{fit_scales, nearest, odd, split};
use crate::bits::{half, join, pack, set_half, set_word, unpack, word};
use crate::codebook::IQ1;
use crate::fit::{best_factor, reciprocal};
use crate::float::{f16_to_f32, f32_to_f16};

/// The root mean square of the levels that fit bell-shaped weights best.
const LEVEL: f32 = 0.9;
const OFFSETS: [f32; 2] = [0.125, -0.125];

/// A block's fields. Each array has an item for each octet, repeated where the format shares it.
struct Octets {
    d: f32,
    scales: [u8; 32],
    entries: [u16; 32],
    offset_bits: [u8; 32],
}

impl Octets {
    #[inline]
    fn expand(&self, values: &mut [f32]) {
        for (k, values) in values.chunks_exact_mut(8).enumerate() {
            let (step, offset) = (self.d * odd(self.scales[k]), OFFSETS[usize::from(self.offset_bits[k])]);
            for (value, &level) in values.iter_mut().zip(&IQ1[usize::from(self.entries[k])]) {
                *value = step * (f32::from(level) + offset);
            }
        }
    }

    /// Fits a block with `GROUPS` scales, in which `span` octets share an offset.
    fn fit<const GROUPS: usize>(values: &[f32], span: usize) -> Self {
        let (unit, scales) = fit_scales::<GROUPS>(values, LEVEL, 7);
        let scales: [u8; 32] = std::array::from_fn(|k| scales[k * GROUPS / 32]);
        let choices = OFFSETS.map(|offset| -> [(u16, f32); 32] {
            std::array::from_fn(|k| {
                let inverse = reciprocal(unit * odd(scales[k]));
                let target: [f32; 8] = std::array::from_fn(|j| values[8 * k + j] * inverse - offset);
                nearest(&IQ1, &target)
            })
        });
        let cost = |bit: usize, k: usize| choices[bit][k / span * span..][..span].iter().map(|c| c.1).sum::<f32>();
        let offset_bits: [u8; 32] = std::array::from_fn(|k| u8::from(cost(1, k) < cost(0, k)));
        let entries = std::array::from_fn(|k| choices[usize::from(offset_bits[k])][k].0);
        let mut fit = Self { d: 1.0, scales, entries, offset_bits };
        let mut levels = [0.0; 256];
        fit.expand(&mut levels);
        fit.d = best_factor(values, levels.into_iter());
        fit
    }
}

pub fn decode_iq1_s(block: &[u8], values: &mut [f32]) {
    let words: [u16; 32] = std::array::from_fn(|k| word(block, 34 + k / 4 * 2));
    Octets {
        d: half(block, 0),
        scales: words.map(|word| (word >> 12 & 7) as u8),
        entries: std::array::from_fn(|k| u16::from(block[2 + k]) | (words[k] >> (3 * (k % 4)) & 7) << 8),
        offset_bits: words.map(|word| (word >> 15) as u8),
    }
    .expand(values);
}

pub fn encode_iq1_s(values: &[f32], block: &mut [u8]) {
    let fit = Octets::fit::<8>(values, 4);
    let (low, high) = split::<32>(&fit.entries);
    set_half(block, 0, fit.d);
    block[2..34].copy_from_slice(&low);
    for (g, high) in high.chunks_exact(4).enumerate() {
        let top = fit.offset_bits[4 * g] << 3 | fit.scales[4 * g];
        set_word(block, 34 + 2 * g, triples(top, high.iter()));
    }
}

pub fn decode_iq1_m(block: &[u8], values: &mut [f32]) {
    let words: [u16; 4] = std::array::from_fn(|n| word(block, 48 + 2 * n));
    let high = unpack::<4, 1, 32>(&block[32..]);
    Octets {
        d: f16_to_f32(words.iter().rfold(0, |d, word| d << 4 | word >> 12)),
        scales: std::array::from_fn(|k| (words[k / 8] >> (3 * (k / 2 % 4)) & 7) as u8),
        entries: std::array::from_fn(|k| u16::from_le_bytes([block[k], high[k] & 7])),
        offset_bits: high.map(|nibble| nibble >> 3),
    }
    .expand(values);
}

pub fn encode_iq1_m(values: &[f32], block: &mut [u8]) {
    let fit = Octets::fit::<16>(values, 1);
    let (low, high) = split::<32>(&fit.entries);
    block[..32].copy_from_slice(&low);
    pack::<4, 1>(&join(high, fit.offset_bits, 3), 0, &mut block[32..]);
    for (n, scales) in fit.scales.chunks_exact(8).enumerate() {
        let top = (f32_to_f16(fit.d) >> (4 * n) & 15) as u8;
        set_word(block, 48 + 2 * n, triples(top, scales.iter().step_by(2)));
    }
}

/// A word of four three-bit fields, lowest first, under a top nibble.
fn triples<'a>(top: u8, fields: impl DoubleEndedIterator<Item = &'a u8>) -> u16 {
    fields.rfold(u16::from(top), |word, &field| word << 3 | u16::from(field))
}
