//! The binary, ternary and two-bit formats.

use super::{Head, Shape, bits, eight, format, half, quads, read};
use crate::inlined;
use ggml_fat_simd::Eight;

/// Each byte times the power in its 32-bit lane, wrapping.
#[inline(always)]
fn times_powers<E: Eight>(e: E, bytes: E::I, powers: [u32; 8]) -> E::I {
    let (powers, odd) = (e.load_ints(&eight!(|lane| powers[lane] * 0x1_0001)), e.splat32(0xff00_ff00));
    e.or(e.and(e.mul16(bytes, powers), e.splat32(0x00ff_00ff)), e.mul16(e.and(bytes, odd), powers))
}

/// The fractions of a `TQ1_0` span, each multiplied until the digit for its place leads. They are less 128, for the
/// sake of signed comparisons, and stay so under any odd factor.
#[inline(always)]
fn fractions<E: Eight>(e: E, span: &[u8]) -> [E::I; 8] {
    let signed = inlined!(|bytes| e.xor(bytes, e.splat8(128)));
    let mut first = [signed(e.load_ints(span)); 5];
    for digit in 1..5 {
        first[digit] = e.add8(e.pin(e.add8(first[digit - 1], first[digit - 1])), first[digit - 1]);
    }
    let ([a, b, c, d, f], second) = (first, signed(e.repeat_quad(&span[32..])));
    let last = signed(e.join_quads(&span[32..], bytemuck::bytes_of(&[read::<u32>(span, 48); 4])));
    let (g, h) =
        (times_powers(e, second, [1, 1, 1, 1, 3, 3, 3, 3]), times_powers(e, second, [9, 9, 9, 9, 27, 27, 27, 27]));
    [a, b, c, d, f, g, h, times_powers(e, last, [81, 81, 81, 81, 1, 3, 9, 27])]
}

/// The leading base-3 digit of each of [`fractions`].
#[inline(always)]
fn leading_digits<E: Eight>(e: E, fractions: E::I) -> E::I {
    let above = inlined!(|limit: u8| e.pin(e.greater8(fractions, e.splat8(limit ^ 128))));
    e.sub8(e.and(above(85), e.splat8(1)), above(170))
}

format!(Q1_0: Shape::around(1);
    |e, span| Head {
        flags: quads(e, span, 2, 18),
        ..Head::scaled(e.halves_to_floats(eight!(|g| read(span, g / 4 * 18))))
    };
    |head, v| e.and(head.flagged(e, v), e.splat8(2))
);

format!(Q2_0: Shape::around(1);
    |e, span| Head::scaled(e.halves_to_floats(eight!(|g| read(span, g / 2 * 18))));
    |_, v| {
        let at = v / 4 * 18 + v % 4 * 4 + 2;
        e.crumbs([read(span, at), read(span, at + 2 * 18)])
    }
);

format!(TQ1_0: Shape::around(1).uniform();
    |e, span| Head::scaled(half(e, span, 52));
    let fractions = fractions(e, span);
    |_, v| leading_digits(e, fractions[v])
);

format!(TQ2_0: Shape::around(1).uniform();
    |e, span| Head::scaled(half(e, span, 64));
    |_, v| bits(e, e.load_ints(&span[v / 4 * 32..]), v % 4 * 2, 2, 0)
);
