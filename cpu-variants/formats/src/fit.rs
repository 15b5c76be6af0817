//! Choosing scales and codes for a group of values.

use crate::float::{f16_to_f32, f32_to_f16};

/// Rounds of least squares after the first guess at a step. More gain under 1% in error.
const REFINEMENTS: usize = 2;

/// The first value of the greatest magnitude, with its sign.
#[inline]
pub fn peak(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |peak: f32, &value| if value.abs() > peak.abs() { value } else { peak })
}

/// The least and the greatest value.
#[inline]
pub fn range(values: &[f32]) -> (f32, f32) {
    values.iter().fold((f32::MAX, f32::MIN), |(low, high), &value| {
        (if value < low { value } else { low }, if value > high { value } else { high })
    })
}

/// `1 / step`, or 0 for a step of 0.
#[inline]
pub fn reciprocal(step: f32) -> f32 {
    if step == 0.0 { 0.0 } else { 1.0 / step }
}

/// The value that a half-precision field would hold.
pub fn as_half(value: f32) -> f32 {
    f16_to_f32(f32_to_f16(value))
}

/// The index of the first of the least costs.
pub fn cheapest(costs: impl Iterator<Item = f32>) -> usize {
    let keep_less = |best: (usize, f32), next: (usize, f32)| if next.1 < best.1 { next } else { best };
    costs.enumerate().fold((0, f32::INFINITY), keep_less).0
}

/// The factor that brings `levels` closest to `values`.
pub fn best_factor(values: &[f32], levels: impl Iterator<Item = f32>) -> f32 {
    let (cross, square) = values.iter().zip(levels).fold((0.0, 0.0), |(c, s), (x, q)| (c + x * q, s + q * q));
    cross * reciprocal(square)
}

/// The values that a format's codes stand for. The lowest has the greatest magnitude.
#[derive(Clone, Copy)]
pub enum Levels {
    /// `code - bias`, for codes below `2 * bias`.
    Centred(u8),
    /// An entry of an ascending table.
    Table(&'static [i8; 16]),
}

impl Levels {
    /// What a code stands for.
    #[inline]
    pub fn value(self, code: u8) -> f32 {
        match self {
            Self::Centred(bias) => f32::from(i16::from(code) - i16::from(bias)),
            Self::Table(table) => f32::from(table[usize::from(code & 15)]),
        }
    }

    /// The code nearest to `value / step`.
    pub fn code(self, value: f32, step: f32) -> u8 {
        let target = value * reciprocal(step);
        match self {
            Self::Centred(bias) => ((target + f32::from(bias) + 0.5) as u8).min(bias - 1 + bias),
            Self::Table(table) => cheapest(table.iter().map(|&level| (f32::from(level) - target).abs())) as u8,
        }
    }

    /// A signed step for one group: its peak goes to the lowest level, then least squares refine that.
    pub fn step(self, values: &[f32]) -> f32 {
        (0..REFINEMENTS).fold(peak(values) / self.value(0), |step, _| {
            best_factor(values, values.iter().map(|&value| self.value(self.code(value, step))))
        })
    }
}

/// 256 values in `GROUPS` groups, each value being `d * scale_levels[scale] * levels[code]`.
pub struct Symmetric<const GROUPS: usize> {
    pub d: f32,
    pub scales: [u8; GROUPS],
    pub codes: [u8; 256],
}

impl<const GROUPS: usize> Symmetric<GROUPS> {
    const LEN: usize = 256 / GROUPS;

    /// Fits a block.
    pub fn fit(values: &[f32], scale_levels: Levels, levels: Levels) -> Self {
        let steps: [f32; GROUPS] = std::array::from_fn(|g| levels.step(&values[g * Self::LEN..][..Self::LEN]));
        let d = as_half(peak(&steps) / scale_levels.value(0));
        let scales = steps.map(|step| scale_levels.code(step, d));
        let codes = std::array::from_fn(|i| levels.code(values[i], d * scale_levels.value(scales[i / Self::LEN])));
        Self { d, scales, codes }
    }

    /// Writes the block's values.
    #[inline]
    pub fn expand(&self, scale_levels: Levels, levels: Levels, values: &mut [f32]) {
        for (g, values) in values.chunks_exact_mut(Self::LEN).enumerate() {
            let step = self.d * scale_levels.value(self.scales[g]);
            for (value, &code) in values.iter_mut().zip(&self.codes[g * Self::LEN..]) {
                *value = step * levels.value(code);
            }
        }
    }
}

/// 256 values in `GROUPS` groups, each value being `d * scale * code - dmin * min`.
pub struct Affine<const GROUPS: usize> {
    pub d: f32,
    pub dmin: f32,
    pub scales: [u8; GROUPS],
    pub mins: [u8; GROUPS],
    pub codes: [u8; 256],
}

impl<const GROUPS: usize> Affine<GROUPS> {
    const LEN: usize = 256 / GROUPS;

    /// Fits a block whose scales and mins go up to `top_scale`, and whose codes go up to `top_code`.
    pub fn fit(values: &[f32], top_scale: u8, top_code: u8) -> Self {
        let lines: [_; GROUPS] = std::array::from_fn(|g| fit_line(&values[g * Self::LEN..][..Self::LEN], top_code));
        let share = |wanted: [f32; GROUPS]| {
            let unit = as_half(peak(&wanted) / f32::from(top_scale));
            (unit, wanted.map(|value| unsigned_code(value, unit, top_scale)))
        };
        let (d, scales) = share(lines.map(|(step, _)| step));
        let (dmin, mins) = share(lines.map(|(_, depth)| depth));
        let codes = std::array::from_fn(|i| {
            let g = i / Self::LEN;
            unsigned_code(values[i] + dmin * f32::from(mins[g]), d * f32::from(scales[g]), top_code)
        });
        Self { d, dmin, scales, mins, codes }
    }

    /// Writes the block's values.
    #[inline]
    pub fn expand(&self, values: &mut [f32]) {
        for (g, values) in values.chunks_exact_mut(Self::LEN).enumerate() {
            let (step, depth) = (self.d * f32::from(self.scales[g]), self.dmin * f32::from(self.mins[g]));
            for (value, &code) in values.iter_mut().zip(&self.codes[g * Self::LEN..]) {
                *value = step * f32::from(code) - depth;
            }
        }
    }
}

/// The code in `0..=top` nearest to `value / step`.
pub fn unsigned_code(value: f32, step: f32, top: u8) -> u8 {
    ((value * reciprocal(step) + 0.5) as u8).min(top)
}

/// A step and a depth, neither negative, such that `step * code - depth` approximates the group.
fn fit_line(values: &[f32], top: u8) -> (f32, f32) {
    let (low, high) = range(values);
    let mut depth = (-low).max(0.0);
    let mut step = (high + depth) / f32::from(top);
    let count = values.len() as f32;
    let mean = values.iter().sum::<f32>() / count;
    for _ in 0..REFINEMENTS {
        let codes = values.iter().map(|&value| f32::from(unsigned_code(value + depth, step, top)));
        let mean_code = codes.clone().sum::<f32>() / count;
        let slope = best_factor(values, codes.map(|code| code - mean_code));
        if slope <= 0.0 || slope * mean_code < mean {
            break;
        }
        (step, depth) = (slope, slope * mean_code - mean);
    }
    (step, depth)
}
