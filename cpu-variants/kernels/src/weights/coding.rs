//! Where a format keeps its codes, and where they go when its rows are packed.
//!
//! A [`Coding`] is all that the decoder in lanes, the packer and the packed decoder know of a format's codes. The bytes of
//! a block that hold no codes are its *head*.
//!
//! A *strip* is two vectors of rows. Packed, it has the same bits in the same bytes of memory, in another order: span
//! after span, each a run of vectors that have a row in each lane.
//!
//! 1. The heads come first. Vector `i` has bytes `2 * i` and `2 * i + 1` of the span's heads: the first vector of rows has
//!    the low half of each lane, and the second the high half.
//! 2. Then, for each group of 32 weights, come as many pairs of vectors as a code has bits: one for each vector of rows.
//!    [`piece`] says how they make eight words of four codes. So a product reads them in the order of their addresses.
//!    The groups of a [grid](super::grid_lanes) differ.

use super::SPAN;
use super::grid_lanes::Grid;
use ggml_fat_formats::DType;
use ggml_fat_simd::Ints;

/// The weights whose codes are packed together.
pub const GROUP: usize = 32;
/// The vectors of rows in a strip.
pub const STRIP: usize = 2;

/// Some bits of each code of a block: the `plane<width, run>` of `ggml_fat_formats` that starts at byte `at`.
#[derive(Clone, Copy)]
pub struct Plane {
    pub at: usize,
    pub width: usize,
    pub run: usize,
}

impl Plane {
    pub const NONE: Self = Self::new(0, 0, 1);

    pub const fn new(at: usize, width: usize, run: usize) -> Self {
        Self { at, width, run }
    }

    /// The byte of the block that has the bits of a code, and the lowest of those.
    #[inline(always)]
    pub const fn place(self, code: usize) -> (usize, usize) {
        let fields = 8 / self.width;
        (self.at + code / (self.run * fields) * self.run + code % self.run, code / self.run % fields * self.width)
    }

    /// The groups that share a run of bytes.
    const fn period(self) -> usize {
        if let Some(codes) = (8 * self.run).checked_div(self.width) { codes.div_ceil(GROUP) } else { 1 }
    }
}

/// How a format stores its codes.
#[derive(Clone, Copy)]
pub struct Coding {
    /// The weights in a block, and its bytes.
    pub block_len: usize,
    pub block_bytes: usize,
    /// The low bits of each code, and any others.
    pub low: Plane,
    pub high: Plane,
    /// The values that the codes stand for, unless they are evenly spaced.
    pub table: Option<&'static [i8; 16]>,
    /// What a format has instead of those, if its codes index a grid. Only its packed rows can be decoded in lanes.
    pub grid: Option<Grid>,
}

impl Coding {
    /// What stands in, in code that is never reached, for a format that has none.
    pub const NONE: Self = Self::new(DType::Q8_0, [Plane::new(2, 8, 32), Plane::NONE], None);

    pub const fn new(dtype: DType, [low, high]: [Plane; 2], table: Option<&'static [i8; 16]>) -> Self {
        Self { block_len: dtype.block_len(), block_bytes: dtype.block_bytes(), low, high, table, grid: None }
    }

    pub const fn of_grid(dtype: DType, grid: Grid) -> Self {
        Self { grid: Some(grid), ..Self::new(dtype, [Plane::NONE; 2], None) }
    }

    /// Whether a vector unit can decode the packed rows.
    pub const fn suits<S: Ints>(self) -> bool {
        self.grid.is_none() || S::BYTE_TABLES
    }

    /// The bytes of the whole blocks among `len` weights.
    #[inline(always)]
    pub const fn row_bytes(self, len: usize) -> usize {
        len / self.block_len * self.block_bytes
    }

    /// The bits of a code, and so the pairs of vectors in a packed group.
    #[inline(always)]
    pub const fn bits(self) -> usize {
        if let Some(grid) = self.grid { grid.group_words() } else { self.low.width + self.high.width }
    }

    /// The bytes of the heads of so many groups, with any high bits of a grid's indices.
    #[inline(always)]
    pub const fn head_bytes(self, groups: usize) -> usize {
        self.row_bytes(GROUP * groups) - GROUP / 8 * self.bits() * groups
    }

    /// The place among a span's heads of the span's byte `at`, which must be in a head.
    #[inline(always)]
    pub const fn head_place(self, at: usize) -> usize {
        if let Some(grid) = self.grid {
            return if at < 2 { at } else { at + 2 - grid.scales };
        }
        let (block, at, eighth) = (at / self.block_bytes, at % self.block_bytes, self.block_len / 8);
        let low = if self.low.at < at { self.low.width } else { 0 };
        let high = if self.high.at < at { self.high.width } else { 0 };
        block * (self.block_bytes - eighth * self.bits()) + at - eighth * (low + high)
    }

    /// After so many groups, a row as a file has it repeats the places of its codes within their words.
    pub const fn period(self) -> usize {
        if self.block_len < SPAN {
            return 4 >> if self.block_bytes.is_multiple_of(4) { 2 } else { self.block_bytes.trailing_zeros() };
        }
        let (low, high) = (self.low.period(), self.high.period());
        if low > high { low } else { high }
    }

    /// The vectors of a packed span of so many groups.
    #[inline(always)]
    pub const fn vectors(self, groups: usize) -> usize {
        self.head_bytes(groups) / 2 + STRIP * self.bits() * groups
    }

    /// Whether rows of `depth` weights can be packed. The heads of an odd number of groups may not fill their vectors.
    pub const fn packs(self, depth: usize) -> bool {
        let whole = if self.block_len == SPAN { SPAN } else { 2 * GROUP };
        depth > 0 && depth.is_multiple_of(whole)
    }
}

/// In each byte of a group's vector number `word`, the `width` bits from bit `from` on are a code's bits from `to` on.
#[derive(Clone, Copy)]
pub struct Piece {
    pub word: usize,
    pub from: usize,
    pub width: usize,
    pub to: usize,
}

/// The most pieces that a code is in.
pub const PIECES: usize = 3;

/// Piece `n` of the codes `4 * j` to `4 * j + 3` of a packed group, whose codes have so many `bits`. Its width is 0 if there
/// are fewer. Most codes are in one piece and need only a mask; the others gather the bits that those leave.
#[inline(always)]
pub const fn piece(bits: usize, j: usize, n: usize) -> Piece {
    let [word, from, width, to] = match (bits, j, n) {
        (8, _, 0) => [j, 0, 8, 0],
        (2, _, 0) => [j / 4, j % 4 * 2, 2, 0],
        (4, _, 0) => [j / 2, j % 2 * 4, 4, 0],
        (6, 3 | 7, _) => [j / 4 * 3 + n, 6, 2, 2 * n],
        (6, _, 0) => [j / 4 * 3 + j % 4, 0, 6, 0],
        (3, 0..6, 0) => [j / 2, j % 2 * 3, 3, 0],
        (3, _, 0) => [j - 6, 6, 2, 0],
        (3, 6.., 1) => [2, j, 1, 2],
        (5, 0..5, 0) => [j, 0, 5, 0],
        (5, _, 0) => [j - 5, 5, 3, 0],
        (5, 5 | 6, 1) => [j - 2, 6, 2, 3],
        (5, 7, _) => [2 + n, 5, 1, 2 + n],
        _ => [0; 4],
    };
    Piece { word, from, width, to }
}
