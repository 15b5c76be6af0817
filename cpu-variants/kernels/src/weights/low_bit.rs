//! The binary, ternary and two-bit formats.

use super::{Head, Shape, eight, format, half, plane, read};
use ggml_fat_simd::Eight;

/// A base-3 digit of each byte. In each 32-bit lane, it is the one that the lane's power of three brings to the top.
#[inline(always)]
fn digits<E: Eight>(e: E, bytes: E::I, powers: [u32; 8]) -> E::I {
    let powers = e.load_ints(&eight!(|lane| powers[lane] * 0x1_0001));
    let (low, three) = (e.splat32(0x00ff_00ff), e.splat32(0x0003_0003));
    let even = e.mul16(e.and(e.mul16(bytes, powers), low), three);
    let odd = e.mul16(e.and(e.mul16(e.shr16(bytes, 8), powers), low), three);
    e.or(e.shr16(even, 8), e.and(odd, e.splat32(0xff00_ff00)))
}

format!(Q1_0: Shape::around(1);
    |e, span| Head::scaled(e.halves_to_floats(eight!(|g| read(span, g / 4 * 18))));
    |_, g| e.place_bits(read(span, g / 4 * 18 + g % 4 * 4 + 2), 1)
);

format!(Q2_0: Shape::around(1);
    |e, span| Head::scaled(e.halves_to_floats(eight!(|g| read(span, g / 2 * 18))));
    |_, g| e.crumbs(read(span, g / 2 * 18 + g % 2 * 8 + 2))
);

format!(TQ1_0: Shape::around(1);
    |e, span| Head::scaled(half(e, span, 52));
    |_, g| match g {
        ..5 => digits(e, e.load_ints(span), [3_u32.pow(g as u32); 8]),
        5 => digits(e, e.repeat_quad(&span[32..]), [1, 1, 1, 1, 3, 3, 3, 3]),
        6 => digits(e, e.repeat_quad(&span[32..]), [9, 9, 9, 9, 27, 27, 27, 27]),
        _ => {
            let [bytes, _] = e.zip128(e.repeat_quad(&span[32..]), e.splat32(read(span, 48)));
            digits(e, bytes, [81, 81, 81, 81, 1, 3, 9, 27])
        }
    }
);

format!(TQ2_0: Shape::around(1);
    |e, span| Head::scaled(half(e, span, 64));
    |_, g| plane::<E, 2>(e, span, 0, g, 0)
);
