//! How each [`Form`](super::Form) is read and multiplied. Words travel in vectors of floats, as bits.

use super::{HALVES_STEP, ROW_STEP};
use crate::row::blocks;
use bytemuck::{Pod, bytes_of, cast, cast_ref};
use ggml_fat_simd::{Floats, Ints, Multiply};

/// A form, on the vector unit `S`.
pub trait Lanes<S: Floats> {
    /// The bytes of a lane in memory.
    const BYTES: usize = 4;
    /// Four lanes in memory.
    type Quad: Pod;
    /// What the lanes of a row of values are a multiple of.
    const STEP: usize;
    const WORDS: bool = false;
    /// Whether a product needs no register between the multiplying and the adding.
    const FUSED: bool = true;

    #[inline(always)]
    fn load(s: S, from: &[u8]) -> S::F {
        s.load(from)
    }
    /// Four lanes, in every quad.
    #[inline(always)]
    fn repeat(s: S, quad: &Self::Quad) -> S::F {
        repeat(s, cast_ref::<_, [f32; 4]>(quad))
    }
    #[inline(always)]
    fn add_product(s: S, sum: S::F, a: S::F, b: S::F) -> S::F {
        s.settle(s.mul_add(a, b, sum))
    }
    #[inline(always)]
    fn add(s: S, a: S::F, b: S::F) -> S::F {
        s.add(a, b)
    }
    /// Sums, as floats.
    #[inline(always)]
    fn floats(_s: S, sums: S::F) -> S::F {
        sums
    }
}

pub struct Singles;

impl<S: Floats> Lanes<S> for Singles {
    type Quad = [f32; 4];
    const STEP: usize = ROW_STEP;
}

pub struct Halves;

impl<S: Floats> Lanes<S> for Halves {
    const BYTES: usize = 2;
    type Quad = [u8; 8];
    const STEP: usize = HALVES_STEP;

    #[inline(always)]
    fn repeat(s: S, quad: &[u8; 8]) -> S::F {
        s.load_f16(bytes_of(&[u64::from_ne_bytes(*quad); 4]))
    }
    #[inline(always)]
    fn load(s: S, from: &[u8]) -> S::F {
        s.load_f16(from)
    }
}

pub struct Pairs;

impl<S: Ints> Lanes<S> for Pairs {
    type Quad = [f32; 4];
    const STEP: usize = blocks::LEN;
    const WORDS: bool = true;
    const FUSED: bool = matches!(S::MULTIPLY, Multiply::ByteQuads);

    #[inline(always)]
    fn add_product(s: S, sum: S::F, a: S::F, b: S::F) -> S::F {
        s.settle(cast(s.add_word_pairs(cast(sum), cast(a), cast(b))))
    }
    #[inline(always)]
    fn add(s: S, a: S::F, b: S::F) -> S::F {
        cast(s.add32(cast(a), cast(b)))
    }
    #[inline(always)]
    fn floats(s: S, sums: S::F) -> S::F {
        s.to_floats(cast(sums))
    }
}

/// The first four lanes of `from`, in every quad.
#[inline(always)]
pub fn repeat<S: Floats>(s: S, from: &[f32]) -> S::F {
    s.load_quads(from, 0)
}

/// The low 16 bits of each lane of `low` and of `high`, as a pair of words.
#[inline(always)]
pub fn pair<S: Ints>(s: S, low: S::F, high: S::F) -> S::F {
    cast(s.or(s.and(cast(low), s.splat32(0xffff)), s.shl32(cast(high), 16)))
}

/// Cuts `count` things into teams of at most `most`, and none much smaller than it need be: the first of each, and its
/// size. No team has five.
#[inline]
pub fn teams(count: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (first, left) = (next, count - next);
        next += if left == 5 || (left > most && 2 * left < 3 * most) { left.div_ceil(2) } else { left }.min(most);
        (left > 0).then_some((first, next - first))
    })
}
