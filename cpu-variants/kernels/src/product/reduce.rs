//! Reducing eight vectors at once, each to its own lane.

use ggml_fat_simd::Eight;

/// Combines the four 32-bit lanes of each quad of `vector(0)` to `vector(7)`. Lane `g` of the first result stands for
/// the low quad of vector `g`, and of the second for its high quad.
#[inline(always)]
pub fn quads<E: Eight>(e: E, vector: impl Fn(usize) -> E::I, combine: impl Fn(E::I, E::I) -> E::I) -> [E::I; 2] {
    // Each step is taken as soon as its operands are there, so that few registers are live.
    macro_rules! step {
        ($zip:ident, $a:expr, $b:expr) => {{
            let [low, high] = e.$zip($a, $b);
            combine(low, high)
        }};
    }
    let first = step!(zip64, step!(zip32, vector(0), vector(1)), step!(zip32, vector(2), vector(3)));
    let second = step!(zip64, step!(zip32, vector(4), vector(5)), step!(zip32, vector(6), vector(7)));
    e.zip128(first, second)
}

/// Sums each group of `vector(0)` to `vector(7)`, in 16-bit lanes if `short` and else in 32-bit ones. The groups are
/// the quads if `halves`. Otherwise they are the vectors, and only the first result counts.
#[inline(always)]
pub fn groups<E: Eight>(e: E, halves: bool, short: bool, vector: impl Fn(usize) -> E::I) -> [E::I; 2] {
    let add = crate::inlined!(|a, b| if short { e.add16(a, b) } else { e.add32(a, b) });
    let [low, high] = quads(e, vector, add);
    [if halves { low } else { add(low, high) }, high]
}

/// Adds the two signed 16-bit halves of each 32-bit lane.
#[inline(always)]
pub fn widen<S: ggml_fat_simd::Ints>(s: S, a: S::I) -> S::I {
    s.mul_words(a, s.splat32(0x1_0001))
}
