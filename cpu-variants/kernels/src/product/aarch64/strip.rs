//! The layout of a panel of quantised weights: a few *strips*, each with the rows of one register tile.
//!
//! Codes are signed. A vector of them has four of each of four rows, or for `smmla`, eight of each of two. A vector of
//! factors has one for each lane of the sums that it meets.

use super::Arm;
use crate::weights::{SPAN, Shape};
use ggml_fat_simd::Neon;

/// The strips in a panel.
pub const STRIPS: usize = 4;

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
    /// The factors of each group in turn: floats, or if the shape is factored, its multiples.
    pub scales: usize,
    /// A float, if the shape is factored.
    pub unit: usize,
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
        let biases = if shape.factored { unit + factors } else { unit };
        let len = if shape.biased { biases + of_groups } else { biases };
        Self { rows, columns, piece: 4 * rows, factors, scales, unit, biases, len }
    }
}
