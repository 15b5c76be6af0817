//! The records of a tile's columns, merged so that one pointer walks them and each load fills a register.

use super::{Arm, F, I, record};
use crate::weights::{SPAN, four};
use bytemuck::cast;
use ggml_fat_simd::{Floats, Ints, Neon};

/// The most columns in a tile.
pub const COLUMNS: usize = 4;

pub struct Columns {
    /// For each 16 elements: a vector of each column, or for `smmla`, two of each pair that have eight codes of both.
    codes: [[[f32; 4]; COLUMNS]; SPAN / 16],
    /// For each of a record's steps and sums: one vector with each column's, or for `smmla`, one for each pair.
    factors: [[[f32; 4]; 2]; record::OFFSETS - record::STEPS],
}

impl Columns {
    #[inline(always)]
    pub fn new() -> Self {
        Self { codes: bytemuck::Zeroable::zeroed(), factors: bytemuck::Zeroable::zeroed() }
    }

    /// Takes one to [`COLUMNS`] records, and their sums only `with_sums`. The last stands in for any that are missing.
    #[inline(never)]
    pub fn merge<T: Arm>(&mut self, isa: T, records: &[[f32; record::LEN]], with_sums: bool) {
        let (s, records) = (isa.floats(), four!(|n| &records[n.min(records.len() - 1)]));
        for (piece, to) in self.codes.iter_mut().enumerate() {
            let codes = four!(|n| s.load_ints(&records[n][4 * piece..]));
            four!(|n| {
                let vector = if Neon::<T>::MATRIX { s.zip64(codes[n & 2], codes[n | 1])[n % 2] } else { codes[n] };
                s.store_ints(vector, &mut to[n]);
            });
        }
        for (at, to) in self.factors.as_chunks_mut::<4>().0.iter_mut().enumerate().take(if with_sums { 6 } else { 2 }) {
            let factors = s.transpose_quads(four!(|n| s.load(&records[n][record::STEPS + 4 * at..])));
            for (to, factors) in to.iter_mut().zip(factors) {
                if Neon::<T>::MATRIX {
                    *to = cast(s.zip32(cast(factors), cast(factors)));
                } else {
                    to[0] = cast(factors);
                }
            }
        }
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
