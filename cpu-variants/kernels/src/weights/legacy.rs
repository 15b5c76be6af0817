//! The formats with blocks of 32 evenly spaced codes.

use super::coding::Plane;
use super::{Head, Shape, eight, format, half_of_each, nibbles, quads, read};
use ggml_fat_simd::Eight;

/// The scales of eight blocks, with the word of high bits that each has at `at`.
#[inline(always)]
fn with_high_bits<E: Eight>(e: E, span: &[u8], at: usize) -> Head<E> {
    let flags = e.load_ints(&eight!(|g| read::<u32>(span, span.len() / 8 * g + at)));
    Head { flags, ..Head::scaled(half_of_each(e, span, 0)) }
}

format!(Q4_0: Shape::around(8);
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, v| nibbles(e, span, 2, v);
    lanes new([Plane::new(2, 4, 16), Plane::NONE], None)
    |s, w| |g| Head::scaled(w.half(18 * g))
);

format!(Q4_1: Shape::around(0).with_bias();
    |e, span| Head { biases: [half_of_each(e, span, 2); 2], ..Head::scaled(half_of_each(e, span, 0)) };
    |_, v| nibbles(e, span, 4, v);
    lanes new([Plane::new(4, 4, 16), Plane::NONE], None)
    |s, w|
    |g| Head { biases: [w.half(20 * g + 2); 2], ..Head::scaled(w.half(20 * g)) }
);

format!(Q5_0: Shape::around(16);
    |e, span| with_high_bits(e, span, 2);
    |head, v| e.or(nibbles(e, span, 6, v), e.and(head.flagged(e, v), e.splat8(16)));
    lanes new([Plane::new(6, 4, 16), Plane::new(2, 1, 1)], None)
    |s, w| |g| Head::scaled(w.half(22 * g))
);

format!(Q5_1: Shape::around(16).with_bias();
    |e, span| {
        let head = with_high_bits(e, span, 4);
        Head { biases: [e.mul_add(head.scales[0], e.splat(16.0), half_of_each(e, span, 2)); 2], ..head }
    };
    |head, v| e.or(nibbles(e, span, 8, v), e.and(head.flagged(e, v), e.splat8(16)));
    lanes new([Plane::new(8, 4, 16), Plane::new(4, 1, 1)], None)
    |s, w|
    |g| Head {
        biases: [s.mul_add(w.half(24 * g), s.splat(16.0), w.half(24 * g + 2)); 2],
        ..Head::scaled(w.half(24 * g))
    }
);

format!(Q8_0: Shape::WIDE;
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, v| quads(e, span, v / 2 * 34 + v % 2 * 16 + 2, 4 * 34);
    lanes new([Plane::new(2, 8, 32), Plane::NONE], None)
    |s, w| |g| Head::scaled(w.half(34 * g))
);
