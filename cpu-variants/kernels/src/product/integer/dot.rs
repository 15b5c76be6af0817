//! The dot form for quantised weights: the walk along four streams of rows.
//!
//! A core's scheduler holds only a few dozen vector instructions, and those that wait for operands keep others out. So
//! work goes through each stage whole, and a stage is put off until what it needs has long been computed.

use super::span::{self, Factors, Totals};
use crate::product::{Rows, SPAN, Streams};
use crate::tuning::Tuning;
use crate::weights::{Format, Spare, eight, four, span_at, with_served};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Isa, prefetch};
use std::hint::black_box;

pub fn multiply<T: Isa>(isa: T, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    with_served!(T, dtype, F => enter!(isa, one_column::<_, F>(isa.eight(), rows, streams, records, out)), unreachable!());
}

/// The groups in use: of any span but a row's last, and of that one.
#[inline(always)]
pub fn group_masks(depth: usize) -> [[u32; 8]; 2] {
    let last_groups = (depth + SPAN - 1) % SPAN / 32;
    [[u32::MAX; 8], eight!(|g| if g <= last_groups { u32::MAX } else { 0 })]
}

/// Decodes a span, and asks for the one that is `ahead` bytes on.
#[inline(always)]
pub fn decode<E: Eight, F: Format>(e: E, span: &[u8], early: &F::Early, ahead: usize) -> (Factors<E>, [E::I; 8]) {
    for line in 0..F::BYTES.div_ceil(64) {
        prefetch(span, ahead.wrapping_add(64 * line));
    }
    let head = F::head(e, span);
    let codes = F::codes(e, span, early, &head, inlined!(|_, codes| e.pin(codes)));
    (Factors::of(&head), codes)
}

/// Each stream's row number `row`, and all that follows it.
#[inline(always)]
pub fn rows_of(rows: Rows<'_>, streams: Streams, row: usize) -> [&[u8]; Streams::COUNT] {
    let offsets = streams.offsets(rows, row);
    four!(|i| &rows.bytes[offsets[i]..])
}

/// Does the early work on each row's span at byte `at`.
#[inline(always)]
pub fn begin<E: Eight, F: Format>(
    e: E,
    rows: &[&[u8]; Streams::COUNT],
    at: usize,
    early: &mut [F::Early; Streams::COUNT],
) {
    if size_of::<F::Early>() > 0 {
        for i in 0..Streams::COUNT {
            early[i] = F::early(e, &rows[i][at..at + F::BYTES]);
        }
    }
}

/// Streams that wait for memory get instructions of their own: with loads that hop between the streams, Zen 5 reads at
/// half the speed. For those that wait for arithmetic, a loop is faster.
const fn turns_are_written_out<E: Eight, F: Format>() -> bool {
    E::IS_WHOLE && F::BYTES > SPAN / 2
}

/// Calls `turn` for each stream.
#[inline(always)]
pub fn take_turns<E: Eight, F: Format>(mut turn: impl FnMut(usize)) {
    if const { turns_are_written_out::<E, F>() } {
        four!(|i| turn(i));
    } else {
        for i in 0..Streams::COUNT {
            turn(i);
        }
    }
}

/// The streams take turns by the span. With all but the densest formats, this waits for memory, not for arithmetic.
#[inline(always)]
fn one_column<E: Eight, F: Format>(e: E, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    if const { F::SHAPE.uniform } {
        return whole_rows::<E, F>(e, rows, streams, records, out);
    }
    let ahead = Tuning::current().stream_ahead;
    let (mut spare, masks, mut early) = (Spare::new(), group_masks(rows.depth), Default::default());
    for row in 0..streams.len {
        let (lead, rows) = (streams.lead(rows, row, ahead), rows_of(rows, streams, row));
        let (mut sums, mut rest, mut at) = ([e.splat(0.0); Streams::COUNT], records, 0);
        let mut waiting = Totals::<E>::nothing(e);
        while let Some((record, later)) = rest.split_at_checked(span::scheme::<E, F>().record_len()) {
            let ahead = lead.at(at);
            begin::<E, F>(e, &rows, at, &mut early);
            take_turns::<E, F>(inlined!(|i: usize| {
                // Otherwise the optimiser loads the record once for all turns, and spills it.
                let record =
                    if const { turns_are_written_out::<E, F>() } { &black_box(record)[..record.len()] } else { record };
                let (factors, codes) = decode::<E, F>(e, span_at::<F>(rows[i], at, &mut spare), &early[i], ahead);
                let products = eight!(|v| e.pin(span::products::<E, F>(e, codes[v], record, v)));
                sums[i] = waiting.add_to::<F>(e, sums[i]);
                if const { turns_are_written_out::<E, F>() } {
                    sums[i] = cast(e.pin(cast(sums[i])));
                }
                let factors = factors.masked::<F>(e, &masks[usize::from(later.is_empty())]);
                waiting = Totals::new::<F>(e, &factors, span::by_groups::<E, F>(e, products), record);
                if const { turns_are_written_out::<E, F>() } {
                    waiting.pin::<F>(e);
                }
            }));
            (rest, at) = (later, at + F::BYTES);
        }
        // Each sum was added to in the turn of the stream after its own.
        streams.store(e.sum4([sums[1], sums[2], sums[3], waiting.add_to::<F>(e, sums[0])]), row, 0, out);
    }
}

/// One column, with the streams taking turns by the row: a uniform span is too little work to pay for a turn.
#[inline(always)]
fn whole_rows<E: Eight, F: Format>(e: E, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
    let ahead = Tuning::current().row_ahead;
    for row in 0..streams.len {
        let mut sums = [e.splat(0.0); Streams::COUNT];
        for (bytes, to) in rows_of(rows, streams, row).into_iter().zip(&mut sums) {
            let (mut sum, mut waiting) = (e.splat(0.0), Totals::<E>::nothing(e));
            let records = records.chunks_exact(span::scheme::<E, F>().record_len());
            for (span, record) in bytes[..records.len() * F::BYTES].chunks_exact(F::BYTES).zip(records) {
                let (factors, codes) = decode::<E, F>(e, span, &F::early(e, span), ahead);
                let products = eight!(|v| e.pin(span::products::<E, F>(e, codes[v], record, v)));
                sum = waiting.add_to::<F>(e, sum);
                waiting = Totals::new::<F>(e, &factors, span::by_groups::<E, F>(e, products), record);
            }
            *to = waiting.add_to::<F>(e, sum);
        }
        streams.store(e.sum4(sums), row, 0, out);
    }
}
