//! Filling a panel.
//!
//! A format that can be [decoded in lanes](crate::weights::lanes) is transposed first, while it is small, unless it is
//! packed. The others are
//! decoded a row at a time into staging memory, and that is transposed.

use super::record::{split_codes, unsigned_codes};
use super::scheme::{Elements, Scheme};
use crate::product::{Lookahead, Rows, SPAN};
use crate::weights::lanes::{Lanes, Transposed};
use crate::weights::{Format, Head, Spare, eight, is_packed_for, span_at, with_served};
use crate::{enter, inlined};
use bytemuck::{cast, cast_slice};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Floats, Ints, Isa};

/// The words of the longest span, as the host has it.
const SPAN_WORDS: usize = DType::Q8_0.row_bytes(SPAN) / 4;
/// The staging words for each row: those of the longest decoded one, or a transposed span and a padded copy.
pub const STAGING_WORDS: usize = 160;

pub fn fill<T: Isa, const MR: usize>(
    isa: T,
    dtype: DType,
    rows: Rows,
    staging: &mut [f32],
    panel: &mut [f32],
    lookahead: &mut Lookahead,
) {
    with_served!(T, dtype, F => fill_format::<T, F, MR>(isa, rows, staging, panel, lookahead), unreachable!());
}

#[inline(always)]
fn fill_format<T: Isa, F: Format, const MR: usize>(
    isa: T,
    rows: Rows,
    staging: &mut [f32],
    panel: &mut [f32],
    lookahead: &mut Lookahead,
) {
    let (count, depth) = (MR * T::Ints::LANES, rows.depth.min(SPAN));
    let s = isa.ints();
    if const { is_packed_for::<T::Ints, F>() } && rows.packed.is_some() {
        enter!(isa, decode_lanes::<_, F, MR, _>(inlined!(|m| rows.packed_span::<_, F>(s, m)), panel, lookahead));
    } else if const { F::IN_LANES } {
        let (len, (words, spare)) = (F::TYPE.row_bytes(depth), staging.split_at_mut(count * SPAN_WORDS));
        let reach = len.next_multiple_of(16);
        transpose::<T, MR>(isa, rows.padded(count, [len, reach], spare), reach, words, lookahead);
        let (words, count) = (&*words, inlined!(|| MR * T::Ints::LANES));
        let lanes = inlined!(|m: usize| {
            let words = &words[m * T::Ints::LANES..][..(SPAN_WORDS - 1) * count() + T::Ints::LANES];
            Transposed::<_, F>::new(s, words, count(), depth / 32)
        });
        enter!(isa, decode_lanes::<_, F, MR, _>(lanes, panel, lookahead));
    } else {
        let row_len = const { Scheme::tile(T::Ints::MULTIPLY, F::SHAPE).row().len };
        let (used, unused) = staging[..count * row_len].split_at_mut(rows.count * row_len);
        // Stale words could be subnormal, which would slow the lanes beside them.
        unused.fill(0.0);
        enter!(isa, decode_rows::<_, F>(isa.eight(), rows, used));
        lookahead.advance(Lookahead::FILL_UNITS / 2);
        let staged = Rows::plain(cast_slice(staging), 4 * row_len, depth, count);
        transpose::<T, MR>(isa, staged, 4 * row_len, panel, lookahead);
    }
}

#[inline(never)]
pub fn transpose<T: Isa, const MR: usize>(isa: T, rows: Rows, reach: usize, to: &mut [f32], lookahead: &mut Lookahead) {
    let units = Lookahead::FILL_UNITS / 2;
    enter!(isa, rows.transpose::<_, MR, 1>(isa.ints(), reach, to, (lookahead, units), inlined!(|a| [a])));
}

/// Decodes the span that `vector` gives for each vector of rows.
#[inline(always)]
fn decode_lanes<S: Ints, F: Format, const MR: usize, L: Lanes<S>>(
    vector: impl Fn(usize) -> L,
    panel: &mut [f32],
    lookahead: &mut Lookahead,
) {
    let (scheme, rows) = (const { Scheme::tile(S::MULTIPLY, F::SHAPE) }, MR * S::LANES);
    for m in 0..MR {
        let lanes = vector(m);
        let s = lanes.unit();
        let to = &mut panel[m * S::LANES..][..(scheme.row().len - 1) * rows + S::LANES];
        let take_head = inlined!(|g: usize, head: Head<S>| {
            store_head(s, scheme, &head, inlined!(|at: usize, a| s.store(a, &mut to[(at + g) * rows..])));
            if scheme.shape.factored && g == 0 {
                s.store(head.unit, &mut to[scheme.row().unit * rows..]);
            }
        });
        F::heads(lanes, take_head);
        let vector = scheme.elements.span_words() / 8;
        let take_codes = inlined!(|g: usize, codes: [S::I; 8]| {
            if g.is_multiple_of(4) {
                lookahead.advance(Lookahead::FILL_UNITS / (4 * MR));
            }
            // A group has one quad of each of two code vectors.
            let to = &mut to[(g % 4 * 2 * vector + g / 4 % 2 * 4) * rows..][..(2 * vector - 5) * rows + S::LANES];
            eight!(|j| {
                let store = inlined!(|at: usize, a| s.store_ints(a, &mut to[(at + j % 4) * rows..]));
                store_codes::<S, F>(s, j / 4, codes[j], store);
            });
        });
        F::codes_in_lanes(lanes, take_codes);
    }
}

#[inline(always)]
fn decode_rows<E: Eight, F: Format>(e: E, rows: Rows, staging: &mut [f32]) {
    let scheme = const { Scheme::tile(E::MULTIPLY, F::SHAPE) };
    let (mut spare, mut early) = (Spare::new(), <[F::Early; 4]>::default());
    for (row, to) in staging.chunks_exact_mut(scheme.row().len).enumerate() {
        if size_of::<F::Early>() > 0 && row % early.len() == 0 {
            for (row, early) in (row..rows.count).zip(&mut early) {
                *early = F::early(e, &rows.bytes[row * rows.stride..][..F::BYTES]);
            }
        }
        let (span, early) = (span_at::<F>(rows.bytes, row * rows.stride, &mut spare), &early[row % early.len()]);
        let head = F::head(e, span);
        store_head(e, scheme, &head, inlined!(|at: usize, a| e.store(a, &mut to[at..])));
        if scheme.shape.factored {
            to[scheme.row().unit] = cast::<_, [f32; 8]>(head.unit)[0];
        }
        let take = inlined!(|v, codes| {
            store_codes::<E, F>(e, v, codes, inlined!(|at: usize, a| e.store_ints(a, &mut to[at..])));
        });
        F::codes(e, span, early, &head, take);
    }
}

/// Gives `store` the scales and the biases, each after the word of a row where the first group's belongs.
#[inline(always)]
fn store_head<S: Ints>(s: S, scheme: Scheme, head: &Head<S>, mut store: impl FnMut(usize, S::F)) {
    let (shape, row) = (scheme.shape, scheme.row());
    for half in 0..=usize::from(shape.halves) {
        let low = s.and(head.multiples[half], s.splat32(0xffff));
        let multiples = if scheme.short { s.or(low, s.shl32(low, 16)) } else { low };
        store(row.scales + 8 * half, if shape.factored { cast(multiples) } else { head.scales[half] });
        if shape.biased {
            let (moved, bias) = (scheme.centre.saturating_sub(shape.codes.centre()), head.biases[half]);
            let bias = if moved == 0 { bias } else { s.mul_add(head.scales[half], s.splat(moved.into()), bias) };
            store(row.biases + 8 * half, bias);
        }
    }
}

/// Gives `store` the elements of `codes`, after the word of a row where those of code vector `v` start.
#[inline(always)]
fn store_codes<S: Ints, F: Format>(s: S, v: usize, codes: S::I, mut store: impl FnMut(usize, S::I)) {
    if const { matches!(Scheme::tile(S::MULTIPLY, F::SHAPE).elements, Elements::Words) } {
        let [even, odd] = split_codes::<S, F>(s, codes);
        store(16 * v, even);
        store(16 * v + 8, odd);
    } else {
        store(8 * v, unsigned_codes::<S, F>(s, codes));
    }
}
