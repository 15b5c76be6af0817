//! Encoding activations into records. Places count 32-bit words. Sums and offsets are ordered as a span's scales are.

use super::{Arm, F};
use crate::product::integer::record::{gains, padded};
use crate::weights::{Codes, SPAN, Shape, eight, four};
use crate::{enter, inlined};
use ggml_fat_simd::{Floats, Ints};

/// Eight floats: the step of each 32 codes. The codes come first, in their own order.
pub const STEPS: usize = SPAN / 4;
/// A float for each group: the sum of its activations, which multiplies the weights' bias.
pub const SUMS: usize = STEPS + 8;
/// An integer for each group: what takes the [`kept_centre`] out of its products.
pub const OFFSETS: usize = SUMS + 16;
pub const LEN: usize = OFFSETS + 16;

/// The centre that the dot form leaves in codes. It can where they read the same as signed bytes.
#[inline(always)]
pub const fn kept_centre(shape: Shape) -> u8 {
    if let Codes::Narrow(centre @ ..64) = shape.codes { centre } else { 0 }
}

pub fn encode<T: Arm>(isa: T, shape: Shape, part: &[f32], record: &mut [f32]) {
    padded(part, |span| enter!(isa, whole(isa, shape, span, &mut record[..LEN])));
}

#[inline(always)]
fn whole<T: Arm>(isa: T, shape: Shape, x: &[f32; SPAN], record: &mut [f32]) {
    let s = isa.floats();
    let mut peaks = [s.splat(0.0); 2];
    for (x, peaks) in x.as_chunks::<128>().0.iter().zip(&mut peaks) {
        *peaks = s.peaks(four!(|g| eight!(|i| s.load(&x[32 * g + 4 * i..]))));
    }
    if shape.factored {
        peaks = [s.splat(s.greatest(s.peaks([eight!(|i| peaks[i % 2]); 4]))); 2];
    }
    for (part, x) in x.as_chunks::<128>().0.iter().enumerate() {
        let (peaks, most) = (peaks[part], s.splat(127.0));
        let [boosts, gains] = gains(s, peaks, most);
        let [boosts, gains]: [[F<T>; 4]; 2] = [s.lanes(boosts), s.lanes(gains)];
        let codes =
            eight!(|i| s
                .round_to_bytes(four!(|n| s.mul(s.mul(s.load(&x[16 * i + 4 * n..]), boosts[i / 2]), gains[i / 2]))));
        eight!(|i| s.store_ints(codes[i], &mut record[32 * part + 4 * i..]));
        let steps = s.div(peaks, most);
        s.store(steps, &mut record[STEPS + 4 * part..]);
        let half = inlined!(|half: usize| s.byte_totals(four!(|g| codes[2 * g + half])));
        let (first, second) = (half(0), half(1));
        let totals = [if shape.halves { first } else { s.add32(first, second) }, second];
        for half in 0..2 {
            let (at, centre) = (8 * half + 4 * part, u32::from(kept_centre(shape)));
            s.store(s.mul(s.to_floats(totals[half]), steps), &mut record[SUMS + at..]);
            let offsets = s.mul_add32(totals[half], s.splat32(centre.wrapping_neg()), s.splat32(0));
            s.store_ints(offsets, &mut record[OFFSETS + at..]);
        }
    }
}
