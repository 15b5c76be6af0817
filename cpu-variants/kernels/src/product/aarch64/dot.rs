//! The dot form for quantised weights. The streams take turns by the row.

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
    let (s, ahead, len) = (isa.floats(), Tuning::current().row_ahead, W::TYPE.row_bytes(rows.depth));
    let (whole, last) = records.split_at(rows.depth / SPAN);
    // A row that ends inside a span is finished from a copy, where zeros follow it.
    let mut end = [0; DType::Q8_0.row_bytes(SPAN)];
    for row in 0..streams.len {
        let mut sums = [s.splat(0.0); Streams::COUNT];
        for (offset, to) in streams.offsets(rows, row).into_iter().zip(&mut sums) {
            let (bytes, mut is_ragged) = (&rows.bytes[offset..][..len], W::TYPE.block_len() < SPAN && !last.is_empty());
            if is_ragged {
                end[..len % W::BYTES].copy_from_slice(&bytes[len - len % W::BYTES..]);
            }
            let (mut sum, mut part) = (s.splat(0.0), (bytes, whole));
            loop {
                for (span, record) in part.0.chunks_exact(W::BYTES).zip(part.1) {
                    sum = add_span::<T, W>(isa, sum, span, record, ahead);
                }
                if !is_ragged {
                    break;
                }
                (part, is_ragged) = ((&end[..], last), false);
            }
            *to = sum;
        }
        streams.store(s.sum4(sums), row, 0, out);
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
