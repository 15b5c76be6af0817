//! The formats whose codes index a grid of four or eight weights.

use super::grid_lanes::{Grid, TopBit, complete_signs, entries};
use super::lanes::Lanes;
use super::{Head, Shape, bits_to_bytes, eight, format, four, half, read, spread, times};
use crate::inlined;
use bytemuck::cast;
use ggml_fat_formats::codebook as grids;
use ggml_fat_simd::{Eight, Indices, Ints};

/// `d` times `2 * lane + 1`.
#[inline(always)]
fn odd_multiples<E: Ints>(e: E, d: E::F, lanes: E::I) -> E::F {
    times(e, d, e.or(e.add32(lanes, lanes), e.splat32(1)))
}

/// The factor at the start of the span, over a power of two.
#[inline(always)]
fn unit<E: Eight>(e: E, span: &[u8], divisor: f32) -> E::F {
    e.mul(half(e, span, 0), e.splat(1.0 / divisor))
}

/// The scales of halves, from eight bytes that each hold two.
#[inline(always)]
fn nibble_scales<E: Eight>(e: E, d: E::F, bytes: u64) -> Head<E> {
    let (lanes, nibble) = (e.widen8(bytes), e.splat32(15));
    Head::in_halves([odd_multiples(e, d, e.and(lanes, nibble)), odd_multiples(e, d, e.and(e.shr16(lanes, 4), nibble))])
}

/// The head of eight words that each hold four times seven signs, then a scale.
#[inline(always)]
fn signs_and_scales<E: Eight>(e: E, d: E::F, words: E::I) -> Head<E> {
    let [a, b, c, last] = four!(|n| e.and(e.shl32(words, n as i32), e.splat32(0x7f << (8 * n))));
    let scales = e.and(e.sar32(words, 28), e.splat32(15));
    Head { flags: complete_signs(e, e.or(e.or(a, b), e.or(c, last))), ..Head::scaled(odd_multiples(e, d, scales)) }
}

/// The greatest magnitudes in the grids.
const IQ2_CENTRE: u8 = 43;
const IQ3_XXS_CENTRE: u8 = 62;
const IQ3_S_CENTRE: u8 = 15;

const IQ2_LEVELS: [i8; 16] = [8, 25, 43, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const IQ3_XXS_LEVELS: [i8; 16] = [4, 12, 20, 28, 36, 44, 52, 62, 0, 0, 0, 0, 0, 0, 0, 0];
const IQ3_S_LEVELS: [i8; 16] = [1, 3, 5, 7, 9, 11, 13, 15, 0, 0, 0, 0, 0, 0, 0, 0];

/// [`Grid::sign`] within a group's word, which holds four times seven signs and then a scale.
const fn bit_among_sevens(k: usize, e: usize) -> usize {
    if e < 7 { k % 4 * 7 + e } else { 28 + k % 4 }
}

/// In lanes, the scales of the halves of group `g`, from the bytes at `at` that each hold two.
#[inline(always)]
fn halves_in_lanes<S: Ints>(w: impl Lanes<S>, d: S::F, at: usize, g: usize) -> Head<S> {
    let s = w.unit();
    Head::in_halves([odd_multiples(s, d, w.field(at + g, 0, 4)), odd_multiples(s, d, w.field(at + g, 4, 4))])
}

/// `centre` minus the magnitudes of code vector `v` that are flagged, and plus the others.
#[inline(always)]
fn signed<E: Eight>(e: E, head: &Head<E>, v: usize, centre: u8, magnitudes: E::I) -> E::I {
    let negative = e.pin(head.flagged(e, v));
    e.add8(e.xor(magnitudes, negative), e.sub8(e.splat8(centre), negative))
}

/// Code vector `v` from a grid of octets, given the span's octet `k`.
macro_rules! octets {
    ($e:ident, $v:ident, |$k:ident| $entry:expr) => {
        $e.load_ints(&four!(|n| {
            let $k = n / 2 * 16 + 2 * $v + n % 2;
            cast::<_, u64>($entry)
        }))
    };
}

/// Code vector `v` from a grid of quads, given the span's quad `k`.
macro_rules! quads {
    ($e:ident, $v:ident, |$k:ident| $entry:expr) => {
        $e.load_ints(&eight!(|n| {
            let $k = n / 4 * 32 + 4 * $v + n % 4;
            cast::<_, u32>($entry)
        }))
    };
}

/// 32 indices, each from a low byte and a high one. The grid's size cuts off what is above.
#[inline(always)]
fn indices<E: Eight, const ENTRIES: usize>(e: E, low: E::I, high: E::I) -> Indices<ENTRIES> {
    Indices::new(cast(e.zip8(low, high)))
}

/// Where [`indices`] puts the index of its byte `k`.
#[inline(always)]
const fn zipped(k: usize) -> usize {
    k / 8 % 2 * 16 + k / 16 * 8 + k % 8
}

/// The grid of `IQ1_S` and `IQ1_M`, in eighths above -1.
static IQ1_EIGHTHS: [[i8; 8]; 2048] = {
    let (mut grid, mut at) = (grids::IQ1, 0);
    while at < 8 * grid.len() {
        grid[at / 8][at % 8] = 8 * (grid[at / 8][at % 8] + 1);
        at += 1;
    }
    grid
};

/// Byte `j` of each lane holds the lane's three bits from `3 * j` on.
#[inline(always)]
fn triples<E: Eight>(e: E, lanes: E::I) -> E::I {
    let words = e.or(e.and(lanes, e.splat32(0x3f)), e.shl32(e.shr16(lanes, 6), 16));
    e.or(e.and(words, e.splat32(0x7_0007)), e.shl16(e.shr16(words, 3), 8))
}

/// Each of the 16 bytes at `at`, twice.
#[inline(always)]
fn doubled<E: Eight>(e: E, span: &[u8], at: usize) -> E::I {
    let bytes = super::quads(e, span, at, 8);
    e.zip8(bytes, bytes)[0]
}

format!(IQ1_S: Shape::around(8).with_bias();
    |e, span| {
        let words = e.widen16(&span[34..]);
        let scales = odd_multiples(e, unit(e, span, 8.0), e.and(e.shr16(words, 12), e.splat32(7)));
        let biases = cast(e.xor(cast(scales), e.shl32(e.shr16(words, 15), 31)));
        Head { biases: [biases; 2], ..Head::scaled(scales) }
    };
    early indices: Indices<2048> = indices(e, e.load_ints(&span[2..]), triples(e, e.widen16(&span[34..])));
    |_, v| octets!(e, v, |k| indices.entry(&IQ1_EIGHTHS, zipped(k)))
);

// The offset changes with each octet, so it goes into the codes, which count in eighths.
format!(IQ1_M: Shape::around(9).in_halves();
    |e, span| {
        let words: [u16; 4] = read(span, 48);
        let d = words[0] >> 12 | words[1] >> 12 << 4 | words[2] >> 12 << 8 | words[3] >> 12 << 12;
        let d = e.mul(e.halves_to_floats([d; 8]), e.splat(0.125));
        let lanes = e.widen16(bytemuck::bytes_of(&eight!(|g| words[g / 2])));
        let (lanes, field) = (e.shr_each32(lanes, [0, 6, 0, 6, 0, 6, 0, 6]), e.splat32(7));
        let second = e.and(e.shr16(lanes, 3), field);
        let scales = [odd_multiples(e, d, e.and(lanes, field)), odd_multiples(e, d, second)];
        // Here the flags are a byte for each octet: 0 or 2, to raise its codes by.
        let raised = e.equal8(e.and(doubled(e, span, 32), e.splat32(0x8008_8008)), e.splat8(0));
        Head { flags: e.and(raised, e.splat8(2)), ..Head::in_halves(scales) }
    };
    early indices: Indices<2048> = {
        let pairs = doubled(e, span, 32);
        indices(e, e.load_ints(span), e.or(e.shr16(pairs, 8), e.shl16(e.shr16(pairs, 12), 8)))
    };
    |head, v| e.or(octets!(e, v, |k| indices.entry(&IQ1_EIGHTHS, zipped(k))), e.spread_pair(head.flags, v))
);

format!(IQ2_XXS: Shape::around(IQ2_CENTRE);
    |e, span| signs_and_scales(e, unit(e, span, 8.0), e.load_ints(&eight!(|g| read::<u32>(span, 6 + 8 * g))));
    |head, v| signed(e, head, v, IQ2_CENTRE, octets!(e, v, |k| grids::IQ2_XXS[usize::from(span[2 + k / 4 * 8 + k % 4])]));
    lanes of_grid(Grid {
        entries: &const { entries::<_, _, 512>(&grids::IQ2_XXS, IQ2_LEVELS) },
        levels: IQ2_LEVELS,
        width: 8,
        index: |k| 2 + k / 4 * 8 + k % 4,
        high: None,
        sign: |k, e| 8 * (6 + k / 4 * 8) + bit_among_sevens(k, e),
        top_bit: TopBit::Scale,
        scales: 66,
    })
    |s, w|
    let d = s.mul(w.half(0), s.splat(0.125));
    |g| Head::scaled(odd_multiples(s, d, w.scale_in_signs(g)))
);

format!(IQ2_XS: Shape::around(IQ2_CENTRE).in_halves();
    |e, span| {
        let stored = four!(|n| e.shr16(e.widen16(&span[2 + 16 * n..]), 9));
        let flags = complete_signs(e, e.narrow_to_bytes(stored));
        Head { flags, ..nibble_scales(e, unit(e, span, 8.0), read(span, 66)) }
    };
    early indices: Indices<512> = Indices::new(read(span, 2));
    |head, v| signed(e, head, v, IQ2_CENTRE, octets!(e, v, |k| indices.entry(&grids::IQ2_XS, k)));
    lanes of_grid(Grid {
        entries: &const { entries::<_, _, 1024>(&grids::IQ2_XS, IQ2_LEVELS) },
        levels: IQ2_LEVELS,
        width: 8,
        index: |k| 2 + 2 * k,
        high: None,
        sign: |k, e| 8 * (3 + 2 * k) + (e + 1) % 8,
        top_bit: TopBit::Index,
        scales: 66,
    })
    |s, w|
    let d = s.mul(w.half(0), s.splat(0.125));
    |g| halves_in_lanes(w, d, 66, g)
);

format!(IQ2_S: Shape::around(IQ2_CENTRE).in_halves();
    |e, span| Head { flags: e.load_ints(&span[34..]), ..nibble_scales(e, unit(e, span, 8.0), read(span, 74)) };
    early indices: Indices<1024> = indices(e, e.load_ints(&span[2..]), e.crumbs(read(span, 66)));
    |head, v| signed(e, head, v, IQ2_CENTRE, octets!(e, v, |k| indices.entry(&grids::IQ2_S, zipped(k))));
    lanes of_grid(Grid {
        entries: &const { entries::<_, _, 2048>(&grids::IQ2_S, IQ2_LEVELS) },
        levels: IQ2_LEVELS,
        width: 8,
        index: |k| 2 + k,
        high: Some(66),
        sign: |k, e| 8 * (34 + k) + e,
        top_bit: TopBit::Sign,
        scales: 74,
    })
    |s, w|
    let d = s.mul(w.half(0), s.splat(0.125));
    |g| halves_in_lanes(w, d, 74, g)
);

// Both halves have the same scale. Summing them apart lifts the limit on activations.
format!(IQ3_XXS: Shape::around(IQ3_XXS_CENTRE).in_halves();
    |e, span| signs_and_scales(e, unit(e, span, 4.0), e.load_ints(&span[66..]));
    |head, v| signed(e, head, v, IQ3_XXS_CENTRE, quads!(e, v, |k| grids::IQ3_XXS[usize::from(span[2 + k])]));
    lanes of_grid(Grid {
        entries: &const { entries::<_, _, 512>(&grids::IQ3_XXS, IQ3_XXS_LEVELS) },
        levels: IQ3_XXS_LEVELS,
        width: 4,
        index: |k| 2 + k,
        high: None,
        sign: |k, e| 8 * (66 + k / 4 * 4) + bit_among_sevens(k, e),
        top_bit: TopBit::Scale,
        scales: 98,
    })
    |s, w|
    let d = s.mul(w.half(0), s.splat(0.25));
    |g| Head::scaled(odd_multiples(s, d, w.scale_in_signs(g)))
);

format!(IQ3_S: Shape::around(IQ3_S_CENTRE);
    |e, span| Head {
        flags: e.load_ints(&span[74..]),
        ..Head::scaled(odd_multiples(e, half(e, span, 0), spread(e, read(span, 106), 4, 4)))
    };
    early indices: [Indices<512>; 2] = {
        let high = super::quads(e, span, 66, 2);
        let part = inlined!(|n: usize| indices(e, e.load_ints(&span[2 + 32 * n..]), bits_to_bytes(e, high, 2 * n)));
        [part(0), part(1)]
    };
    |head, v| signed(e, head, v, IQ3_S_CENTRE, quads!(e, v, |k| indices[k / 32].entry(&grids::IQ3_S, zipped(k % 32))));
    lanes of_grid(Grid {
        entries: &const { entries::<_, _, 1024>(&grids::IQ3_S, IQ3_S_LEVELS) },
        levels: IQ3_S_LEVELS,
        width: 4,
        index: |k| 2 + k,
        high: Some(66),
        sign: |k, e| 8 * (74 + k) + e,
        top_bit: TopBit::Sign,
        scales: 106,
    })
    |s, w|
    let d = w.half(0);
    |g| Head::scaled(odd_multiples(s, d, w.field(106, 4 * g, 4)))
);
