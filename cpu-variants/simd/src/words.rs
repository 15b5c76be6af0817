//! Turning signed bytes into scaled 16-bit words.

use crate::{Ints, Portable};
use bytemuck::{cast, cast_slice_mut};

/// Vectors of signed 16-bit words.
pub trait Words: Ints {
    /// Whether [`Ints::mul_words`] is one instruction.
    const MULTIPLIES: bool = true;

    /// Loads a byte for each word, as its high half. The low half is zero.
    fn load_high_bytes(self, from: &[u8]) -> Self::I;
    /// `a * b / 32768`, rounded with ties upward. No word of `b` may have a magnitude of 16384 or more.
    fn scale16(self, a: Self::I, b: Self::I) -> Self::I;
}

impl<const N: usize> Words for Portable<N> {
    #[inline(never)]
    fn load_high_bytes(self, from: &[u8]) -> Self::I {
        std::array::from_fn(|i| u32::from_le_bytes([0, from[2 * i], 0, from[2 * i + 1]]))
    }

    #[inline(never)]
    fn scale16(self, mut a: Self::I, b: Self::I) -> Self::I {
        for (a, b) in cast_slice_mut::<u32, i16>(&mut a).iter_mut().zip(b.into_iter().flat_map(cast::<u32, [i16; 2]>)) {
            *a = ((i32::from(*a) * i32::from(b) + 0x4000) >> 15) as i16;
        }
        a
    }
}
