//! The dot form for quantised weights. Two streams at a time share the loads of the activations.

use super::{Arm, F, I, record};
use crate::product::{Rows, SPAN, Streams};
use crate::tuning::Tuning;
use crate::weights::{Format, four, with_format};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, prefetch};

type Record = [f32; record::LEN];

pub fn multiply<T: Arm>(isa: T, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    let records = records.as_chunks().0;
    with_format!(dtype, W => enter!(isa, one_column::<_, W>(isa, rows, streams, records, out)), unreachable!());
}

#[inline(always)]
fn one_column<T: Arm, W: Format>(isa: T, rows: Rows, streams: Streams, records: &[Record], out: &mut [f32]) {
    let (s, ahead, len) = (isa.floats(), Tuning::current().stream_ahead, W::TYPE.row_bytes(rows.depth));
    let (whole, last) = records.split_at(rows.depth / SPAN);
    // A row that ends inside a span is finished from a copy, where zeros follow it.
    let mut ends = [[0; DType::Q8_0.row_bytes(SPAN)]; 2];
    for row in 0..streams.len {
        let mut sums = [[s.splat(0.0); 2]; 2];
        for (offsets, out) in streams.offsets(rows, row).as_chunks::<2>().0.iter().zip(&mut sums) {
            let bytes = [&rows.bytes[offsets[0]..][..len], &rows.bytes[offsets[1]..][..len]];
            let is_ragged = W::TYPE.block_len() < SPAN && !last.is_empty();
            if is_ragged {
                for i in 0..2 {
                    let end = &bytes[i][whole.len() * W::BYTES..];
                    ends[i][..end.len()].copy_from_slice(end);
                }
            }
            let (mut sums, mut part, mut next) = ([s.splat(0.0); 2], (bytes, whole), is_ragged);
            loop {
                let ([first, second], records) = part;
                for ((first, second), record) in
                    first.chunks_exact(W::BYTES).zip(second.chunks_exact(W::BYTES)).zip(records)
                {
                    sums[0] = add_span::<T, W>(isa, sums[0], first, record, ahead);
                    sums[1] = add_span::<T, W>(isa, sums[1], second, record, ahead);
                }
                if !next {
                    break;
                }
                (part, next) = (([&ends[0][..], &ends[1][..]], last), false);
            }
            *out = sums;
        }
        streams.store(s.sum4(four!(|i| sums[i / 2][i % 2])), row, 0, out);
    }
}

/// Adds a span's products to the lanes of `sum`, and asks for the span that is `ahead` bytes on.
#[inline(always)]
fn add_span<T: Arm, W: Format>(isa: T, mut sum: F<T>, span: &[u8], record: &Record, ahead: usize) -> F<T> {
    let (s, e, shape) = (isa.floats(), isa.eight(), W::SHAPE);
    for line in 0..W::BYTES.div_ceil(64) {
        prefetch(span, ahead + 64 * line);
    }
    let head = W::head(e, span);
    // For each half, the products of each group.
    let mut products = [[s.splat32(0); 8]; 2];
    let take = inlined!(|v: usize, codes| {
        let codes: [I<T>; 2] = cast(e.sub8(codes, e.splat8(shape.codes.centre() - record::kept_centre(shape))));
        for quad in 0..2 {
            let at = shape.start(v, quad);
            let products = &mut products[if shape.halves { at / 16 % 2 } else { 0 }][at / 32];
            *products = s.add_products(*products, codes[quad], s.load_ints(&record[at / 4..]));
        }
    });
    W::codes(e, span, &W::early(e, span), &head, take);
    for part in 0..2 {
        let mut scaled = s.splat(0.0);
        for half in 0..=usize::from(shape.halves) {
            let (at, mut totals) = (8 * half + 4 * part, s.totals(four!(|g| products[half][4 * part + g])));
            if record::kept_centre(shape) != 0 {
                totals = s.add32(totals, s.load_ints(&record[record::OFFSETS + at..]));
            }
            let (totals, scales) = (s.to_floats(totals), cast::<_, [F<T>; 2]>(head.scales[half])[part]);
            scaled = if half == 0 { s.mul(totals, scales) } else { s.mul_add(totals, scales, scaled) };
            if shape.biased {
                sum =
                    s.mul_add(cast::<_, [F<T>; 2]>(head.biases[half])[part], s.load(&record[record::SUMS + at..]), sum);
            }
        }
        sum = s.mul_add(scaled, s.load(&record[record::STEPS + 4 * part..]), sum);
    }
    sum
}
