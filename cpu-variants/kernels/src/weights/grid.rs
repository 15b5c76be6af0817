//! The formats whose codes index a grid of four or eight weights.

use super::{Head, Shape, bits, eight, format, four, half, read, spread, times};
use bytemuck::cast;
use ggml_fat_formats::codebook as grids;
use ggml_fat_simd::Eight;

/// `d` times `2 * lane + 1`.
#[inline(always)]
fn odd_multiples<E: Eight>(e: E, d: E::F, lanes: E::I) -> E::F {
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

/// Gives each byte of seven signs an eighth, which makes their number even.
#[inline(always)]
fn complete_signs<E: Eight>(e: E, stored: E::I) -> E::I {
    let folded = bits(e, e.xor(stored, e.shr16(stored, 4)), 0, 4, 0);
    let parity = [0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0];
    e.or(stored, e.lookup8(e.repeat_quad(&parity), folded))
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

/// `centre` minus the magnitudes of code vector `v` that are flagged, and plus the others.
#[inline(always)]
fn signed<E: Eight>(e: E, head: &Head<E>, v: usize, centre: u8, magnitudes: E::I) -> E::I {
    let negative = head.flagged(e, v);
    e.add8(e.xor(magnitudes, negative), e.sub8(e.splat8(centre), negative))
}

/// Code vector `v` from a grid of octets, given the index of the span's octet `k`.
macro_rules! octets {
    ($e:ident, $grid:expr, $v:ident, |$k:ident| $index:expr) => {
        $e.load_ints(&four!(|n| {
            let $k = n / 2 * 16 + 2 * $v + n % 2;
            cast::<_, u64>($grid[$index % $grid.len()])
        }))
    };
}

/// Code vector `v` from a grid of quads, given the index of the span's quad `k`.
macro_rules! quads {
    ($e:ident, $grid:expr, $v:ident, |$k:ident| $index:expr) => {
        $e.load_ints(&eight!(|n| {
            let $k = n / 4 * 32 + 4 * $v + n % 4;
            cast::<_, u32>($grid[$index % $grid.len()])
        }))
    };
}

/// An index from its low byte and the bits of `high` from `from` on. The grid's size cuts off what is above.
#[inline(always)]
fn index(low: u8, high: impl Into<usize>, from: usize) -> usize {
    usize::from(low) | high.into() >> from << 8
}

format!(IQ1_S: Shape::around(1).with_bias();
    |e, span| {
        let words = e.widen16(&span[34..]);
        let scales = odd_multiples(e, half(e, span, 0), e.and(e.shr16(words, 12), e.splat32(7)));
        let eighths = e.or(e.shl32(e.shr16(words, 15), 31), e.splat32(0.125_f32.to_bits()));
        Head { biases: [e.mul(scales, cast(eighths)); 2], ..Head::scaled(scales) }
    };
    |_, v| {
        let values = octets!(e, grids::IQ1, v, |k| index(span[2 + k], read::<u16>(span, 34 + k / 4 * 2), k % 4 * 3));
        e.add8(values, e.splat8(1))
    }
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
        let nibbles = e.repeat_quad(&span[32..]);
        let bytes = e.lookup8(nibbles, e.load_ints(&eight!(|n| 0x0101_0000 + 0x0202_0202 * n as u32)));
        let raised = e.equal8(e.and(bytes, e.splat32(0x8008_8008)), e.splat8(0));
        Head { flags: e.and(raised, e.splat8(2)), ..Head::in_halves(scales) }
    };
    |head, v| {
        let values = octets!(e, grids::IQ1, v, |k| index(span[k], span[32 + k / 2], k % 2 * 4));
        e.or(e.shl16(e.add8(values, e.splat8(1)), 3), e.spread_pair(head.flags, v))
    }
);

format!(IQ2_XXS: Shape::around(IQ2_CENTRE);
    |e, span| signs_and_scales(e, unit(e, span, 8.0), e.load_ints(&eight!(|g| read::<u32>(span, 6 + 8 * g))));
    |head, v| signed(e, head, v, IQ2_CENTRE, octets!(e, grids::IQ2_XXS, v, |k| usize::from(span[2 + k / 4 * 8 + k % 4])))
);

format!(IQ2_XS: Shape::around(IQ2_CENTRE).in_halves();
    |e, span| {
        let stored = four!(|n| e.shr16(e.widen16(&span[2 + 16 * n..]), 9));
        let flags = complete_signs(e, e.narrow_to_bytes(stored));
        Head { flags, ..nibble_scales(e, unit(e, span, 8.0), read(span, 66)) }
    };
    |head, v| signed(e, head, v, IQ2_CENTRE, octets!(e, grids::IQ2_XS, v, |k| usize::from(read::<u16>(span, 2 + 2 * k))))
);

format!(IQ2_S: Shape::around(IQ2_CENTRE).in_halves();
    |e, span| Head { flags: e.load_ints(&span[34..]), ..nibble_scales(e, unit(e, span, 8.0), read(span, 74)) };
    |head, v| signed(e, head, v, IQ2_CENTRE, octets!(e, grids::IQ2_S, v, |k| index(span[2 + k], span[66 + k / 4], k % 4 * 2)))
);

format!(IQ3_XXS: Shape::around(IQ3_XXS_CENTRE);
    |e, span| signs_and_scales(e, unit(e, span, 4.0), e.load_ints(&span[66..]));
    |head, v| signed(e, head, v, IQ3_XXS_CENTRE, quads!(e, grids::IQ3_XXS, v, |k| usize::from(span[2 + k])))
);

format!(IQ3_S: Shape::around(IQ3_S_CENTRE);
    |e, span| Head {
        flags: e.load_ints(&span[74..]),
        ..Head::scaled(odd_multiples(e, half(e, span, 0), spread(e, read(span, 106), 4, 4)))
    };
    |head, v| {
        let magnitudes = quads!(e, grids::IQ3_S, v, |k| index(span[2 + k], span[66 + k / 8], k % 8));
        signed(e, head, v, IQ3_S_CENTRE, magnitudes)
    }
);
