//! The layout of a panel of quantised weights: a few *strips*, each with the rows of one register tile.
//!
//! Codes are signed. A vector of them has four of each of four rows, or for `smmla`, eight of each of two. A vector of
//! factors has one for each lane of the sums that it meets.

use super::Arm;
use crate::weights::{SPAN, Shape};
use ggml_fat_simd::Neon;

/// The strips in a panel.
pub const STRIPS: usize = 4;

/// A total that starts at this float's bits needs no converting: whole numbers are all the floats near it.
pub const FLOAT_ZERO: f32 = 12_582_912.0;

/// Whether a tile's totals run on through a span, and are read as floats after each group. A group's factor is then its
/// multiple less the next one's. That spares `mla`, which is slow on the cores that have `sdot` and no `smmla`.
#[inline(always)]
pub const fn runs_on<T: Arm>(shape: Shape) -> bool {
    Neon::<T>::DOT && !Neon::<T>::MATRIX && shape.factored
}

/// How far codes are shifted up, to fill a signed byte. The sums of totals that run on round by about one unit, which
/// this makes a hundredth of the activations' own rounding. A span's total still stays below 2^22.
#[inline(always)]
pub const fn lift<T: Arm>(shape: Shape) -> i32 {
    match shape.codes.centre() {
        _ if !runs_on::<T>(shape) => 0,
        // Of the factored shapes with no centre, that in halves has two bits, and the other four.
        0 if shape.halves => 5,
        0 => 3,
        centre => centre.leading_zeros() as i32,
    }
}

/// A strip's shape, and where its parts start, in 32-bit words. The codes come first.
#[derive(Clone, Copy)]
pub struct Strip {
    pub rows: usize,
    /// The columns in a vector of sums.
    pub columns: usize,
    /// The words of the codes that meet 16 activations.
    pub piece: usize,
    /// The words of one factor for every row.
    pub factors: usize,
    /// The factors of each group in turn: floats, or if the shape is factored and does not run on, its multiples.
    pub scales: usize,
    /// A float, if the shape is factored.
    pub unit: usize,
    /// If it [runs on](runs_on), the float that takes [`FLOAT_ZERO`] out of the sums.
    pub start: usize,
    /// A float for each group in turn, if the shape is biased.
    pub biases: usize,
    pub len: usize,
}

impl Strip {
    /// For a tile whose rows take so many `vectors` of sums.
    #[inline(always)]
    pub const fn new<T: Arm>(vectors: usize, shape: Shape) -> Self {
        let (columns, factors) = (if Neon::<T>::MATRIX { 2 } else { 1 }, 4 * vectors);
        let (rows, of_groups) = (factors / columns, factors * if shape.halves { 16 } else { 8 });
        let scales = rows * SPAN / 4;
        let unit = scales + of_groups;
        let start = unit + factors;
        let biases = if runs_on::<T>(shape) {
            start + factors
        } else if shape.factored {
            start
        } else {
            unit
        };
        let len = if shape.biased { biases + of_groups } else { biases };
        Self { rows, columns, piece: 4 * rows, factors, scales, unit, start, biases, len }
    }
}
