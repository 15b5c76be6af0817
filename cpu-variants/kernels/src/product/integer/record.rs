//! Encoding activations into records.

use super::reduce;
use super::scheme::{Elements, FLOAT_ZERO, Scheme, Steps, record};
use crate::weights::{Codes, Format, SPAN, Shape, eight, four};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_simd::{Eight, Floats, Ints, Isa, Multiply};

type Vector<T> = <<T as Isa>::Eight as Floats>::F;

pub fn encode<T: Isa>(isa: T, scheme: &Scheme, part: &[f32], record: &mut [f32]) {
    if const { matches!(T::Ints::MULTIPLY, Multiply::Words) }
        || (const { matches!(T::Ints::MULTIPLY, Multiply::BytePairs) } && scheme.elements == Elements::Words)
    {
        padded(part, |span| enter!(isa, words(isa, scheme, span, record)));
    } else {
        padded(part, |span| enter!(isa, bytes(isa, scheme, span, record)));
    }
}

/// Gives `work` a whole span, which ends in zeros if `part` is shorter.
#[inline(always)]
pub fn padded(part: &[f32], work: impl FnOnce(&[f32; SPAN])) {
    let mut padded;
    work(if let Ok(span) = part.try_into() {
        span
    } else {
        padded = [0.0; SPAN];
        padded[..part.len()].copy_from_slice(part);
        &padded
    });
}

/// The magnitudes of the 32 values from `32 * g` on.
#[inline(always)]
fn magnitudes<E: Eight>(e: E, x: &[f32; SPAN], g: usize) -> [E::F; 4] {
    four!(|n| e.abs(e.load(&x[32 * g + 8 * n..])))
}

#[inline(always)]
fn greatest<E: Eight>(e: E, [a, b, c, d]: [E::F; 4]) -> E::F {
    e.max(e.max(a, b), e.max(c, d))
}

/// Lane `g` is the greatest lane of `vector(g)`, after its two quads are merged.
#[inline(always)]
fn greatest_of_each<E: Eight>(e: E, vector: impl Fn(usize) -> E::F, merge: impl Fn(E::F, E::F) -> E::F) -> E::F {
    let merged = inlined!(|j: usize| {
        let [low, high] = e.zip128(cast(vector(j)), cast(vector(j + 4)));
        cast(merge(cast(low), cast(high)))
    });
    cast(reduce::quads(e, merged, inlined!(|a, b| cast(e.max(cast(a), cast(b))))))
}

/// For each 32 values, the greatest magnitude among those that share their step.
#[inline(always)]
fn peaks<T: Isa>(isa: T, steps: Steps, x: &[f32; SPAN]) -> Vector<T> {
    let (e, s) = (isa.eight(), isa.ints());
    let groups = eight!(|g| if const { T::Ints::LANES == 16 } {
        let [low, high] = cast(s.max(s.abs(s.load(&x[32 * g..])), s.abs(s.load(&x[32 * g + 16..]))));
        e.max(low, high)
    } else {
        greatest(e, magnitudes(e, x, g))
    });
    if steps == Steps::Groups {
        return greatest_of_each(e, inlined!(|g| groups[g]), inlined!(|a, b| e.max(a, b)));
    }
    let mut halves = [greatest(e, four!(|g| groups[g])), greatest(e, four!(|g| groups[g + 4]))];
    if steps == Steps::Span {
        halves = [e.max(halves[0], halves[1]); 2];
    }
    let [low, high] = e.zip128(cast(halves[0]), cast(halves[1]));
    let quads = e.max(cast(low), cast(high));
    let pairs = cast(e.max(quads, e.swap_pairs(quads)));
    let [low, high] = e.zip64(pairs, pairs);
    e.max(cast(low), cast(high))
}

/// For each 32 values, the finest step with which codes around `centre` do not overflow the 16-bit sum of every other
/// pair in a group.
#[inline(always)]
fn step_for_sums<E: Eight>(e: E, x: &[f32; SPAN], centre: u8, halves: bool) -> E::F {
    let add = inlined!(|a, b| e.add(a, b));
    let sum = inlined!(|g: usize, half: usize| {
        let single = magnitudes(e, x, g);
        let both = add(single[2 * half], single[2 * half + 1]);
        add(both, e.swap_pairs(both))
    });
    let (sums, terms) = if halves {
        (
            e.max(greatest_of_each(e, inlined!(|g| sum(g, 0)), add), greatest_of_each(e, inlined!(|g| sum(g, 1)), add)),
            8.0,
        )
    } else {
        (greatest_of_each(e, inlined!(|g| add(sum(g, 0), sum(g, 1))), add), 16.0)
    };
    // Rounding can add half a step to each term.
    e.div(sums, e.splat(f32::from(i16::MAX / i16::from(centre)) - terms / 2.0))
}

/// The same, so that unsigned codes up to `most` do not saturate a pair of products. Opposite signs cannot.
#[inline(always)]
fn step_for_pairs<E: Eight>(e: E, x: &[f32; SPAN], most: u8) -> E::F {
    let pairs = inlined!(|g: usize| {
        greatest(
            e,
            four!(|n| {
                let single = e.load(&x[32 * g + 8 * n..]);
                e.abs(e.add(single, e.swap_pairs(single)))
            }),
        )
    });
    e.div(greatest_of_each(e, pairs, inlined!(|a, b| e.max(a, b))), e.splat(f32::from(i16::MAX / i16::from(most) - 1)))
}

/// How many steps each peak may have.
#[inline(always)]
fn counts<E: Eight>(e: E, shape: Shape, x: &[f32; SPAN], peaks: E::F) -> E::F {
    let finest = match (E::MULTIPLY, shape.codes) {
        (Multiply::BytePairs, Codes::Narrow(centre)) if centre > if shape.halves { 32 } else { 16 } => {
            step_for_sums(e, x, centre, shape.halves)
        }
        (Multiply::BytePairs, Codes::Broad { most, .. }) => step_for_pairs(e, x, most),
        _ => return e.splat(127.0),
    };
    // A whole number of steps keeps the peak exact.
    e.to_floats(e.round(e.sub(e.min(e.div(peaks, finest), e.splat(127.0)), e.splat(0.499))))
}

/// Two factors that make `peaks` as many as `counts`. One would overflow where a peak is tiny.
#[inline(always)]
pub fn gains<S: Floats>(s: S, peaks: S::F, counts: S::F) -> [S::F; 2] {
    let boosts = s.if_less(peaks, s.splat(1e-30), s.splat((1_u64 << 60) as f32), s.splat(1.0));
    let boosted = s.mul(peaks, boosts);
    [boosts, s.if_less(boosted, s.splat(f32::MIN_POSITIVE), s.splat(0.0), s.div(counts, boosted))]
}

/// Values, and what each 32 of them are multiplied by to count their steps.
struct Gained<'a>(&'a [f32; SPAN], [f32; 8]);

impl<'a> Gained<'a> {
    /// For steps that make `peaks` as many as `counts`. Where a peak is tiny, the values are a boosted copy in `spare`.
    #[inline(always)]
    fn new<E: Eight>(e: E, x: &'a [f32; SPAN], [peaks, counts]: [E::F; 2], spare: &'a mut Option<[f32; SPAN]>) -> Self {
        let [boosts, gains] = gains(e, peaks, counts);
        let is_tiny = e.greatest(e.if_less(e.splat(0.0), peaks, boosts, e.splat(1.0))) > 1.0;
        Self(if is_tiny { boost(x, cast(boosts), spare) } else { x }, cast(gains))
    }

    /// The steps of the values from `at` on.
    #[inline(always)]
    fn steps<S: Floats>(&self, s: S, at: usize) -> S::F {
        s.mul(s.load(&self.0[at..]), s.splat(self.1[at / 32]))
    }

    /// Those of the 16 values from each of two `starts` on, rounded.
    #[inline(always)]
    fn round<E: Eight>(&self, e: E, starts: [usize; 2]) -> [E::I; 4] {
        four!(|n| e.round(self.steps(e, starts[n / 2] + n % 2 * 8)))
    }
}

#[cold]
#[inline(never)]
fn boost<'a>(x: &[f32; SPAN], boosts: [f32; 8], spare: &'a mut Option<[f32; SPAN]>) -> &'a [f32; SPAN] {
    spare.insert(std::array::from_fn(|at| x[at] * boosts[at / 32]))
}

/// Encodes a span in a scheme of bytes. It must be inlined into a tier.
#[inline(always)]
pub fn bytes<T: Isa>(isa: T, scheme: &Scheme, x: &[f32; SPAN], record: &mut [f32]) {
    let (e, s, shape, centre) = (isa.eight(), isa.ints(), scheme.shape, scheme.centre);
    let is_paired = const { matches!(T::Ints::MULTIPLY, Multiply::BytePairs) };
    let with_magnitudes = is_paired && scheme.elements == Elements::BytesAndMagnitudes;
    let apart = if with_magnitudes { 16 } else { 8 };
    let (record, peaks) = (&mut record[..record::CODES + 8 * apart], peaks(isa, scheme.steps, x));
    let (counts, mut spare) = (counts(e, shape, x, peaks), None);
    let (scales, x) = (e.div(peaks, counts), Gained::new(e, x, [peaks, counts], &mut spare));
    e.store(scales, &mut record[record::SCALES..]);
    let mut codes = if const { T::Ints::LANES == 16 } {
        cast(four!(|i| s.nearest_bytes(four!(|n| x.steps(s, 64 * i + 16 * n)))))
    } else {
        eight!(|g| e.narrow_to_bytes(x.round(e, [32 * g, 32 * g + 16])))
    };
    if !shape.uniform {
        let quads = four!(|g| e.zip128(codes[g], codes[g + 4]));
        codes = eight!(|v| quads[v / 2][v % 2]);
    }
    for v in 0..8 {
        e.store_ints(codes[v], &mut record[record::CODES + apart * v..]);
        if with_magnitudes {
            e.store_ints(e.abs8(codes[v]), &mut record[record::CODES + apart * v + 8..]);
        }
    }
    // Byte pairs are summed in the two halves of a lane, so each half needs its own offset.
    let pairs = reduce::groups(e, shape.halves, true, inlined!(|v: usize| e.mul_byte_pairs(e.splat8(1), codes[v])));
    let negated = e.splat32(u32::from(-i16::from(centre) as u16) * 0x1_0001);
    for half in 0..2 {
        let sums = e.mul(scales, e.to_floats(reduce::widen(e, pairs[half])));
        e.store(sums, &mut record[record::SUMS + 8 * half..]);
        let offsets = if is_paired && scheme.late {
            cast(e.mul(sums, e.splat(-f32::from(centre))))
        } else if is_paired && scheme.short {
            e.mul16(pairs[half], negated)
        } else {
            e.add32(
                e.mul_words(pairs[half], negated),
                e.splat32(if scheme.floating { FLOAT_ZERO.to_bits() } else { 0 }),
            )
        };
        e.store_ints(offsets, &mut record[record::OFFSETS + 8 * half..]);
    }
}

/// The same in a scheme of words.
#[inline(always)]
pub fn words<T: Isa>(isa: T, scheme: &Scheme, x: &[f32; SPAN], record: &mut [f32]) {
    let (shape, record) = (scheme.shape, &mut record[..record::CODES + Elements::Words.span_words()]);
    let (e, peaks, mut spare) = (isa.eight(), peaks(isa, scheme.steps, x), None);
    let counts = e.splat(16383.0);
    let (scales, gained) = (e.div(peaks, counts), Gained::new(e, x, [peaks, counts], &mut spare));
    // A peak may overlook a NaN, which must reach the result.
    let (s, lanes) = (isa.ints(), T::Ints::LANES);
    let mut zeros = [s.splat(0.0); 4];
    for x in x.chunks_exact(4 * lanes) {
        zeros = four!(|n| s.mul_add(s.load(&x[lanes * n..]), s.splat(0.0), zeros[n]));
    }
    let zero = s.sum(s.add(s.add(zeros[0], zeros[1]), s.add(zeros[2], zeros[3])));
    e.store(e.add(scales, e.splat(zero)), &mut record[record::SCALES..]);
    let mut lane_sums = [e.splat32(0); 8];
    for v in 0..8 {
        let [a, b, c, d] = gained.round(e, [shape.start(v, 0), shape.start(v, 1)]);
        // Each quad takes the even words of its 16 values, or the odd ones.
        let [even, odd] = if const { matches!(T::Ints::MULTIPLY, Multiply::Words) } {
            let (low, high) = (e.narrow_to_words([a, b]), e.narrow_to_words([c, d]));
            [
                e.narrow_to_words([e.sar32(e.shl32(low, 16), 16), e.sar32(e.shl32(high, 16), 16)]),
                e.narrow_to_words([e.sar32(low, 16), e.sar32(high, 16)]),
            ]
        } else {
            let order = e.repeat_quad(&[0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]);
            e.zip64(e.lookup8(e.narrow_to_words([a, c]), order), e.lookup8(e.narrow_to_words([b, d]), order))
        };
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
pub fn split_codes<E: Ints, F: Format>(e: E, codes: E::I) -> [E::I; 2] {
    let signed = e.sub8(codes, e.splat8(const { F::SHAPE.codes.centre() }));
    [e.sar16(e.shl16(signed, 8), 8), e.sar16(signed, 8)]
}

/// A code vector as the unsigned bytes that [`Elements::Bytes`] multiplies.
#[inline(always)]
pub fn unsigned_codes<E: Ints, F: Format>(e: E, codes: E::I) -> E::I {
    if const { matches!(F::SHAPE.codes, Codes::Wide) } { e.xor(codes, e.splat8(128)) } else { codes }
}
