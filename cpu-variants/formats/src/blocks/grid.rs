//! What the `IQ1`, `IQ2` and `IQ3` formats share: grid entries, signs, and odd multiples of one scale.

use crate::bits::double_word;
use crate::codebook::even_signs;
use crate::fit::{best_factor, cheapest, peak, reciprocal, unsigned_code};

/// The odd multiple that a group's scale code stands for.
#[inline]
pub fn odd(scale: u8) -> f32 {
    f32::from(2 * scale + 1)
}

/// A unit and scale codes up to `top`, such that `unit * odd(scale) * level` has each group's power.
pub fn fit_scales<const GROUPS: usize>(values: &[f32], level: f32, top: u8) -> (f32, [u8; GROUPS]) {
    let len = values.len() / GROUPS;
    let power = |g: usize| values[g * len..][..len].iter().map(|value| value * value).sum::<f32>() / len as f32;
    let steps: [f32; GROUPS] = std::array::from_fn(|g| power(g).sqrt() / level);
    let unit = peak(&steps) / odd(top);
    (unit, steps.map(|step| unsigned_code(step - unit, 2.0 * unit, top)))
}

/// The index of the entry nearest to `target`, and its squared distance.
pub fn nearest<const WIDTH: usize>(grid: &[[i8; WIDTH]], target: &[f32]) -> (u16, f32) {
    let distance = |entry: &[i8; WIDTH]| entry.iter().zip(target).map(|(&q, x)| (f32::from(q) - x).powi(2)).sum();
    let index = cheapest(grid.iter().map(distance));
    (index as u16, distance(&grid[index]))
}

/// 256 values, each `unit * odd(scale) * magnitude`, negated where its sign bit is set.
pub struct Signed<const GROUPS: usize> {
    pub unit: f32,
    pub scales: [u8; GROUPS],
    /// One grid index for each entry's worth of values; an eight-wide grid uses the first 32.
    pub entries: [u16; 64],
    /// One byte for each eight values, lowest bit first.
    pub signs: [u8; 32],
}

impl<const GROUPS: usize> Signed<GROUPS> {
    /// Writes the block's values.
    #[inline]
    pub fn expand<const WIDTH: usize>(&self, grid: &[[i8; WIDTH]], values: &mut [f32]) {
        for (index, values) in values.chunks_exact_mut(WIDTH).enumerate() {
            let first = index * WIDTH;
            let step = self.unit * odd(self.scales[first * GROUPS / 256]);
            let signs = u32::from(self.signs[first / 8] >> (first % 8));
            for (j, (value, &level)) in values.iter_mut().zip(&grid[usize::from(self.entries[index])]).enumerate() {
                *value = f32::from_bits((step * f32::from(level)).to_bits() ^ signs >> j << 31);
            }
        }
    }

    /// Fits a block with the nearest entries. `level` is the grid's typical magnitude. With `even`, a byte of signs
    /// must have an even number set, and the least value gives way.
    pub fn fit<const WIDTH: usize>(values: &[f32], grid: &[[i8; WIDTH]], level: f32, even: bool) -> Self {
        let (unit, scales) = fit_scales::<GROUPS>(values, level, 15);
        let mut fit = Self { unit: 1.0, scales, entries: [0; 64], signs: [0; 32] };
        for (octet, values) in values.chunks_exact(8).enumerate() {
            let mut signs = (0..8).fold(0, |signs, j| signs | u8::from(values[j] < 0.0) << j);
            if even && signs != even_signs(signs) {
                signs ^= 1 << cheapest(values.iter().map(|value| value.abs()));
            }
            fit.signs[octet] = signs;
            let inverse = reciprocal(unit * odd(scales[octet * GROUPS / 32]));
            let target: [f32; 8] =
                std::array::from_fn(|j| values[j] * if signs >> j & 1 == 1 { -inverse } else { inverse });
            for (part, target) in target.chunks_exact(WIDTH).enumerate() {
                fit.entries[octet * 8 / WIDTH + part] = nearest(grid, target).0;
            }
        }
        let mut levels = [0.0; 256];
        fit.expand(grid, &mut levels);
        fit.unit = best_factor(values, levels.into_iter());
        fit
    }
}

impl Signed<8> {
    /// Reads eight 32-bit words, `stride` bytes apart: four seven-bit sign fields, lowest first, then the scale.
    #[inline]
    pub fn from_words(unit: f32, entries: [u16; 64], words: &[u8], stride: usize) -> Self {
        let word = |g: usize| double_word(words, g * stride);
        let signs = std::array::from_fn(|octet| even_signs((word(octet / 4) >> (7 * (octet % 4))) as u8));
        Self { unit, scales: std::array::from_fn(|g| (word(g) >> 28) as u8), entries, signs }
    }

    /// Writes what [`from_words`](Self::from_words) reads.
    pub fn write_words(&self, words: &mut [u8], stride: usize) {
        for (g, signs) in self.signs.chunks_exact(4).enumerate() {
            let word = signs.iter().rfold(u32::from(self.scales[g]), |word, signs| word << 7 | u32::from(signs & 0x7f));
            words[g * stride..][..4].copy_from_slice(&word.to_le_bytes());
        }
    }
}

/// Entry indices from their low bytes and their high bits.
#[inline]
pub fn entries<const N: usize>(low: &[u8], high: [u8; N]) -> [u16; 64] {
    std::array::from_fn(|k| if k < N { u16::from_le_bytes([low[k], high[k]]) } else { 0 })
}

/// The low bytes and the high bits of the first `N` entry indices.
pub fn split<const N: usize>(entries: &[u16]) -> ([u8; N], [u8; N]) {
    (std::array::from_fn(|k| entries[k] as u8), std::array::from_fn(|k| (entries[k] >> 8) as u8))
}
