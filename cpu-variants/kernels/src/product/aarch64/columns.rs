//! The records of a tile's columns, merged so that one pointer walks them and each load fills a register.

use super::strip::FLOAT_ZERO;
use super::{Arm, F, I, record};
use crate::weights::{SPAN, Shape, four};
use bytemuck::{Zeroable, cast};
use ggml_fat_simd::{Floats, Ints, Neon};

/// The most columns in a tile.
pub const COLUMNS: usize = 4;

pub struct Columns {
    /// For each 16 elements: a vector of each column, or for `smmla`, two of each pair that have eight codes of both.
    codes: [[[f32; 4]; COLUMNS]; SPAN / 16],
    /// For each of a record's steps and sums: one vector with each column's, or for `smmla`, one for each pair.
    factors: [[[f32; 4]; 2]; record::OFFSETS - record::STEPS],
    /// For each step and each vector of columns, twice over: minus the step times [`FLOAT_ZERO`].
    offsets: [[[u32; 8]; COLUMNS]; 8],
}

impl Columns {
    #[inline(always)]
    pub fn new() -> Self {
        Self { codes: Zeroable::zeroed(), factors: Zeroable::zeroed(), offsets: Zeroable::zeroed() }
    }

    /// Takes one to [`COLUMNS`] records, with what a `shape` needs of them. The last stands in for any that are missing.
    #[inline(never)]
    pub fn merge<T: Arm>(&mut self, isa: T, records: &[[f32; record::LEN]], shape: Shape) {
        let (s, records) = (isa.floats(), four!(|n| &records[n.min(records.len() - 1)]));
        for (piece, to) in self.codes.iter_mut().enumerate() {
            let codes = four!(|n| s.load_ints(&records[n][4 * piece..]));
            four!(|n| {
                let vector = if Neon::<T>::MATRIX { s.zip64(codes[n & 2], codes[n | 1])[n % 2] } else { codes[n] };
                s.store_ints(vector, &mut to[n]);
            });
        }
        let quads = if shape.biased { 6 } else { 2 };
        for (at, to) in self.factors.as_chunks_mut::<4>().0.iter_mut().enumerate().take(quads) {
            let factors = s.transpose_quads(four!(|n| s.load(&records[n][record::STEPS + 4 * at..])));
            for (to, factors) in to.iter_mut().zip(factors) {
                if Neon::<T>::MATRIX {
                    *to = cast(s.zip32(cast(factors), cast(factors)));
                } else {
                    to[0] = cast(factors);
                }
            }
        }
        for g in 0..if shape.factored { 0 } else { 8 } {
            // Without its last two bits, a step has an exact offset.
            for steps in &mut self.factors[g] {
                *steps = cast(s.and(cast(*steps), s.splat32(!3)));
            }
            for n in 0..if Neon::<T>::MATRIX { COLUMNS / 2 } else { COLUMNS } {
                self.offsets[g][n] = cast([s.mul(self.factor(s, record::STEPS + g, n), s.splat(-FLOAT_ZERO)); 2]);
            }
        }
    }

    /// Two copies of what takes [`FLOAT_ZERO`] out of a total times step `g`, for vector `n` of a tile's sums.
    #[inline(always)]
    pub fn offsets<T: Arm>(&self, s: Neon<T>, g: usize, n: usize) -> [F<T>; 2] {
        cast(s.reload(&self.offsets[g][n]))
    }

    /// Vector `index` of the codes from element `16 * piece` on.
    #[inline(always)]
    pub fn codes<T: Arm>(&self, s: Neon<T>, piece: usize, index: usize) -> I<T> {
        s.load_ints(&self.codes[piece][index])
    }

    /// What is at word `at` of the records, a step or a sum, as it meets vector `n` of a tile's sums.
    #[inline(always)]
    pub fn factor<T: Arm>(&self, s: Neon<T>, at: usize, n: usize) -> F<T> {
        let factors = &self.factors[at - record::STEPS];
        if Neon::<T>::MATRIX { s.load(&factors[n]) } else { s.lanes(s.load(&factors[0]))[n] }
    }
}
