//! The dot form for quantised weights in 512-bit vectors, with VNNI.
//!
//! A span is four vectors in which each 16 weights have a lane, so a column costs four multiplies and one rescaling.
//! Two rows at a time share the loads of the activations.

use super::dot::rows_of;
use super::record;
use super::scheme::{self, Scheme, Steps};
use crate::product::{DotKernel, Layout, MicroKernel, Rows, SPAN, Streams};
use crate::tuning::Tuning;
use crate::weights::wide::{Wide, by_lanes, with_wide};
use crate::weights::{Format, Shape, Spare, four, span_at};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Isa, Multiply, Sixteen, prefetch};

/// The sums of more columns would not stay in registers.
const COLUMNS: usize = 8;

/// A record is four vectors of codes, then their steps, then one more. For a biased format, that is the sums of the
/// activations; for any other, what takes the weights' centre out of the products.
const STEPS: usize = 64;
const EXTRA: usize = 80;
const RECORD: usize = 96;

/// Decodes weights in the widest registers, and multiplies them along the rows by a few columns.
pub struct WideDots<T>(pub T);

impl<T: Isa<Ints: Sixteen>> MicroKernel for WideDots<T> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let beats_tiles = Tuning::current().wide_dot_columns;
        let rounding = Scheme::dot(Multiply::ByteQuads, crate::weights::shape(dtype)?).rounding();
        let layout = Layout { by_pass: true, beats_tiles, ..Layout::dot("wide-dots", rounding, COLUMNS, RECORD) };
        with_wide!(dtype, _F => Some(layout), None)
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        let (isa, scheme) = (self.0, scheme::scheme_of!(dtype, F => Scheme::dot(Multiply::ByteQuads, F::SHAPE)));
        record::padded(x, |x| {
            enter!(isa, {
                // No wide format is uniform. As constants, these spare the work on other schemes.
                let (shape, mut narrow) = (Shape { uniform: false, ..scheme.shape }, [0.0; _]);
                record::bytes(isa, &Scheme { shape, steps: Steps::Groups, ..*scheme }, x, &mut narrow);
                widen(isa.ints(), scheme.shape, scheme.centre, &narrow, record);
            });
        });
    }
}

impl<T: Isa<Ints: Sixteen>> DotKernel for WideDots<T> {
    fn multiply(&self, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
        let (isa, s, count) = (self.0, self.0.ints(), out.len() / (Streams::COUNT * streams.len));
        with_wide!(dtype, F => if count == 1 {
            enter!(isa, columns::<_, F, 4, 1>(s, rows, streams, 1, records, out));
        } else {
            enter!(isa, columns::<_, F, 2, COLUMNS>(s, rows, streams, count.clamp(2, COLUMNS), records, out));
        }, unreachable!());
    }
}

/// Gives each 16 codes of four code vectors a lane.
#[inline(always)]
fn halves_to_lanes<S: Sixteen>(s: S, vectors: [S::I; 4]) -> [S::I; 4] {
    let moved = s.transpose_quads(four!(|v| cast(vectors[v])));
    four!(|v| cast(moved[v]))
}

/// Makes a record from one of the narrow dot form.
#[inline(always)]
fn widen<S: Sixteen>(s: S, shape: Shape, centre: u8, narrow: &[f32; 104], record: &mut [f32]) {
    let (e, record) = (s.half(), &mut record[..RECORD]);
    let eight = inlined!(|at: usize| -> [f32; 8] { std::array::from_fn(|i| narrow[at + i]) });
    let pair = inlined!(|at: usize| cast(e.zip128(cast(eight(at)), cast(eight(at + 8)))));
    let codes = halves_to_lanes(s, four!(|v| pair(scheme::record::CODES + 16 * v)));
    let mut sums = s.splat32(0);
    for v in 0..4 {
        s.store_ints(codes[v], &mut record[16 * v..]);
        sums = s.add_byte_quads(sums, s.splat8(1), codes[v]);
    }
    s.store(by_lanes(s, [eight(scheme::record::SCALES); 2]), &mut record[STEPS..]);
    if shape.biased {
        let first = if shape.halves { eight(scheme::record::SUMS) } else { [0.0; 8] };
        s.store(by_lanes(s, [first, eight(scheme::record::SUMS + 8)]), &mut record[EXTRA..]);
    } else {
        s.store_ints(s.mul_words(sums, s.splat32((-i16::from(centre) as u16).into())), &mut record[EXTRA..]);
    }
}

/// A decoded span.
struct Span<S: Sixteen> {
    codes: [S::I; 4],
    scales: S::F,
    biases: S::F,
}

impl<S: Sixteen> Span<S> {
    /// Decodes `span`, and asks for the one that is `ahead` bytes on.
    #[inline(always)]
    fn decode<F: Wide>(s: S, span: &[u8], ahead: usize) -> Self {
        for line in 0..F::BYTES.div_ceil(64) {
            prefetch(span, ahead.wrapping_add(64 * line));
        }
        let [scales, biases] = F::factors(s, span);
        Self { codes: halves_to_lanes(s, four!(|v| s.pin(F::vector(s, span, v)))), scales, biases }
    }

    /// With zeros for the lanes that `mask` leaves out. They meet zero activations, but may not be finite.
    #[inline(always)]
    fn masked(self, s: S, mask: S::I) -> Self {
        Self { scales: cast(s.and(cast(self.scales), mask)), biases: cast(s.and(cast(self.biases), mask)), ..self }
    }

    /// Adds the product with a record to `sum`.
    #[inline(always)]
    fn add_to<F: Format>(&self, s: S, record: &[f32], sum: S::F) -> S::F {
        let mut total = if const { F::SHAPE.biased } { s.splat32(0) } else { s.load_ints(&record[EXTRA..]) };
        for v in 0..4 {
            total = s.add_byte_quads(total, self.codes[v], s.load_ints(&record[16 * v..]));
        }
        let sum = if const { F::SHAPE.biased } { s.mul_add(self.biases, s.load(&record[EXTRA..]), sum) } else { sum };
        s.mul_add(s.to_floats(total), s.mul(self.scales, s.load(&record[STEPS..])), sum)
    }
}

/// `count` columns, which are at most `N`. So many streams as `R` take turns by the span, and then the others do.
#[inline(always)]
fn columns<S: Sixteen, F: Wide, const R: usize, const N: usize>(
    s: S,
    rows: Rows,
    streams: Streams,
    count: usize,
    records: &[f32],
    out: &mut [f32],
) {
    let (ahead, whole, last_groups) = (Tuning::current().stream_ahead, rows.depth / SPAN, rows.depth % SPAN / 32);
    let (records, last_records) = records.split_at(whole * count * RECORD);
    let used = cast([std::array::from_fn::<_, 8, _>(|g| if g < last_groups { u32::MAX } else { 0 }); 2]);
    let (mask, mut spare) = (cast(by_lanes(s, used)), Spare::new());
    let add_pair = inlined!(|sums: &mut [[S::F; R]; N], first: usize, pair: [Span<S>; 2], records: &[f32]| {
        let records = &records[..count * RECORD];
        for n in 0..N {
            if n >= count {
                break;
            }
            for i in 0..2 {
                sums[n][first + i] = pair[i].add_to::<F>(s, &records[n * RECORD..][..RECORD], sums[n][first + i]);
            }
        }
    });
    let mut finished = [[s.splat(0.0); Streams::COUNT]; N];
    for row in 0..streams.len {
        let lead = streams.lead(rows, row, ahead);
        for (turn, rows) in rows_of(rows, streams, row).as_chunks::<R>().0.iter().enumerate() {
            let (mut parts, mut sums) = (*rows, [[s.splat(0.0); R]; N]);
            for part in &mut parts {
                *part = &part[..whole * F::BYTES];
            }
            let (mut rest, mut at) = (records, 0);
            while at + F::BYTES <= whole * F::BYTES {
                let (records, later) = rest.split_at(count * RECORD);
                let span = inlined!(|i: usize| Span::decode::<F>(s, &parts[i % R][at..at + F::BYTES], lead.at(at)));
                add_pair(&mut sums, 0, [span(0), span(1)], records);
                if const { R > 2 } {
                    add_pair(&mut sums, 2, [span(2), span(3)], records);
                }
                (rest, at) = (later, at + F::BYTES);
            }
            if const { F::TYPE.block_len() < SPAN } && last_groups > 0 {
                let mut span = inlined!(|i: usize| {
                    Span::decode::<F>(s, span_at::<F>(rows[i % R], at, &mut spare), lead.at(at)).masked(s, mask)
                });
                add_pair(&mut sums, 0, [span(0), span(1)], last_records);
                if const { R > 2 } {
                    add_pair(&mut sums, 2, [span(2), span(3)], last_records);
                }
            }
            for n in 0..N {
                if n < count {
                    finished[n][turn * R..][..R].copy_from_slice(&sums[n]);
                }
            }
        }
        for (column, &sums) in finished[..count].iter().enumerate() {
            streams.store(s.sum4(sums), row, column, out);
        }
    }
}
