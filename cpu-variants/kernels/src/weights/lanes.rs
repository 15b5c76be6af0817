//! Decoding with a row in each lane.
//!
//! The bytes of a span are transposed as they are, a 32-bit word at a time. A field is then at the same place in every
//! lane, so decoding takes only shifts and masks, on the tier's widest vectors. That costs a third of decoding each row
//! and transposing its codes. The formats that index a grid cannot be read so.

use super::bits;
use ggml_fat_simd::Ints;

/// A span of as many rows as `S` has lanes. Offsets count bytes within a row, and must be constants to be fast.
#[derive(Clone, Copy)]
pub struct Lanes<'a, S> {
    s: S,
    words: &'a [f32],
    apart: usize,
    groups: usize,
}

impl<'a, S: Ints> Lanes<'a, S> {
    /// Word `i` of the rows starts at `words[i * apart]`. The first `groups` times 32 weights are wanted.
    #[inline(always)]
    pub fn new(s: S, words: &'a [f32], apart: usize, groups: usize) -> Self {
        Self { s, words, apart, groups }
    }

    #[inline(always)]
    pub fn unit(self) -> S {
        self.s
    }

    #[inline(always)]
    pub fn groups(self) -> usize {
        self.groups
    }

    /// The aligned word that holds the byte at `at`.
    #[inline(always)]
    fn around(self, at: usize) -> S::I {
        self.s.load_ints(&self.words[at / 4 * self.apart..])
    }

    /// The four bytes from `at` on.
    #[inline(always)]
    pub fn word(self, at: usize) -> S::I {
        let (s, skipped) = (self.s, 8 * (at % 4) as i32);
        if skipped == 0 {
            return self.around(at);
        }
        s.or(s.shr32(self.around(at), skipped), s.shl32(self.around(at + 4), 32 - skipped))
    }

    /// The half at an even offset.
    #[inline(always)]
    pub fn half(self, at: usize) -> S::F {
        self.s.split_f16(bytemuck::cast(self.around(at)))[at % 4 / 2]
    }

    /// The `width` bits from bit `from` of the byte at `at` on. They must lie in one aligned word.
    #[inline(always)]
    pub fn field(self, at: usize, from: usize, width: usize) -> S::I {
        field(self.s, self.around(at), 8 * (at % 4) + from, width)
    }

    /// The signed byte at `at`.
    #[inline(always)]
    pub fn signed(self, at: usize) -> S::I {
        signed_byte(self.s, self.around(at), at % 4)
    }

    /// The four codes from number `code` on, of a `plane<WIDTH, RUN>` that starts at `at`, moved to bit `to`.
    #[inline(always)]
    pub fn plane<const WIDTH: usize, const RUN: usize>(self, at: usize, code: usize, to: usize) -> S::I {
        let fields = 8 / WIDTH;
        bits(self.s, self.word(at + code / (RUN * fields) * RUN + code % RUN), code / RUN % fields * WIDTH, WIDTH, to)
    }

    /// Word `j` of the codes of a block that has a `plane<4, 16>` at `at`.
    #[inline(always)]
    pub fn nibbles(self, at: usize, j: usize) -> S::I {
        self.plane::<4, 16>(at, 4 * j, 0)
    }
}

/// The `width` bits from bit `from` of each lane.
#[inline(always)]
pub fn field<S: Ints>(s: S, lanes: S::I, from: usize, width: usize) -> S::I {
    s.and(s.shr32(lanes, from as i32), s.splat32((1 << width) - 1))
}

/// Byte `byte` of each lane, as a signed number.
#[inline(always)]
pub fn signed_byte<S: Ints>(s: S, lanes: S::I, byte: usize) -> S::I {
    s.sar32(s.shl32(lanes, 24 - 8 * byte as i32), 24)
}
