//! Reducing the vectors of a span, each group of weights to its own lane.

use crate::inlined;
use ggml_fat_simd::{Eight, Ints};

/// Adds 16-bit lanes if `short`, and else 32-bit ones.
#[inline(always)]
pub fn add<S: Ints>(s: S, short: bool, a: S::I, b: S::I) -> S::I {
    if short { s.add16(a, b) } else { s.add32(a, b) }
}

/// Combines the four 32-bit lanes of each quad of `vector(j)` into lane `j` of that quad, for `j` below 4.
#[inline(always)]
pub fn quads<E: Eight>(e: E, vector: impl Fn(usize) -> E::I, combine: impl Fn(E::I, E::I) -> E::I) -> E::I {
    // Each step is taken as soon as its operands are there, so that few registers are live.
    macro_rules! step {
        ($zip:ident, $a:expr, $b:expr) => {{
            let [low, high] = e.$zip($a, $b);
            combine(low, high)
        }};
    }
    step!(zip64, step!(zip32, vector(0), vector(1)), step!(zip32, vector(2), vector(3)))
}

/// Sums eight vectors, which are ordered as codes are, by groups, which are ordered as scales are. The sums are in
/// 16-bit lanes if `short`, and else in 32-bit ones.
#[inline(always)]
pub fn groups<E: Eight>(e: E, halves: bool, short: bool, vector: impl Fn(usize) -> E::I) -> [E::I; 2] {
    let add = inlined!(|a, b| add(e, short, a, b));
    if halves {
        [quads(e, inlined!(|j| vector(2 * j)), add), quads(e, inlined!(|j| vector(2 * j + 1)), add)]
    } else {
        [quads(e, inlined!(|j| add(vector(2 * j), vector(2 * j + 1))), add); 2]
    }
}

/// Sums eight vectors lane by lane, in 16 bits if `short`.
#[inline(always)]
pub fn all<E: Eight>(e: E, short: bool, [a, b, c, d, f, g, h, i]: [E::I; 8]) -> E::I {
    let add = inlined!(|a, b| add(e, short, a, b));
    add(add(add(a, b), add(c, d)), add(add(f, g), add(h, i)))
}

/// Adds the two signed 16-bit halves of each 32-bit lane.
#[inline(always)]
pub fn widen<S: Ints>(s: S, a: S::I) -> S::I {
    s.mul_words(a, s.splat32(0x1_0001))
}
