//! Decoding packed rows of the formats whose codes index a grid, on units that [look bytes up](Ints::BYTE_TABLES) in
//! large tables.
//!
//! A grid's entry is four magnitudes of three bits or eight of two, so it fits two bytes, and each of those is looked up
//! for a whole vector of indices. In a packed group, one or two pairs of vectors have the low bytes of its indices, and a
//! last pair has a byte of signs for each eight weights. Any more bits of the indices lie in two pairs of vectors between
//! the heads and the groups, with bit `g` of each byte for group `g`.

use super::coding::STRIP;
use super::{Format, bits, eight, four};
use crate::inlined;
use ggml_fat_simd::Ints;

/// What the top bit of a byte of signs holds. Unless that is the eighth sign, the signs have an even number set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TopBit {
    Sign,
    /// One of the four bits of the group's scale.
    Scale,
    /// The ninth bit of the eight weights' index.
    Index,
}

/// A grid, and where a format keeps what picks from it. Places count from the start of a block.
#[derive(Clone, Copy)]
pub struct Grid {
    /// The first byte of every entry, then the second of each. The bytes hold fields that index `levels`.
    pub entries: &'static [u8],
    pub levels: [i8; 16],
    /// The weights in an entry: 4 or 8.
    pub width: usize,
    /// The byte that has the low bits of index `k`.
    pub index: fn(usize) -> usize,
    /// Where the other bits of the indices start, one index after another, unless they are with the signs.
    pub high: Option<usize>,
    /// The bit that holds bit `e` of byte `k` of the signs.
    pub sign: fn(usize, usize) -> usize,
    pub top_bit: TopBit,
    /// Where the scales start, unless they are with the signs. They end the block.
    pub scales: usize,
}

impl Grid {
    /// The pairs of vectors that a span has for the high bits of its indices.
    #[inline(always)]
    pub const fn high_words(self) -> usize {
        if self.high.is_some() { 2 } else { 0 }
    }

    /// The pairs of vectors of a group.
    #[inline(always)]
    pub const fn group_words(self) -> usize {
        8 / self.width + 1
    }
}

/// The [`Grid::entries`] of a grid whose magnitudes are among `levels`. `BYTES` is twice `ENTRIES`.
pub const fn entries<const WIDTH: usize, const ENTRIES: usize, const BYTES: usize>(
    grid: &[[i8; WIDTH]; ENTRIES],
    levels: [i8; 16],
) -> [u8; BYTES] {
    let (mut bytes, mut at) = ([0; BYTES], 0);
    while at < ENTRIES * WIDTH {
        let (entry, element, mut level) = (at / WIDTH, at % WIDTH, 0);
        while levels[level] != grid[entry][element] {
            level += 1;
        }
        bytes[2 * element / WIDTH * ENTRIES + entry] |= (level as u8) << (element % (WIDTH / 2) * 16 / WIDTH);
        at += 1;
    }
    bytes
}

/// One vector of rows of a packed group.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// Both start with the first vector of these rows.
    pub highs: &'a [u8],
    pub words: &'a [u8],
    /// Its number in the span.
    pub g: usize,
}

#[inline(always)]
const fn grid<F: Format>() -> Grid {
    const {
        match F::CODES.grid {
            Some(grid) => grid,
            None => Grid {
                entries: &[],
                levels: [0; 16],
                width: 8,
                index: |k| k,
                high: None,
                sign: |k, _| k,
                top_bit: TopBit::Sign,
                scales: 0,
            },
        }
    }
}

#[inline(always)]
fn word<S: Ints>(s: S, words: &[u8], index: usize) -> S::I {
    s.load_ints(&words[index * STRIP * 4 * S::LANES..])
}

impl Group<'_> {
    /// The group's scale, where its bits are the top ones of its signs.
    #[inline(always)]
    pub fn scale<S: Ints, F: Format>(self, s: S) -> S::I {
        let tops = bits(s, word(s, self.words, grid::<F>().group_words() - 1), 7, 1, 0);
        s.add_byte_quads(s.splat32(0), tops, s.splat32(0x0804_0201))
    }

    /// Byte `part` of the entry of each index in word `w`.
    #[inline(always)]
    fn entry<S: Ints, F: Format>(self, s: S, w: usize, part: usize) -> S::I {
        let (grid, index) = (grid::<F>(), word(s, self.words, w));
        let (count, flag) = (grid.entries.len() / 2, s.splat8(1 << (self.g % 8)));
        let among_256 = inlined!(|first: usize| {
            let table = &grid.entries[part * count + first..][..256];
            s.if_any8(index, s.splat8(128), s.lookup128(&table[128..], index), s.lookup128(table, index))
        });
        let among_512 = inlined!(|first: usize| {
            let (ninth, flag) = match grid.top_bit {
                TopBit::Index => (word(s, self.words, 1), s.splat8(128)),
                _ => (word(s, self.highs, w), flag),
            };
            s.if_any8(ninth, flag, among_256(first + 256), among_256(first))
        });
        if const { self::grid::<F>().entries.len() <= 2 * 256 } {
            among_256(0)
        } else if const { self::grid::<F>().entries.len() == 2 * 512 } {
            among_512(0)
        } else {
            s.if_any8(word(s, self.highs, 1), flag, among_512(512), among_512(0))
        }
    }

    #[inline(always)]
    fn signs<S: Ints, F: Format>(self, s: S) -> S::I {
        let stored = word(s, self.words, grid::<F>().group_words() - 1);
        if const { matches!(grid::<F>().top_bit, TopBit::Sign) } {
            stored
        } else {
            complete_signs(s, bits(s, stored, 0, 7, 0))
        }
    }

    /// The codes of weights `k`, `k + 4`, `k + 8` and `k + 12` of one half of the group, where `J` is `4 * half + k`.
    #[inline(always)]
    pub fn across<S: Ints, F: Format, const J: usize>(self, s: S) -> S::I {
        let (half, k, centre) = (J / 4, J % 4, F::SHAPE.codes.centre());
        // Each of the half's two bytes, twice.
        let places = s.add32(
            s.repeat_quad(bytemuck::bytes_of(&four!(|i| 0x0404_0404 * i as u32))),
            s.splat32(0x0101_0000 + 0x0202_0202 * half as u32),
        );
        let level = if const { grid::<F>().width == 4 } {
            bits(s, self.entry::<S, F>(s, half, k / 2), k % 2 * 4, 4, 0)
        } else {
            let [first, second] = [self.entry::<S, F>(s, 0, 0), self.entry::<S, F>(s, 0, 1)];
            let quads =
                s.if_any8(s.splat32(0xff00_ff00), s.splat8(1), s.lookup8(second, places), s.lookup8(first, places));
            bits(s, quads, 2 * k, 2, 0)
        };
        let raised = s
            .lookup8(s.add8(s.repeat_quad(bytemuck::bytes_of(&const { grid::<F>().levels })), s.splat8(centre)), level);
        let signs = s.lookup8(self.signs::<S, F>(s), places);
        s.if_any8(signs, s.splat32(0x1001_1001 << k), s.sub8(s.splat8(2 * centre), raised), raised)
    }
}

/// Puts the eight words of codes that were decoded [across](Group::across) a group in the order of their weights.
#[inline(always)]
pub fn along<S: Ints>(s: S, across: [S::I; 8]) -> [S::I; 8] {
    // Gives the first the second's even fields in place of its odd ones, and the second the first's odd fields.
    let exchange = inlined!(|a, b, width: i32, even: u32| {
        let differing = s.and(s.xor(s.shr32(a, width), b), s.splat32(even));
        [s.xor(a, s.shl32(differing, width)), s.xor(b, differing)]
    });
    let bytes = four!(|n| exchange(across[2 * n], across[2 * n + 1], 8, 0x00ff_00ff));
    let pairs = four!(|n| exchange(bytes[n / 2 * 2][n % 2], bytes[n / 2 * 2 + 1][n % 2], 16, 0xffff));
    eight!(|j| pairs[j / 4 * 2 + j % 2][j / 2 % 2])
}

/// Gives each byte of seven signs an eighth, which makes their number even.
#[inline(always)]
pub fn complete_signs<S: Ints>(s: S, stored: S::I) -> S::I {
    let folded = bits(s, s.xor(stored, s.shr16(stored, 4)), 0, 4, 0);
    let parity = [0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0];
    s.or(stored, s.lookup8(s.repeat_quad(&parity), folded))
}
