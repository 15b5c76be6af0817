//! The binary, ternary and two-bit formats.

use super::{Head, Shape, eight, format, half, plane, quads, read};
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
    |_, v| {
        let (first, low) = (&span[v % 2 * 16..], 3_u32.pow(v as u32 / 2));
        if v == 7 {
            let last = [read::<u32>(span, 48); 4];
            return digits(e, e.join_quads(first, bytemuck::bytes_of(&last)), [low, low, low, low, 1, 3, 9, 27]);
        }
        let (second, high) = if v < 2 { (first, 81) } else { (&span[32..], 3_u32.pow(v as u32 - 2)) };
        digits(e, e.join_quads(first, second), [low, low, low, low, high, high, high, high])
    }
);

format!(TQ2_0: Shape::around(1).uniform();
    |e, span| Head::scaled(half(e, span, 64));
    |_, v| plane::<E, 2, 32>(e, span, 0, v, 0)
);
