//! Packing rows into [strips](crate::weights::coding), and getting them back.
//!
//! Packing only moves bits. Once a span's words are transposed into the lanes, the bits that go from one vector to another
//! by the same shift are one [`Move`]. A format's moves are worked out from its [`Coding`], and undone in the same way.

use super::{Rows, SPAN};
use crate::weights::coding::{Coding, GROUP, PIECES, STRIP, piece};
use crate::weights::grid_lanes::Grid;
use crate::{enter, inlined};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa};

/// The vectors of the longest span, and the floats that they take at the widest.
const VECTORS: usize = STRIP * DType::Q8_0.row_bytes(SPAN) / 4;
const ROOM: usize = VECTORS * 16;

/// Bits that go from one vector of a span to another. In each pair, the first is for the transposed rows and the second
/// for the packed ones.
#[derive(Clone, Copy)]
struct Move {
    vectors: [u8; 2],
    /// The lowest of the bits.
    shifts: [u8; 2],
    /// The bits, counted from the lowest.
    mask: u32,
}

/// Gives `add` each bit of a span's codes: its place in a file's span, and its pair of vectors and its bit in the packed one,
/// counted from the first after the heads.
fn plane_bits(coding: Coding, groups: usize, mut add: impl FnMut(usize, isize, usize)) {
    for code in 0..GROUP * groups {
        for piece in (0..PIECES).map(|n| piece(coding.bits(), code % GROUP / 4, n)) {
            for bit in piece.to..piece.to + piece.width {
                let (plane, below) =
                    if bit < coding.low.width { (coding.low, 0) } else { (coding.high, coding.low.width) };
                let (at, from) = plane.place(code % coding.block_len);
                let word = code / GROUP * coding.bits() + piece.word;
                add(
                    8 * (coding.row_bytes(code) + at) + from + bit - below,
                    word as isize,
                    8 * (code % 4) + piece.from + bit - piece.to,
                );
            }
        }
    }
}

/// The same for a grid. The high bits of its indices end the heads, so they count back from there.
fn grid_bits(grid: Grid, mut add: impl FnMut(usize, isize, usize)) {
    let (each, words) = (GROUP / grid.width, grid.group_words());
    for k in 0..SPAN / grid.width {
        (0..8).for_each(|bit| {
            add(8 * (grid.index)(k) + bit, (k / each * words + k % each / 4) as isize, 8 * (k % 4) + bit);
        });
        let high_bits = grid.width / 4;
        for (at, bit) in grid.high.into_iter().flat_map(|at| (0..high_bits).map(move |bit| (at, bit))) {
            add(8 * at + high_bits * k + bit, (k % each / 4 + bit) as isize - 2, 8 * (k % 4) + k / each);
        }
    }
    for k in 0..SPAN / 8 {
        (0..8).for_each(|bit| add((grid.sign)(k, bit), (k / 4 * words + words - 1) as isize, 8 * (k % 4) + bit));
    }
}

/// The moves of a span of so many groups.
fn moves(coding: Coding, groups: usize) -> Vec<Move> {
    let (mut bits, mut is_head) = (Vec::new(), vec![true; coding.row_bytes(GROUP * groups)]);
    for m in 0..if groups > 0 { STRIP } else { 0 } {
        let mut add = |from: usize, vector: usize, to: usize| {
            bits.push((vector, from / 32 * STRIP + m, to as isize - (from % 32) as isize, from % 32));
        };
        let add_code = |from: usize, word: isize, to: usize| {
            is_head[from / 8] = false;
            add(from, (coding.head_bytes(groups) / 2 + m).wrapping_add_signed(STRIP as isize * word), to);
        };
        match coding.grid {
            Some(grid) => grid_bits(grid, add_code),
            None => plane_bits(coding, groups, add_code),
        }
        for at in (0..is_head.len()).filter(|&at| is_head[at]) {
            let place = coding.head_place(at);
            (0..8).for_each(|bit| add(8 * at + bit, place / 2, 16 * m + 8 * (place % 2) + bit));
        }
    }
    bits.sort_unstable();
    let together = |run: &[(usize, usize, isize, usize)]| {
        let (to, from, shift, lowest) = run[0];
        Move {
            vectors: [from as u8, to as u8],
            shifts: [lowest as u8, (lowest as isize + shift) as u8],
            mask: run.iter().fold(0, |mask, bit| mask | 1 << (bit.3 - lowest)),
        }
    };
    bits.chunk_by(|a, b| (a.0, a.1, a.2) == (b.0, b.1, b.2)).map(together).collect()
}

/// How rows of one type and length are packed.
pub struct Packing {
    coding: Coding,
    depth: usize,
    rows: usize,
    /// Those of a whole span, and of a last one that is shorter.
    moves: [Vec<Move>; 2],
}

impl Packing {
    pub(super) fn new(coding: Coding, depth: usize, rows: usize) -> Self {
        Self { coding, depth, rows, moves: [moves(coding, 8), moves(coding, depth % SPAN / GROUP)] }
    }

    /// The bytes of a strip.
    pub fn strip_bytes(&self) -> usize {
        self.rows * self.row_bytes()
    }

    fn row_bytes(&self) -> usize {
        self.coding.row_bytes(self.depth)
    }

    /// For each span, where it starts in a row, its bytes there, and its moves.
    fn spans(&self) -> impl Iterator<Item = (usize, usize, &[Move])> {
        (0..self.depth).step_by(SPAN).map(|first| {
            let (coding, depth) = (self.coding, SPAN.min(self.depth - first));
            (coding.row_bytes(first), coding.row_bytes(depth), &*self.moves[usize::from(depth < SPAN)])
        })
    }
}

#[repr(align(64))]
struct Room([f32; ROOM]);

/// Makes the moves, starting from the first of their pairs or from the second.
fn apply<T: Isa>(isa: T, moves: &[Move], side: usize, from: &[u8], to: &mut [u8]) {
    let (s, bytes) = (isa.ints(), 4 * T::Ints::LANES);
    to.fill(0);
    enter!(isa, {
        for Move { vectors, shifts, mask } in moves {
            let source = s.load_ints(&from[usize::from(vectors[side % 2]) * bytes..]);
            let bits =
                s.shl32(s.and(s.shr32(source, shifts[side % 2].into()), s.splat32(*mask)), shifts[1 - side % 2].into());
            let to = &mut to[usize::from(vectors[1 - side % 2]) * bytes..];
            s.store_ints(s.or(s.load_ints(to), bits), to);
        }
    });
}

/// Packs whole strips.
pub(super) fn pack<T: Isa>(isa: T, packing: &Packing, plain: &[u8], packed: &mut [u8]) {
    let (count, stride, mut words, mut spare) = (packing.rows, packing.row_bytes(), Room([0.0; _]), Room([0.0; _]));
    for (index, strip) in packed.chunks_exact_mut(count * stride).enumerate() {
        for (start, len, moves) in packing.spans() {
            let (bytes, reach) = (&plain[index * count * stride + start..], len.next_multiple_of(16));
            let rows = Rows::plain(bytes, stride, packing.depth, count).padded(count, [len, reach], &mut spare.0);
            // The rows are read across, which the CPU would not foresee.
            let next = plain.get((index + 1) * count * stride + start * count..).unwrap_or_default();
            let (lookahead, to) = (&mut super::Lookahead::new(next, [len, len, count], 1 << 10), &mut words.0);
            enter!(isa, rows.transpose::<_, STRIP, 1>(isa.ints(), reach, to, (lookahead, 1 << 10), inlined!(|a| [a])));
            apply(isa, moves, 0, bytemuck::cast_slice(&words.0), &mut strip[start * count..][..len * count]);
        }
    }
}

/// Undoes [`pack`].
pub(super) fn unpack<T: Isa>(isa: T, packing: &Packing, packed: &[u8], plain: &mut [u8]) {
    let (count, stride, mut words) = (packing.rows, packing.row_bytes(), Room([0.0; _]));
    for (strip, rows) in packed.chunks_exact(count * stride).zip(plain.chunks_exact_mut(count * stride)) {
        for (start, len, moves) in packing.spans() {
            let words: &mut [u8] = &mut bytemuck::cast_slice_mut(&mut words.0)[..len.next_multiple_of(4) * count];
            apply(isa, moves, 1, &strip[start * count..][..len * count], words);
            for (row, to) in rows.chunks_exact_mut(stride).enumerate() {
                let (whole, rest) = to[start..][..len].as_chunks_mut::<4>();
                let mut column = words.as_chunks::<4>().0[row..].iter().step_by(count);
                whole.iter_mut().zip(column.by_ref()).for_each(|(to, word)| *to = *word);
                column.next().inspect(|word| rest.copy_from_slice(&word[..rest.len()]));
            }
        }
    }
}
