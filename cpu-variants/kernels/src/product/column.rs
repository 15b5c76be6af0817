//! Encoding activations into records.

use super::plan::{Elements, Plan, centre, record};
use super::{SPAN, reduce};
use crate::weights::{Shape, eight, four};
use crate::{enter, inlined, row};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Ints, Isa, Multiply};

/// Below this, the reciprocal of a step could overflow, and the activations count as zero.
const LEAST_PEAK: f32 = 1e-33;

pub fn encode<T: Isa>(isa: T, plan: &Plan, part: &[f32], record: &mut [f32]) {
    let mut padded;
    let span: &[f32; SPAN] = if let Ok(span) = part.try_into() {
        span
    } else {
        padded = [0.0; SPAN];
        padded[..part.len()].copy_from_slice(part);
        &padded
    };
    match (plan.elements, plan.shape) {
        (Elements::Bytes, Some(shape)) if T::Ints::MULTIPLY != Multiply::Words => {
            enter!(isa, bytes(isa.eight(), shape, span, record));
        }
        (_, Some(shape)) => enter!(isa, words(isa.eight(), shape, span, record)),
        (Elements::Bf16, None) => row::encode(isa, DType::BF16, span, bytemuck::cast_slice_mut(record)),
        (_, None) => record.copy_from_slice(span),
    }
}

/// The step of each 32 values that makes the greatest `top` steps, and its reciprocal.
#[inline(always)]
fn steps<E: Eight>(e: E, x: &[f32; SPAN], top: f32) -> (E::F, [f32; 8]) {
    let peak = inlined!(|g: usize| {
        let [a, b, c, d] = four!(|n| e.abs(e.load(&x[32 * g + 8 * n..])));
        cast(e.max(e.max(a, b), e.max(c, d)))
    });
    let max = inlined!(|a, b| cast(e.max(cast(a), cast(b))));
    let pair = inlined!(|j: usize| {
        let [low, high] = e.zip128(peak(j), peak(j + 4));
        max(low, high)
    });
    let peaks = cast(reduce::quads(e, pair, max));
    let reciprocals = e.if_less(peaks, e.splat(LEAST_PEAK), e.splat(0.0), e.div(e.splat(top), peaks));
    (e.div(peaks, e.splat(top)), cast(reciprocals))
}

/// The 32 values that meet code vector `v`, rounded to steps.
#[inline(always)]
fn round<E: Eight>(e: E, x: &[f32; SPAN], v: usize, reciprocals: &[f32; 8]) -> [E::I; 4] {
    four!(|n| {
        let at = 16 * v + n / 2 * 128 + n % 2 * 8;
        e.round(e.mul(e.load(&x[at..]), e.splat(reciprocals[at / 32])))
    })
}

#[inline(always)]
fn bytes<E: Eight>(e: E, shape: Shape, x: &[f32; SPAN], record: &mut [f32]) {
    let record = &mut record[..record::CODES + Elements::Bytes.span_words()];
    let (scales, reciprocals) = steps(e, x, 127.0);
    e.store(scales, &mut record[record::SCALES..]);
    let codes = eight!(|v| e.narrow_to_bytes(round(e, x, v, &reciprocals)));
    for v in 0..8 {
        e.store_ints(codes[v], &mut record[record::CODES + 8 * v..]);
    }
    // Byte pairs are summed in the two halves of a lane, so each half needs its own offset.
    let pairs = reduce::groups(e, shape.halves, true, inlined!(|v: usize| e.mul_byte_pairs(e.splat8(1), codes[v])));
    let negated = e.splat32(u32::from(-i16::from(centre(E::MULTIPLY, shape.codes)) as u16) * 0x1_0001);
    for half in 0..2 {
        let sums = e.mul(scales, e.to_floats(reduce::widen(e, pairs[half])));
        e.store(sums, &mut record[record::SUMS + 8 * half..]);
        let short = E::MULTIPLY == Multiply::BytePairs;
        let offsets = if short { e.mul16(pairs[half], negated) } else { e.mul_words(pairs[half], negated) };
        e.store_ints(offsets, &mut record[record::OFFSETS + 8 * half..]);
    }
}

#[inline(always)]
fn words<E: Eight>(e: E, shape: Shape, x: &[f32; SPAN], record: &mut [f32]) {
    let record = &mut record[..record::CODES + Elements::Words.span_words()];
    let (scales, reciprocals) = steps(e, x, 16383.0);
    e.store(scales, &mut record[record::SCALES..]);
    let mut lane_sums = [e.splat32(0); 8];
    for v in 0..8 {
        let [a, b, c, d] = round(e, x, v, &reciprocals);
        let (first, second) = (e.narrow_to_words([a, b]), e.narrow_to_words([c, d]));
        let even = e.narrow_to_words([e.sar32(e.shl32(first, 16), 16), e.sar32(e.shl32(second, 16), 16)]);
        let odd = e.narrow_to_words([e.sar32(first, 16), e.sar32(second, 16)]);
        e.store_ints(even, &mut record[record::CODES + 16 * v..]);
        e.store_ints(odd, &mut record[record::CODES + 16 * v + 8..]);
        lane_sums[v] = reduce::widen(e, e.add16(even, odd));
    }
    let sums = reduce::groups(e, shape.halves, false, inlined!(|v: usize| lane_sums[v]));
    for half in 0..2 {
        e.store(e.mul(scales, e.to_floats(sums[half])), &mut record[record::SUMS + 8 * half..]);
    }
}

/// The even and the odd weights of a code vector, as signed words: the order that [`Elements::Words`] has.
#[inline(always)]
pub fn split_codes<E: Eight>(e: E, shape: Shape, codes: E::I) -> [E::I; 2] {
    let signed = e.sub8(codes, e.splat8(centre(Multiply::Words, shape.codes)));
    [e.sar16(e.shl16(signed, 8), 8), e.sar16(signed, 8)]
}

/// A code vector as the unsigned bytes that [`Elements::Bytes`] multiplies.
#[inline(always)]
pub fn unsigned_codes<E: Eight>(e: E, shape: Shape, codes: E::I) -> E::I {
    e.xor(codes, e.splat8(centre(Multiply::ByteQuads, shape.codes) & 128))
}
