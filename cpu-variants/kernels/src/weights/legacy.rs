//! The formats with blocks of 32 evenly spaced codes.

use super::lanes::Lanes;
use super::{Head, Shape, bits, eight, format, half_of_each, nibbles, quads, read};
use crate::inlined;
use ggml_fat_simd::{Eight, Ints};

/// The scales of eight blocks, with the word of high bits that each has at `at`.
#[inline(always)]
fn with_high_bits<E: Eight>(e: E, span: &[u8], at: usize) -> Head<E> {
    let flags = e.load_ints(&eight!(|g| read::<u32>(span, span.len() / 8 * g + at)));
    Head { flags, ..Head::scaled(half_of_each(e, span, 0)) }
}

/// In lanes, word `j` of the codes of a block that has a word of high bits at `at`, and then its nibbles.
#[inline(always)]
fn five_bits<S: Ints>(w: Lanes<S>, at: usize, j: usize) -> S::I {
    let s = w.unit();
    let exchange = inlined!(|a, mask: u32, apart: i32| {
        let differing = s.and(s.xor(a, s.shr32(a, apart)), s.splat32(mask));
        s.xor(s.xor(a, differing), s.shl32(differing, apart))
    });
    // Bit `4 * j + b` goes to byte `b`. This is the same for each `j`, so it is computed once.
    let by_byte = exchange(exchange(w.word(at), 0xcccc, 14), 0xaa_00aa, 7);
    s.or(w.nibbles(at + 4, j), bits(s, by_byte, j % 2 * 4 + j / 2, 1, 4))
}

format!(Q4_0: Shape::around(8);
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, v| nibbles(e, span, 2, v);
    lanes |s, w| |g| Head::scaled(w.half(18 * g)); |j| w.nibbles(18 * g + 2, j)
);

format!(Q4_1: Shape::around(0).with_bias();
    |e, span| Head { biases: [half_of_each(e, span, 2); 2], ..Head::scaled(half_of_each(e, span, 0)) };
    |_, v| nibbles(e, span, 4, v);
    lanes |s, w|
    |g| Head { biases: [w.half(20 * g + 2); 2], ..Head::scaled(w.half(20 * g)) };
    |j| w.nibbles(20 * g + 4, j)
);

format!(Q5_0: Shape::around(16);
    |e, span| with_high_bits(e, span, 2);
    |head, v| e.or(nibbles(e, span, 6, v), e.and(head.flagged(e, v), e.splat8(16)));
    lanes |s, w| |g| Head::scaled(w.half(22 * g)); |j| five_bits(w, 22 * g + 2, j)
);

format!(Q5_1: Shape::around(16).with_bias();
    |e, span| {
        let head = with_high_bits(e, span, 4);
        Head { biases: [e.mul_add(head.scales[0], e.splat(16.0), half_of_each(e, span, 2)); 2], ..head }
    };
    |head, v| e.or(nibbles(e, span, 8, v), e.and(head.flagged(e, v), e.splat8(16)));
    lanes |s, w|
    |g| Head {
        biases: [s.mul_add(w.half(24 * g), s.splat(16.0), w.half(24 * g + 2)); 2],
        ..Head::scaled(w.half(24 * g))
    };
    |j| five_bits(w, 24 * g + 4, j)
);

format!(Q8_0: Shape::WIDE;
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, v| quads(e, span, v / 2 * 34 + v % 2 * 16 + 2, 4 * 34);
    lanes |s, w| |g| Head::scaled(w.half(34 * g)); |j| w.word(34 * g + 2 + 4 * j)
);
