//! The dot form for quantised weights and a few columns.
//!
//! A span's codes are decoded and transposed once, so that each group has a lane, and no column has to shuffle its sums.

use super::dot::{begin, decode, group_masks, rows_of, take_turns};
use super::reduce;
use super::scheme::record;
use super::span::{self, Factors, Totals};
use crate::product::{Rows, Streams};
use crate::tuning::Tuning;
use crate::weights::{Format, Shape, Spare, eight, four, span_at, with_served};
use crate::{enter, inlined};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Ints, Isa};

/// The most columns that share the decoding of a span.
pub const COLUMNS: usize = 12;

pub fn multiply<T: Isa>(isa: T, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    // Divided inside the tier, this would keep the optimiser from stepping pointers through the columns.
    let (e, count) = (isa.eight(), out.len() / (Streams::COUNT * streams.len));
    with_served!(T, dtype, F => enter!(isa, columns::<_, F>(e, rows, streams, count, records, out)), unreachable!());
}

/// Reorders a record's codes as the weights will be. It may have two vectors for each of theirs.
pub fn reorder<T: Isa>(isa: T, shape: Shape, record: &mut [f32]) {
    let (e, codes) = (isa.eight(), &mut record[record::CODES..]);
    let apart = codes.len() / 8;
    enter!(isa, {
        for first in (0..apart).step_by(8) {
            let moved = groups_to_lanes(e, shape, eight!(|v| e.load_ints(&codes[first + apart * v..])));
            eight!(|v| e.store_ints(moved[v], &mut codes[first + apart * v..]));
        }
    });
}

/// Reorders the words of eight code vectors, so that each group lies in its scale's lane: its first half in the even
/// vectors, and its second in the odd ones.
#[inline(always)]
fn groups_to_lanes<E: Eight>(e: E, shape: Shape, vectors: [E::I; 8]) -> [E::I; 8] {
    if shape.uniform {
        return vectors;
    }
    let transposed = inlined!(|half: usize| {
        let (first, second) =
            (e.zip32(vectors[half], vectors[2 + half]), e.zip32(vectors[4 + half], vectors[6 + half]));
        [e.zip64(first[0], second[0]), e.zip64(first[1], second[1])]
    });
    let halves = [transposed(0), transposed(1)];
    eight!(|v| e.pin(halves[v % 2][v / 4][v / 2 % 2]))
}

/// Each group's sum, from codes and a record that went through [`groups_to_lanes`].
#[inline(always)]
fn by_lanes<E: Eight, F: Format>(e: E, codes: &[E::I; 8], record: &[f32]) -> [E::I; 2] {
    let mut sums = [e.splat32(0); 2];
    eight!(|v| sums[v % 2] = span::add_products::<E, F>(e, sums[v % 2], codes[v], record, v));
    if F::SHAPE.halves { sums } else { [reduce::add(e, span::scheme::<E, F>().short, sums[0], sums[1]); 2] }
}

#[inline(always)]
fn columns<E: Eight, F: Format>(e: E, rows: Rows, streams: Streams, count: usize, records: &[f32], out: &mut [f32]) {
    let ahead = Tuning::current().stream_ahead;
    let (mut spare, masks, mut early) = (Spare::new(), group_masks(rows.depth), Default::default());
    let (len, mut kept) = (span::scheme::<E, F>().record_len(), [Factors::nothing(e); Streams::COUNT]);
    let mut sums = [[e.splat(0.0); Streams::COUNT]; COLUMNS];
    let mut integers = [[[e.splat32(0); Streams::COUNT]; 2]; COLUMNS];
    let (sums, integers) = (&mut sums[..count], &mut integers[..count]);
    for row in 0..streams.len {
        let (lead, rows) = (streams.lead(rows, row, ahead), rows_of(rows, streams, row));
        let (mut rest, mut at) = (records, 0);
        while let Some((records, later)) = rest.split_at_checked(count.max(1) * len) {
            let ahead = lead.at(at);
            begin::<E, F>(e, &rows, at, &mut early);
            take_turns::<E, F>(inlined!(|i: usize| {
                let (factors, codes) = decode::<E, F>(e, span_at::<F>(rows[i], at, &mut spare), &early[i], ahead);
                kept[i] = factors.masked::<F>(e, &masks[usize::from(later.is_empty())]);
                let codes = groups_to_lanes(e, F::SHAPE, codes);
                for (record, integers) in records.chunks_exact(len).zip(&mut *integers) {
                    let groups = by_lanes::<E, F>(e, &codes, record);
                    for half in 0..=usize::from(F::SHAPE.halves) {
                        integers[half][i] = groups[half];
                    }
                }
            }));
            for ((record, [first, second]), sums) in records.chunks_exact(len).zip(&*integers).zip(&mut *sums) {
                let totals = inlined!(|i: usize| Totals::new::<F>(e, &kept[i], [first[i], second[i]], record));
                *sums = four!(|i| totals(i).add_to::<F>(e, sums[i]));
            }
            (rest, at) = (later, at + F::BYTES);
        }
        for column in 0..count {
            let sums = std::mem::replace(&mut sums[column], [e.splat(0.0); Streams::COUNT]);
            streams.store(e.sum4(sums), row, column, out);
        }
    }
}
