//! Decoding with a row in each lane.
//!
//! A field is then at the same place in every lane, so decoding takes only shifts and masks, on the tier's widest
//! vectors. The rows are either [`Packed`], or were [`Transposed`] just now, which costs a third of decoding each row and
//! transposing its codes. The formats that index a [grid](super::grid_lanes) can be read so only if they are packed.

use super::coding::{GROUP, Plane, STRIP, piece};
use super::grid_lanes::{Group, along};
use super::{Format, SPAN, bits, eight};
use crate::inlined;
use ggml_fat_simd::Ints;
use std::marker::PhantomData;

/// A span of as many rows as `S` has lanes. Offsets count the bytes of a row as a file has it, and must be constants to
/// be fast.
pub trait Lanes<S: Ints>: Copy {
    /// After so many groups, the codes are decoded in the same way again: 1, 2, 4 or 8.
    const PERIOD: usize;

    fn unit(self) -> S;
    /// How many times 32 weights are wanted.
    fn groups(self) -> usize;
    /// The vector that holds a byte of a head, and its neighbour in the same 16 bits. With it comes the byte's lowest bit.
    fn locate(self, at: usize) -> (S::I, usize);
    /// The four bytes of a head from an even offset on.
    fn word(self, at: usize) -> S::I;
    /// The codes of group `first + k`, as they are stored, four to a word. `first` is whole periods, and need not be a
    /// constant.
    fn codes(self, first: usize, k: usize) -> [S::I; 8];
    /// The scale of group `g`, in a grid format that keeps it with the signs.
    fn scale_in_signs(self, _g: usize) -> S::I {
        unreachable!("only packed grids are decoded in lanes")
    }

    /// The half at an even offset.
    #[inline(always)]
    fn half(self, at: usize) -> S::F {
        let (word, bit) = self.locate(at);
        let [low, high] = self.unit().split_f16(bytemuck::cast(word));
        if bit == 0 { low } else { high }
    }

    /// The `width` bits from bit `from` of the byte at `at` on. They must lie in one byte.
    #[inline(always)]
    fn field(self, at: usize, from: usize, width: usize) -> S::I {
        let (word, bit) = self.locate(at + from / 8);
        field(self.unit(), word, bit + from % 8, width)
    }

    /// The signed byte at `at`.
    #[inline(always)]
    fn signed(self, at: usize) -> S::I {
        let (word, bit) = self.locate(at);
        signed_byte(self.unit(), word, bit / 8)
    }

    /// Four fields of a plane, from number `first` on, moved to bit `to`. Its run must be four or more.
    #[inline(always)]
    fn plane(self, plane: Plane, first: usize, to: usize) -> S::I {
        let (at, from) = plane.place(first);
        if plane.width == 8 { self.word(at) } else { bits(self.unit(), self.word(at), from, plane.width, to) }
    }
}

/// The bytes of a span, transposed as they are, a 32-bit word at a time.
#[derive(Clone, Copy)]
pub struct Transposed<'a, S, F> {
    s: S,
    format: PhantomData<F>,
    words: &'a [f32],
    apart: usize,
    groups: usize,
}

impl<'a, S: Ints, F: Format> Transposed<'a, S, F> {
    /// Word `i` of the rows starts at `words[i * apart]`.
    #[inline(always)]
    pub fn new(s: S, words: &'a [f32], apart: usize, groups: usize) -> Self {
        Self { s, format: PhantomData, words, apart, groups: if F::CODES.block_len == SPAN { 8 } else { groups } }
    }

    /// The same rows from where a plane has group `first`, which starts a period, with that as its group 0.
    #[inline(always)]
    fn skipped_to(self, plane: Plane, first: usize) -> Self {
        let bytes = if F::CODES.block_len == SPAN { GROUP / 8 * plane.width } else { F::CODES.block_bytes };
        let (start, latest) = (first * bytes / 4 * self.apart, (8 - Self::PERIOD) * bytes / 4 * self.apart);
        Self { words: &self.words[start..][..self.words.len() - latest], ..self }
    }

    /// The word at `at`, with its bit `4 * j + b` moved to byte `b`.
    #[inline(always)]
    fn by_byte(self, at: usize) -> S::I {
        let s = self.s;
        let exchange = inlined!(|a, mask: u32, apart: i32| {
            let differing = s.and(s.xor(a, s.shr32(a, apart)), s.splat32(mask));
            s.xor(s.xor(a, differing), s.shl32(differing, apart))
        });
        exchange(exchange(self.word(at), 0xcccc, 14), 0xaa_00aa, 7)
    }
}

impl<S: Ints, F: Format> Lanes<S> for Transposed<'_, S, F> {
    // Arm's fill stores a group quickly only if its number is a constant.
    const PERIOD: usize = if cfg!(target_arch = "aarch64") { 8 } else { F::CODES.period() };

    #[inline(always)]
    fn unit(self) -> S {
        self.s
    }

    #[inline(always)]
    fn groups(self) -> usize {
        self.groups
    }

    #[inline(always)]
    fn locate(self, at: usize) -> (S::I, usize) {
        (self.s.load_ints(&self.words[at / 4 * self.apart..]), 8 * (at % 4))
    }

    /// Here the bytes may be any, but in a block of a span or of whole words they must be one word.
    #[inline(always)]
    fn word(self, at: usize) -> S::I {
        let (s, (first, skipped)) = (self.s, self.locate(at));
        if const { F::CODES.block_len == SPAN || F::CODES.block_bytes.is_multiple_of(4) } {
            assert!(skipped == 0);
            return first;
        }
        if skipped == 0 {
            return first;
        }
        s.or(s.shr32(first, skipped as i32), s.shl32(self.locate(at + 4).0, 32 - skipped as i32))
    }

    #[inline(always)]
    fn codes(self, first: usize, k: usize) -> [S::I; 8] {
        let (s, low, high) = (self.s, F::CODES.low, F::CODES.high);
        let (lows, highs) = (self.skipped_to(low, first), self.skipped_to(high, first));
        let (block, code) = (F::CODES.row_bytes(GROUP * k), GROUP * k % F::CODES.block_len);
        let (low, high) = (Plane { at: block + low.at, ..low }, Plane { at: block + high.at, ..high });
        let codes = eight!(|j| lows.plane(low, code + 4 * j, 0));
        if const { F::CODES.high.width == 0 } {
            codes
        } else if const { F::CODES.high.run == 1 } {
            let flags = highs.by_byte(high.at);
            eight!(|j| s.or(codes[j], bits(s, flags, j % 2 * 4 + j / 2, 1, low.width)))
        } else {
            eight!(|j| s.or(codes[j], highs.plane(high, code + 4 * j, low.width)))
        }
    }
}

/// A span of one of the two vectors of rows in a packed [strip](super::coding).
#[derive(Clone, Copy)]
pub struct Packed<'a, S, F> {
    s: S,
    format: PhantomData<F>,
    heads: &'a [u8],
    codes: &'a [u8],
    vector: usize,
    groups: usize,
}

impl<'a, S: Ints, F: Format> Packed<'a, S, F> {
    const BYTES: usize = 4 * S::LANES;

    /// The span starts `bytes`.
    #[inline(always)]
    pub fn new(s: S, bytes: &'a [u8], vector: usize, groups: usize) -> Self {
        let groups = if F::CODES.block_len == SPAN { 8 } else { groups };
        let codes = &bytes[F::CODES.head_bytes(groups) / 2 * Self::BYTES..F::CODES.vectors(groups) * Self::BYTES];
        Self { codes, groups, ..Self::heads(s, bytes, vector) }
    }

    /// Eight heads and no codes. Even the shortest span has the bytes for that, and the heads that it lacks are arbitrary.
    #[inline(always)]
    pub fn heads(s: S, bytes: &'a [u8], vector: usize) -> Self {
        let heads = &bytes[..const { F::CODES.head_bytes(8) / 2 * Self::BYTES }];
        Self { s, format: PhantomData, heads, codes: &[], vector, groups: 8 }
    }

    /// Group `g` of these rows.
    #[inline(always)]
    fn group(self, g: usize) -> Group<'a> {
        let len = const { STRIP * F::CODES.bits() * Self::BYTES };
        let words = &self.codes[g * len + self.vector * Self::BYTES..][..len - Self::BYTES];
        Group { highs: highs::<S, F>(self.heads, self.vector), words, g }
    }
}

impl<S: Ints, F: Format> Lanes<S> for Packed<'_, S, F> {
    const PERIOD: usize = 1;

    #[inline(always)]
    fn unit(self) -> S {
        self.s
    }

    #[inline(always)]
    fn groups(self) -> usize {
        self.groups
    }

    #[inline(always)]
    fn locate(self, at: usize) -> (S::I, usize) {
        let place = F::CODES.head_place(at);
        (self.s.load_ints(&self.heads[place / 2 * Self::BYTES..]), 16 * self.vector + 8 * (place % 2))
    }

    #[inline(always)]
    fn word(self, at: usize) -> S::I {
        let (s, low, high) = (self.s, self.locate(at).0, self.locate(at + 2).0);
        if self.vector == 0 {
            s.or(s.and(low, s.splat32(0xffff)), s.shl32(high, 16))
        } else {
            s.or(s.shr32(low, 16), s.and(high, s.splat32(0xffff_0000)))
        }
    }

    #[inline(always)]
    fn codes(self, first: usize, _: usize) -> [S::I; 8] {
        let (s, group) = (self.s, self.group(first));
        macro_rules! words {
            ($($j:literal)*) => {
                if const { F::CODES.grid.is_some() } {
                    along(s, [$(group.across::<S, F, $j>(s)),*])
                } else {
                    [$(packed_codes::<S, F, $j>(s, group.words)),*]
                }
            };
        }
        words!(0 1 2 3 4 5 6 7)
    }

    #[inline(always)]
    fn scale_in_signs(self, g: usize) -> S::I {
        self.group(g).scale::<S, F>(self.s)
    }
}

/// The high bits of a grid's indices for one vector of rows, which end the heads that start `span`.
#[inline(always)]
pub fn highs<S: Ints, F: Format>(span: &[u8], vector: usize) -> &[u8] {
    let words = const { if let Some(grid) = F::CODES.grid { grid.high_words() } else { 0 } };
    if words == 0 {
        return &[];
    }
    let first = const { F::CODES.head_bytes(8) / 2 } - STRIP * words + vector;
    &span[first * 4 * S::LANES..][..(STRIP * words - 1) * 4 * S::LANES]
}

/// Codes `4 * J` to `4 * J + 3` of one vector of rows, whose first vector starts `group`.
#[inline(always)]
pub fn packed_codes<S: Ints, F: Format, const J: usize>(s: S, group: &[u8]) -> S::I {
    if const { F::CODES.bits() == 8 } {
        return s.load_ints(&group[J * STRIP * 4 * S::LANES..]);
    }
    let mut codes = s.splat32(0);
    macro_rules! pieces {
        ($($n:literal)*) => {$(
            if const { piece(F::CODES.bits(), J, $n).width > 0 } {
                let piece = const { piece(F::CODES.bits(), J, $n) };
                let word = s.load_ints(&group[piece.word * STRIP * 4 * S::LANES..]);
                codes = s.or(codes, bits(s, word, piece.from, piece.width, piece.to));
            }
        )*};
    }
    pieces!(0 1 2);
    codes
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
