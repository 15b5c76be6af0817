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
fn complete_signs<E: Eight>(e: E, stored: E::I) -> [u32; 8] {
    let folded = bits(e, e.xor(stored, e.shr16(stored, 4)), 0, 4, 0);
    let parity = [0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0];
    cast(e.or(stored, e.lookup8(e.repeat_quad(&parity), folded)))
}

/// The head of eight words that each hold four times seven signs, then a scale.
#[inline(always)]
fn signs_and_scales<E: Eight>(e: E, d: E::F, words: E::I) -> Head<E> {
    let [a, b, c, last] = four!(|n| e.and(e.shl32(words, n as i32), e.splat32(0x7f << (8 * n))));
    let scales = e.and(e.sar32(words, 28), e.splat32(15));
    Head { words: complete_signs(e, e.or(e.or(a, b), e.or(c, last))), ..Head::scaled(odd_multiples(e, d, scales)) }
}

/// Negates byte `i` of `magnitudes` if bit `i` of `signs` is set.
#[inline(always)]
fn signed<E: Eight>(e: E, magnitudes: E::I, signs: u32) -> E::I {
    let negative = e.bits_to_bytes(signs);
    e.sub8(e.xor(magnitudes, negative), negative)
}

/// Four entries of a grid of octets.
#[inline(always)]
fn octets<E: Eight, const N: usize>(e: E, grid: &[[i8; 8]; N], indices: [usize; 4]) -> E::I {
    e.load_ints(&four!(|n| cast::<_, u64>(grid[indices[n] % N])))
}

/// Eight entries of a grid of quads.
#[inline(always)]
fn quads<E: Eight, const N: usize>(e: E, grid: &[[i8; 4]; N], indices: [usize; 8]) -> E::I {
    e.load_ints(&eight!(|n| cast::<_, u32>(grid[indices[n] % N])))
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
    |_, g| {
        let word: u16 = read(span, 34 + 2 * g);
        e.add8(octets(e, &grids::IQ1, four!(|n| index(span[2 + 4 * g + n], word, 3 * n))), e.splat8(1))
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
        Head::in_halves([odd_multiples(e, d, e.and(lanes, field)), odd_multiples(e, d, second)])
    };
    |_, g| {
        let high: u16 = read(span, 32 + 2 * g);
        let values = octets(e, &grids::IQ1, four!(|n| index(span[4 * g + n], high, 4 * n)));
        let offset_bits = e.and(e.shr_each32(e.splat32(high.into()), [3, 3, 7, 7, 11, 11, 15, 15]), e.splat32(1));
        let lowered = e.mul16(e.or(offset_bits, e.shl32(offset_bits, 16)), e.splat32(0x0202_0202));
        e.sub8(e.or(e.shl16(e.add8(values, e.splat8(1)), 3), e.splat8(2)), lowered)
    }
);

format!(IQ2_XXS: Shape::WIDE;
    |e, span| signs_and_scales(e, unit(e, span, 8.0), e.load_ints(&eight!(|g| read::<u32>(span, 6 + 8 * g))));
    |head, g| signed(e, octets(e, &grids::IQ2_XXS, four!(|n| span[2 + 8 * g + n].into())), head.words[g])
);

format!(IQ2_XS: Shape::WIDE.in_halves();
    |e, span| {
        let stored = four!(|n| e.shr16(e.widen16(&span[2 + 16 * n..]), 9));
        let words = complete_signs(e, e.narrow_to_bytes(stored));
        Head { words, ..nibble_scales(e, unit(e, span, 8.0), read(span, 66)) }
    };
    |head, g| signed(e, octets(e, &grids::IQ2_XS, four!(|n| read::<u16>(span, 2 + 8 * g + 2 * n).into())), head.words[g])
);

format!(IQ2_S: Shape::WIDE.in_halves();
    |e, span| nibble_scales(e, unit(e, span, 8.0), read(span, 74));
    |_, g| {
        let indices = four!(|n| index(span[2 + 4 * g + n], span[66 + g], 2 * n));
        signed(e, octets(e, &grids::IQ2_S, indices), read(span, 34 + 4 * g))
    }
);

format!(IQ3_XXS: Shape::WIDE;
    |e, span| signs_and_scales(e, unit(e, span, 4.0), e.load_ints(&span[66..]));
    |head, g| signed(e, quads(e, &grids::IQ3_XXS, eight!(|n| span[2 + 8 * g + n].into())), head.words[g])
);

format!(IQ3_S: Shape::around(16);
    |e, span| Head::scaled(odd_multiples(e, half(e, span, 0), spread(e, read(span, 106), 4, 4)));
    |_, g| {
        let indices = eight!(|n| index(span[2 + 8 * g + n], span[66 + g], n));
        e.add8(signed(e, quads(e, &grids::IQ3_S, indices), read(span, 74 + 4 * g)), e.splat8(16))
    }
);
