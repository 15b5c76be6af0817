//! Rows of weights, as the host has them, and the ways to walk them.

use super::{Lookahead, SPAN};
use crate::weights::coding::{GROUP, STRIP};
use crate::weights::lanes::Packed;
use crate::weights::{Format, four};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints};

/// Rows of weights.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// Starts with the first row. It may go on past the last, which spares a copy when that ends inside a span.
    pub bytes: &'a [u8],
    /// Bytes from one row to the next.
    pub stride: usize,
    /// The elements in a row.
    pub depth: usize,
    /// How many rows there are.
    pub count: usize,
    /// If the rows are packed, `bytes` starts with their matrix, and this is their first element and their first row in it.
    /// They are then whole vectors of rows.
    pub packed: Option<[usize; 2]>,
}

impl<'a> Rows<'a> {
    /// `count` rows as a file has them.
    #[inline]
    pub fn plain(bytes: &'a [u8], stride: usize, depth: usize, count: usize) -> Self {
        Self { bytes, stride, depth, count, packed: None }
    }

    /// Up to `depth` elements of up to `count` rows, from an element that starts a span and from a row.
    #[inline]
    pub fn part(self, dtype: DType, [element, row]: [usize; 2], [depth, count]: [usize; 2]) -> Self {
        let (depth, count) = (depth.min(self.depth - element), count.min(self.count - row));
        match self.packed {
            Some([first, top]) => Self { depth, count, packed: Some([first + element, top + row]), ..self },
            None => Self { bytes: &self.bytes[row * self.stride + dtype.row_bytes(element)..], depth, count, ..self },
        }
    }

    /// The first span of vector `m` of packed rows. The last vector stands in for any later one.
    #[inline(always)]
    pub(super) fn packed_span<S: Ints, F: Format>(self, s: S, m: usize) -> Packed<'a, S, F> {
        let ([element, row], rows) = (self.packed.unwrap_or_default(), STRIP * S::LANES);
        let row = row + (m * S::LANES).min(self.count - S::LANES);
        let bytes = &self.bytes[(row / rows * self.stride + F::CODES.row_bytes(element)) * rows..];
        Packed::new(s, bytes, row / S::LANES % STRIP, self.depth.min(SPAN) / GROUP)
    }

    /// `count` rows of which `reach` bytes can be read: these, or else their [`copy`](Self::copy).
    #[inline]
    pub(super) fn padded(self, count: usize, [len, reach]: [usize; 2], spare: &'a mut [f32]) -> Self {
        let suffices = self.count == count && (count - 1) * self.stride + reach <= self.bytes.len();
        if suffices { self } else { self.copy(count, [len, reach], spare) }
    }

    /// `count` rows of `reach` bytes in `spare`: the first `len` of each of these, and otherwise zeros.
    pub(super) fn copy(self, count: usize, [len, reach]: [usize; 2], spare: &'a mut [f32]) -> Self {
        let bytes: &mut [u8] = &mut bytemuck::cast_slice_mut(spare)[..count * reach];
        bytes.fill(0);
        for row in 0..self.count {
            bytes[row * reach..][..len].copy_from_slice(&self.bytes[row * self.stride..][..len]);
        }
        Self::plain(bytes, reach, self.depth, count)
    }

    /// Moves the first `reach` bytes of `MR` vectors of rows into the lanes. That is whole quads. Each word of a row
    /// makes `N` vectors through `widen`, and `to` gets those in order, each for all the rows. This counts as `units`.
    #[inline(always)]
    pub(super) fn transpose<S: Floats, const MR: usize, const N: usize>(
        self,
        s: S,
        reach: usize,
        to: &mut [f32],
        (lookahead, units): (&mut Lookahead, usize),
        widen: impl Fn(S::F) -> [S::F; N],
    ) {
        // Rows are often a power of two apart. Sixteen of those do not fit in a cache set, so they give a line at a time.
        let (lines, quads) = (if S::LANES == 16 { reach / 64 } else { 0 }, reach / 16);
        let units = usize::from(units as u16 / (MR * quads).max(1) as u16);
        for m in 0..MR {
            let (from, to) = (&self.bytes[m * S::LANES * self.stride..], &mut to[m * S::LANES..]);
            for line in 0..lines {
                lookahead.advance(4 * units);
                Self::move_quads::<S, MR, 4, N>(s, from, self.stride, 4 * line, to, &widen);
            }
            for quad in 4 * lines..quads {
                lookahead.advance(units);
                Self::move_quads::<S, MR, 1, N>(s, from, self.stride, quad, to, &widen);
            }
        }
    }

    /// One step of [`transpose`](Self::transpose): `QUADS` quads, from number `first` on, of one vector of rows.
    #[inline(always)]
    fn move_quads<S: Floats, const MR: usize, const QUADS: usize, const N: usize>(
        s: S,
        from: &[u8],
        stride: usize,
        first: usize,
        to: &mut [f32],
        widen: &impl Fn(S::F) -> [S::F; N],
    ) {
        let (rows, words) = (MR * S::LANES, s.load_rows::<QUADS>(&from[16 * first..], stride));
        let to = &mut to[4 * N * first * rows..][..(4 * QUADS * N - 1) * rows + S::LANES];
        for q in 0..QUADS {
            four!(|i| {
                let vectors = widen(words[q][i]);
                for n in 0..N {
                    s.store(vectors[n], &mut to[((4 * q + i) * N + n) * rows..]);
                }
            });
        }
    }
}

/// Runs of rows that the dot form reads side by side. Several long streams draw more from memory than one does.
#[derive(Clone, Copy)]
pub struct Streams {
    /// The first row of the first stream.
    pub first: usize,
    /// The rows to take from each stream.
    pub len: usize,
    /// The rows from one stream to the next.
    pub apart: usize,
    /// The bytes from where each ends to where it goes on in the next call, wrapping. Prefetches follow it there.
    pub jump: usize,
}

/// How far ahead the bytes of one row of each stream are prefetched.
#[derive(Clone, Copy)]
pub(super) struct Lead {
    near: usize,
    far: usize,
    /// The byte of the row from which the prefetches pass the end of the stream.
    turn: usize,
}

impl Lead {
    /// From the row's byte `at`.
    #[inline(always)]
    pub fn at(self, at: usize) -> usize {
        std::hint::select_unpredictable(at < self.turn, self.near, self.far)
    }
}

impl Streams {
    /// How many there are.
    pub const COUNT: usize = 4;

    /// The byte offsets of each stream's row number `row`. The matrix's last row stands in for any later one.
    #[inline(always)]
    pub(super) fn offsets(self, rows: Rows, row: usize) -> [usize; Self::COUNT] {
        four!(|i| (self.first + i * self.apart + row).min(rows.count - 1) * rows.stride)
    }

    /// The lead of each stream's row number `row`, which is `usual` unless the streams are shorter than that and jump.
    #[inline(always)]
    pub(super) fn lead(self, rows: Rows, row: usize, usual: usize) -> Lead {
        let near = if self.jump == 0 { usual } else { usual.min(self.len * rows.stride) };
        Lead { near, far: near.wrapping_add(self.jump), turn: ((self.len - row) * rows.stride).saturating_sub(near) }
    }

    /// Stores the sums of each stream's row number `row` with one column.
    #[inline(always)]
    pub(super) fn store(self, sums: [f32; Self::COUNT], row: usize, column: usize, out: &mut [f32]) {
        for i in 0..Self::COUNT {
            out[(column * Self::COUNT + i) * self.len + row] = sums[i];
        }
    }
}
