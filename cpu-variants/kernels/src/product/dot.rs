//! The dot form for quantised weights. It is meant to wait for memory, not for arithmetic.

use super::column::{split_codes, unsigned_codes};
use super::plan::{Elements, Form, centre, record};
use super::{Rows, SPAN, reduce};
use crate::weights::{Codes, Format, Spare, eight, span_at, with_format};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Isa, Multiply, prefetch};

/// How far ahead weights are asked for, in bytes. Tuned on Zen 3.
pub const AHEAD: usize = 2048;

pub fn dot<T: Isa>(isa: T, dtype: DType, rows: Rows, records: &[f32], out: &mut [f32]) {
    with_format!(dtype, F => enter!(isa, each_row::<_, F>(isa.eight(), rows, records, out)), unreachable!());
}

#[inline(always)]
fn each_row<E: Eight, F: Format>(e: E, rows: Rows, records: &[f32], out: &mut [f32]) {
    let record_len = const { record::CODES + Elements::for_codes(E::MULTIPLY, F::SHAPE.codes, Form::Dot).span_words() };
    let mut spare = Spare::new();
    // A row may end inside its last span. What follows meets zero activations, but could have scales that are not finite.
    let last_groups = (rows.depth + SPAN - 1) % SPAN / 32;
    let masks = [[u32::MAX; 8], eight!(|g| if g <= last_groups { u32::MAX } else { 0 })];
    for (row, out) in out.iter_mut().enumerate() {
        let (mut at, mut sums, mut rest) = (row * rows.stride, [e.splat(0.0); 2], records);
        while let Some((record, later)) = rest.split_at_checked(record_len) {
            let span = span_at::<F>(rows.bytes, at, &mut spare);
            for line in 0..F::BYTES.div_ceil(64) {
                prefetch(span, AHEAD + 64 * line);
            }
            sums = add_span::<E, F>(e, sums, span, record, &masks[usize::from(later.is_empty())]);
            (at, rest) = (at + F::BYTES, later);
        }
        *out = e.sum(e.add(sums[0], sums[1]));
    }
}

#[inline(always)]
fn add_span<E: Eight, F: Format>(e: E, mut sums: [E::F; 2], span: &[u8], record: &[f32], mask: &[u32; 8]) -> [E::F; 2] {
    let (shape, head) = (F::SHAPE, F::head(e, span));
    // The sum of a group's centred products fits 16 bits, so it does no harm that the uncentred ones wrap.
    let short = E::MULTIPLY == Multiply::BytePairs && shape.codes != Codes::Wide;
    let products = inlined!(|g: usize| products::<E, F>(e, F::codes(e, span, &head, g), &record[record::CODES..], g));
    let totals = reduce::groups(e, shape.halves, short, products);
    let masked =
        inlined!(|x: E::F| { if F::TYPE.block_len() < SPAN { cast(e.and(cast(x), e.load_ints(mask))) } else { x } });
    for half in 0..=usize::from(shape.halves) {
        let (mut total, offsets) = (totals[half], e.load_ints(&record[record::OFFSETS + 8 * half..]));
        if E::MULTIPLY != Multiply::Words && centre(E::MULTIPLY, shape.codes) != 0 {
            total = if short { e.add16(total, offsets) } else { e.add32(total, offsets) };
        }
        let total = e.to_floats(if short { reduce::widen(e, total) } else { total });
        let scales = e.mul(masked(head.scales[half]), e.load(&record[record::SCALES..]));
        sums[half] = e.mul_add(total, scales, sums[half]);
        if shape.biased {
            let activations = e.load(&record[record::SUMS + 8 * half..]);
            sums[1 - half] = e.mul_add(masked(head.biases[half]), activations, sums[1 - half]);
        }
    }
    sums
}

/// Code vector `g` times its activations, with the products of each four weights summed in their 32-bit lane: in its
/// two halves for narrow codes in byte pairs, else in the whole.
#[inline(always)]
fn products<E: Eight, F: Format>(e: E, codes: E::I, activations: &[f32], g: usize) -> E::I {
    let x = inlined!(|vector: usize| e.load_ints(&activations[8 * vector..]));
    match (E::MULTIPLY, F::SHAPE.codes) {
        (Multiply::Words, _) => {
            let [even, odd] = split_codes(e, F::SHAPE, codes);
            e.add32(e.mul_words(even, x(2 * g)), e.mul_words(odd, x(2 * g + 1)))
        }
        (Multiply::BytePairs, Codes::Narrow(_)) => e.mul_byte_pairs(codes, x(g)),
        (Multiply::BytePairs, Codes::Wide) => {
            reduce::widen(e, e.mul_byte_pairs(e.abs8(codes), e.times_sign8(x(g), codes)))
        }
        (Multiply::ByteQuads, _) => e.add_byte_quads(e.splat32(0), unsigned_codes(e, F::SHAPE, codes), x(g)),
    }
}
