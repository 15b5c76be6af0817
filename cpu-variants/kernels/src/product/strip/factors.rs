//! A span's heads, decoded once for all the passes over its strip.

use super::pairs_minimums;
use crate::weights::coding::STRIP;
use crate::weights::lanes::Packed;
use crate::weights::{Format, Head, SPAN, Shape};
use crate::{enter, inlined};
use ggml_fat_simd::{Floats, Ints, Isa};

/// The groups of a span that have a scale.
pub const fn scales(shape: Shape) -> usize {
    if shape.halves { 16 } else { 8 }
}

/// The floats of a span's factors, for each row: its scales, then any biases. Those of second halves follow all the first.
/// [Paired minimums](pairs_minimums) take the first half of the biases' place, and their unit follows.
pub const fn row_len(shape: Shape) -> usize {
    scales(shape) * if shape.biased { 2 } else { 1 }
}

/// Factor `at` of each row of a strip.
#[inline(always)]
pub fn load<S: Floats>(s: S, factors: &[f32], at: usize) -> [S::F; STRIP] {
    crate::tile::load(s, &factors[at * STRIP * S::LANES..])
}

/// Decodes the heads that start `span`. Those of groups that it lacks are arbitrary.
#[inline(never)]
pub fn decode<T: Isa, F: Format>(isa: T, span: &[u8], factors: &mut [f32]) {
    enter!(isa, {
        let (s, factors) = (isa.ints(), &mut factors[..const { row_len(F::SHAPE) } * STRIP * T::Ints::LANES]);
        vector::<_, F>(s, span, 0, factors);
        vector::<_, F>(s, span, 1, factors);
    });
}

#[inline(always)]
fn vector<S: Ints, F: Format>(s: S, span: &[u8], m: usize, factors: &mut [f32]) {
    let (scales, mut waiting) = (const { scales(F::SHAPE) }, s.splat32(0));
    let place = inlined!(|at: usize| (at * STRIP + m) * S::LANES);
    let take = inlined!(|g: usize, head: Head<S>| {
        for half in 0..=usize::from(F::SHAPE.halves) {
            s.store(head.scales[half], &mut factors[place(8 * half + g)..]);
            if const { pairs_minimums::<S>(F::SHAPE) } {
                let index = g * scales / 8 + half;
                if index % 2 == 1 {
                    let pair = s.or(waiting, s.shl32(head.minimums[half], 16));
                    s.store_ints(pair, &mut factors[place(scales + index / 2)..]);
                }
                if index == 0 {
                    s.store(head.minimum_unit, &mut factors[place(scales + scales / 2)..]);
                }
                waiting = head.minimums[half];
            } else if F::SHAPE.biased {
                s.store(head.biases[half], &mut factors[place(scales + 8 * half + g)..]);
            }
        }
    });
    let is_whole = F::CODES.block_len == SPAN;
    F::heads(if is_whole { Packed::<S, F>::new(s, span, m, 8) } else { Packed::heads(s, span, m) }, take);
}
