//! The formats with blocks of 32 evenly spaced codes.

use super::{Head, Shape, format, half_of_each, read};
use ggml_fat_simd::Eight;

/// Five-bit codes from a word of high bits and the 16 bytes of nibbles after it.
#[inline(always)]
fn five_bits<E: Eight>(e: E, span: &[u8], at: usize) -> E::I {
    e.or(e.nibbles(&span[at + 4..]), e.place_bits(read(span, at), 4))
}

format!(Q4_0: Shape::around(8);
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, g| e.nibbles(&span[18 * g + 2..])
);

format!(Q4_1: Shape::around(0).with_bias();
    |e, span| Head { biases: [half_of_each(e, span, 2); 2], ..Head::scaled(half_of_each(e, span, 0)) };
    |_, g| e.nibbles(&span[20 * g + 4..])
);

format!(Q5_0: Shape::around(16);
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, g| five_bits(e, span, 22 * g + 2)
);

format!(Q5_1: Shape::around(16).with_bias();
    |e, span| {
        let scales = half_of_each(e, span, 0);
        Head { biases: [e.mul_add(scales, e.splat(16.0), half_of_each(e, span, 2)); 2], ..Head::scaled(scales) }
    };
    |_, g| five_bits(e, span, 24 * g + 4)
);

format!(Q8_0: Shape::WIDE;
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, g| e.load_ints(&span[34 * g + 2..])
);
