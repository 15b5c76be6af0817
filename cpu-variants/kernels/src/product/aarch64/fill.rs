//! Filling a panel, four rows at a time.
//!
//! A format that can be [decoded in lanes](crate::weights::lanes) is transposed first, unless it is packed. The others
//! are decoded a row at a time, and that is transposed.

use super::strip::{FLOAT_ZERO, STRIPS, Strip, lift, runs_on};
use super::{Arm, F, I};
use crate::product::{Lookahead, Rows, SPAN};
use crate::weights::lanes::{Lanes, Transposed};
use crate::weights::{Format, Head, Shape, eight, four, with_format};
use crate::{enter, inlined};
use bytemuck::{cast, cast_slice};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Neon};

/// Where a decoded row has its scales, and its biases, in words. The codes come first.
const SCALES: usize = SPAN / 4;
const BIASES: usize = SCALES + 16;
/// The words of a decoded row, which is longer than any span.
const ROW: usize = BIASES + 16;
/// The staging words for each row of a panel: a padded copy, and a share of four rows before and after transposing.
pub const STAGING_WORDS: usize = 2 * ROW;

pub fn fill<T: Arm, const V: usize>(
    isa: T,
    dtype: DType,
    rows: Rows,
    staging: &mut [f32],
    panel: &mut [f32],
    lookahead: &mut Lookahead,
) {
    let (strip, depth) = (Strip::new::<T>(V, super::shape_of(dtype)), rows.depth.min(SPAN));
    let (words, staging) = staging.split_first_chunk_mut().expect("staging has room for eight rows");
    let (decoded, spare) = staging.split_first_chunk_mut().expect("staging has room for eight rows");
    let (len, count) = (dtype.row_bytes(depth), STRIPS * strip.rows);
    let in_lanes = with_format!(dtype, W => W::IN_LANES, unreachable!());
    let reach = if in_lanes { len.next_multiple_of(16) } else { dtype.row_bytes(SPAN) };
    let rows = if rows.packed.is_some() { rows } else { rows.padded(count, [len, reach], spare) };
    for first in (0..count).step_by(4) {
        lookahead.advance(Lookahead::FILL_UNITS * 4 / count);
        let to =
            Quad::<T, V> { isa, strip: &mut panel[first / strip.rows * strip.len..], index: first % strip.rows / 4 };
        with_format!(dtype, W => fill_quad::<T, W, V>(to, rows, [first, reach], [&mut *words, &mut *decoded]), unreachable!());
    }
}

#[inline(always)]
fn fill_quad<T: Arm, W: Format, const V: usize>(
    mut to: Quad<T, V>,
    rows: Rows,
    [first, reach]: [usize; 2],
    [words, decoded]: [&mut [f32; 4 * ROW]; 2],
) {
    let (isa, s) = (to.isa, to.isa.floats());
    let spans = || four!(|i| &rows.bytes[(first + i) * rows.stride..][..reach]);
    if const { W::IN_LANES } {
        if rows.packed.is_some() {
            return enter!(isa, to.of(W::SHAPE).store_lanes::<W>(rows.packed_span::<_, W>(s, first / 4)));
        }
        transpose(isa, spans(), words);
        let groups = rows.depth.min(SPAN) / 32;
        enter!(isa, to.of(W::SHAPE).store_lanes::<W>(Transposed::<_, W>::new(s, words, 4, groups)));
    } else {
        const { assert!(W::IN_LANES || !W::SHAPE.factored) };
        let (spans, rows) = (spans(), decoded.as_chunks_mut().0);
        enter!(
            isa,
            for (span, row) in spans.into_iter().zip(rows) {
                decode_row::<T, W>(isa, &span[..W::BYTES], row);
            }
        );
        transpose(isa, four!(|i| cast_slice(&decoded[i * ROW..][..ROW])), words);
        to.store_decoded(W::SHAPE, words);
    }
}

/// Vector `i` of `words` gets word `i` of each row.
#[inline(never)]
fn transpose<T: Arm>(isa: T, rows: [&[u8]; 4], words: &mut [f32]) {
    let (s, words) = (isa.floats(), &mut words.as_chunks_mut::<16>().0[..rows[0].len() / 16]);
    let rows = four!(|i| &rows[i].as_chunks::<16>().0[..words.len()]);
    for (at, to) in words.iter_mut().enumerate() {
        let vectors = s.transpose_quads(four!(|i| s.load(&rows[i][at])));
        // Left to itself, the optimiser would interleave as it stores, which is slow on many cores.
        four!(|i| s.store_ints(s.pin(cast(vectors[i])), &mut to[4 * i..]));
    }
}

#[inline(always)]
fn decode_row<T: Arm, W: Format>(isa: T, span: &[u8], row: &mut [f32; ROW]) {
    let (s, e) = (isa.floats(), isa.eight());
    let head = W::head(e, span);
    for half in 0..=usize::from(W::SHAPE.halves) {
        e.store(head.scales[half], &mut row[SCALES + 8 * half..]);
        if W::SHAPE.biased {
            e.store(head.biases[half], &mut row[BIASES + 8 * half..]);
        }
    }
    let take = inlined!(|v: usize, codes| {
        for quad in 0..2 {
            s.store_ints(cast::<_, [I<T>; 2]>(codes)[quad], &mut row[W::SHAPE.start(v, quad) / 4..]);
        }
    });
    W::codes(e, span, &W::early(e, span), &head, take);
}

/// Four rows of a strip.
struct Quad<'a, T, const V: usize> {
    isa: T,
    strip: &'a mut [f32],
    /// How many such come before them there.
    index: usize,
}

impl<T: Arm, const V: usize> Quad<'_, T, V> {
    /// The same rows, as the first of a strip that is cut to what they reach. No place in that needs a check.
    #[inline(always)]
    fn of(&mut self, shape: Shape) -> Quad<'_, T, V> {
        let layout = Strip::new::<T>(V, shape);
        let (words, later) = (4 * layout.columns, layout.rows / 4 - 1);
        Quad { isa: self.isa, strip: &mut self.strip[self.index * words..][..layout.len - later * words], index: 0 }
    }

    /// Decodes and stores four rows that are in the lanes.
    #[inline(always)]
    fn store_lanes<W: Format>(&mut self, lanes: impl Lanes<Neon<T>>) {
        let s = self.isa.floats();
        let mut factors = [[[s.splat(0.0); 2]; 2]; 8];
        let take_head = inlined!(|g: usize, head: Head<Neon<T>>| {
            factors[g] = [if W::SHAPE.factored { cast(head.multiples) } else { head.scales }, head.biases];
            if W::SHAPE.factored && g == 0 {
                let unit = s.mul(head.unit, s.splat(1.0 / f32::from(1_u8 << lift::<T>(W::SHAPE))));
                self.store_factors(Strip::new::<T>(V, W::SHAPE).unit, unit);
            }
        });
        W::heads(lanes, take_head);
        W::codes_in_lanes(lanes, inlined!(|g: usize, codes| self.store_group(W::SHAPE, g, codes, factors[g])));
        if const { runs_on::<T>(W::SHAPE) } {
            self.take_differences(W::SHAPE);
        }
    }

    /// Stores a factor of each row.
    #[inline(always)]
    fn store_factors(&mut self, at: usize, factors: F<T>) {
        let s = self.isa.floats();
        if Neon::<T>::MATRIX {
            let pairs = s.zip64(cast(factors), cast(factors));
            s.store_ints(pairs[0], &mut self.strip[at..]);
            s.store_ints(pairs[1], &mut self.strip[at + 4..]);
        } else {
            s.store(factors, &mut self.strip[at..]);
        }
    }

    /// Stores the 32 weights from `32 * g` on, from vectors that have a row in each lane.
    #[inline(always)]
    fn store_group(&mut self, shape: Shape, g: usize, codes: [I<T>; 8], [scales, biases]: [[F<T>; 2]; 2]) {
        let (s, layout, halves) = (self.isa.floats(), Strip::new::<T>(V, shape), 1 + usize::from(shape.halves));
        let lift = lift::<T>(shape);
        let codes = eight!(|j| s.sub8(s.shl16(codes[j], lift), s.splat8(shape.codes.centre() << lift)));
        eight!(|j| {
            let at = 2 * g * layout.piece + j / layout.columns * layout.factors + j % layout.columns * 4;
            let vector = if Neon::<T>::MATRIX { s.zip32(codes[j & !1], codes[j | 1])[j % 2] } else { codes[j] };
            s.store_ints(vector, &mut self.strip[at..]);
        });
        for half in 0..halves {
            let at = (halves * g + half) * layout.factors;
            self.store_factors(layout.scales + at, scales[half]);
            if shape.biased {
                self.store_factors(layout.biases + at, biases[half]);
            }
        }
    }

    /// Turns the stored multiples into the factors of totals that [run on](runs_on).
    #[inline(always)]
    fn take_differences(&mut self, shape: Shape) {
        let (s, layout) = (self.isa.floats(), Strip::new::<T>(V, shape));
        let mut next = s.splat(0.0);
        for at in (layout.scales..layout.unit).step_by(layout.factors).rev() {
            let multiples = s.to_floats(s.load_ints(&self.strip[at..]));
            s.store(s.sub(multiples, next), &mut self.strip[at..]);
            next = multiples;
        }
        s.store(s.mul(next, s.splat(-FLOAT_ZERO)), &mut self.strip[layout.start..]);
    }

    /// Stores four decoded rows that have been transposed.
    #[inline(never)]
    fn store_decoded(&mut self, shape: Shape, words: &[f32; 4 * ROW]) {
        let (s, mut to) = (self.isa.floats(), self.of(shape));
        for g in 0..8 {
            let factors = |at: usize| [s.load(&words[4 * (at + g)..]), s.load(&words[4 * (at + 8 + g)..])];
            to.store_group(
                shape,
                g,
                eight!(|j| s.load_ints(&words[4 * (8 * g + j)..])),
                [factors(SCALES), factors(BIASES)],
            );
        }
    }
}
