//! The dot form for quantised weights. It is meant to wait for memory, not for arithmetic.

use super::column::{split_codes, unsigned_codes};
use super::plan::{Elements, Form, centre, record};
use super::{Rows, SPAN, Streams, reduce};
use crate::weights::{Codes, Format, Head, Spare, eight, span_at, with_format};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Isa, Multiply, prefetch};

/// How far ahead each stream is prefetched, in bytes. Tuned on Zen 3.
pub const AHEAD: usize = 768;

/// The most columns that share the decoding of a span.
pub const COLUMNS: usize = 6;

pub fn dot<T: Isa>(isa: T, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    let e = isa.eight();
    if out.len() == Streams::COUNT * streams.len {
        with_format!(dtype, F => enter!(isa, one_column::<_, F>(e, rows, streams, records, out)), unreachable!());
    } else {
        with_format!(dtype, F => enter!(isa, columns::<_, F>(e, rows, streams, records, out)), unreachable!());
    }
}

#[inline(always)]
const fn record_len<E: Eight, F: Format>() -> usize {
    record::CODES + Elements::for_codes(E::MULTIPLY, F::SHAPE.codes, Form::Dot).span_words()
}

/// The groups in use: of any span but a row's last, and of that one. A row may end inside it. What follows meets zero
/// activations, but its scales may not be finite.
#[inline(always)]
fn group_masks(depth: usize) -> [[u32; 8]; 2] {
    let last_groups = (depth + SPAN - 1) % SPAN / 32;
    [[u32::MAX; 8], eight!(|g| if g <= last_groups { u32::MAX } else { 0 })]
}

/// Decodes the span at byte `at`, and asks for what its stream will need next.
#[inline(always)]
fn decode<E: Eight, F: Format>(e: E, rows: Rows, at: usize, spare: &mut Spare) -> (Head<E>, [E::I; 8]) {
    let span = span_at::<F>(rows.bytes, at, spare);
    for line in 0..F::BYTES.div_ceil(64) {
        prefetch(span, AHEAD + 64 * line);
    }
    let head = F::head(e, span);
    let codes = eight!(|v| e.pin(F::codes(e, span, &head, v)));
    (head, codes)
}

/// `head` with zeros for the groups that `mask` leaves out.
#[inline(always)]
fn masked<E: Eight, F: Format>(e: E, mut head: Head<E>, mask: &[u32; 8]) -> Head<E> {
    if F::TYPE.block_len() < SPAN {
        let masked = inlined!(|[a, b]: [E::F; 2]| {
            [cast(e.and(cast(a), e.load_ints(mask))), cast(e.and(cast(b), e.load_ints(mask)))]
        });
        (head.scales, head.biases) = (masked(head.scales), masked(head.biases));
    }
    head
}

#[inline(always)]
fn one_column<E: Eight, F: Format>(e: E, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    let (mut spare, masks) = (Spare::new(), group_masks(rows.depth));
    for row in 0..streams.len {
        let offsets = streams.offsets(rows, row);
        let (mut sums, mut rest, mut at) = ([e.splat(0.0); Streams::COUNT], records, 0);
        let mut waiting = Waiting::<E>::nothing(e);
        while let Some((record, later)) = rest.split_at_checked(record_len::<E, F>()) {
            for i in 0..Streams::COUNT {
                let (head, codes) = decode::<E, F>(e, rows, offsets[i] + at, &mut spare);
                let products = eight!(|v| e.pin(products::<E, F>(e, codes[v], &record[record::CODES..], v)));
                sums[i] = waiting.add_to::<F>(e, sums[i]);
                let head = masked::<E, F>(e, head, &masks[usize::from(later.is_empty())]);
                waiting = Waiting::new::<F>(e, &head, products, record);
            }
            (rest, at) = (later, at + F::BYTES);
        }
        // Each sum was added to in the turn of the stream after its own.
        streams.store(e.sum4([sums[1], sums[2], sums[3], waiting.add_to::<F>(e, sums[0])]), row, 0, out);
    }
}

#[inline(always)]
fn columns<E: Eight, F: Format>(e: E, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    let (mut spare, masks) = (Spare::new(), group_masks(rows.depth));
    let (spans, count) = (rows.depth.div_ceil(SPAN), out.len() / (Streams::COUNT * streams.len));
    let (len, mut sums) = (record_len::<E, F>(), [[e.splat(0.0); Streams::COUNT]; COLUMNS]);
    let sums = &mut sums[..count];
    for row in 0..streams.len {
        let offsets = streams.offsets(rows, row);
        for span in 0..spans {
            let mut now = [records; COLUMNS];
            for column in 0..count {
                now[column] = &records[(column * spans + span) * len..];
            }
            for i in 0..Streams::COUNT {
                let (head, codes) = decode::<E, F>(e, rows, offsets[i] + span * F::BYTES, &mut spare);
                let head = masked::<E, F>(e, head, &masks[usize::from(span + 1 == spans)]);
                for column in 0..count {
                    let record = &now[column][..len];
                    let products = eight!(|v| products::<E, F>(e, codes[v], &record[record::CODES..], v));
                    sums[column][i] = Waiting::new::<F>(e, &head, products, record).add_to::<F>(e, sums[column][i]);
                }
            }
        }
        for column in 0..count {
            let sums = std::mem::replace(&mut sums[column], [e.splat(0.0); Streams::COUNT]);
            streams.store(e.sum4(sums), row, column, out);
        }
    }
}

/// A span's integer sums, and what makes floats of them.
///
/// A core's scheduler holds only a few dozen vector instructions, and those that wait for operands keep others out. So
/// a span goes through each stage whole, and its last stage is put off until the next span has been multiplied.
struct Waiting<E: Eight> {
    totals: [E::I; 2],
    scales: [E::F; 2],
    /// The part of the result that the biases make.
    biased: E::F,
}

impl<E: Eight> Waiting<E> {
    /// Whether groups are summed in 16 bits. A centred sum fits, so it does no harm that the uncentred one wraps.
    #[inline(always)]
    fn is_short<F: Format>() -> bool {
        E::MULTIPLY == Multiply::BytePairs && F::SHAPE.codes != Codes::Wide
    }

    #[inline(always)]
    fn nothing(e: E) -> Self {
        Self { totals: [e.splat32(0); 2], scales: [e.splat(0.0); 2], biased: e.splat(0.0) }
    }

    #[inline(always)]
    fn new<F: Format>(e: E, head: &Head<E>, products: [E::I; 8], record: &[f32]) -> Self {
        let (shape, short) = (F::SHAPE, Self::is_short::<F>());
        let totals = if shape.uniform {
            [reduce::all(e, short, products); 2]
        } else {
            reduce::groups(e, shape.halves, short, inlined!(|v: usize| products[v]))
        };
        let mut new = Self { totals, ..Self::nothing(e) };
        for half in 0..=usize::from(shape.halves) {
            if E::MULTIPLY != Multiply::Words && centre(E::MULTIPLY, shape.codes) != 0 {
                let (total, offsets) = (new.totals[half], e.load_ints(&record[record::OFFSETS + 8 * half..]));
                new.totals[half] = if short { e.add16(total, offsets) } else { e.add32(total, offsets) };
            }
            new.scales[half] = e.mul(head.scales[half], e.load(&record[record::SCALES..]));
            if shape.biased {
                let (biases, activations) = (head.biases[half], e.load(&record[record::SUMS + 8 * half..]));
                new.biased =
                    if half == 0 { e.mul(biases, activations) } else { e.mul_add(biases, activations, new.biased) };
            }
        }
        new
    }

    #[inline(always)]
    fn add_to<F: Format>(&self, e: E, mut sum: E::F) -> E::F {
        if F::SHAPE.biased {
            sum = e.add(sum, self.biased);
        }
        for half in 0..=usize::from(F::SHAPE.halves) {
            let total = if Self::is_short::<F>() { reduce::widen(e, self.totals[half]) } else { self.totals[half] };
            sum = e.mul_add(e.to_floats(total), self.scales[half], sum);
        }
        sum
    }
}

/// Code vector `v` times its activations, with the products of each four weights summed in their 32-bit lane: in its
/// two halves for narrow codes in byte pairs, else in the whole.
#[inline(always)]
fn products<E: Eight, F: Format>(e: E, codes: E::I, activations: &[f32], v: usize) -> E::I {
    let x = inlined!(|vector: usize| e.load_ints(&activations[8 * vector..]));
    match (E::MULTIPLY, F::SHAPE.codes) {
        (Multiply::Words, _) => {
            let [even, odd] = split_codes(e, F::SHAPE, codes);
            e.add32(e.mul_words(even, x(2 * v)), e.mul_words(odd, x(2 * v + 1)))
        }
        (Multiply::BytePairs, Codes::Narrow(_)) => e.mul_byte_pairs(codes, x(v)),
        (Multiply::BytePairs, Codes::Wide) => {
            reduce::widen(e, e.mul_byte_pairs(e.abs8(codes), e.times_sign8(x(v), codes)))
        }
        (Multiply::ByteQuads, _) => e.add_byte_quads(e.splat32(0), unsigned_codes(e, F::SHAPE, codes), x(v)),
    }
}
