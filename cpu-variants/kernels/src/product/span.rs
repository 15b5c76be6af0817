//! The arithmetic of the dot form: one decoded span of weights times one record.

use super::column::{split_codes, unsigned_codes};
use super::plan::{Elements, Form, centre, record};
use super::{SPAN, reduce};
use crate::inlined;
use crate::weights::{Codes, Format, Head, eight};
use bytemuck::cast;
use ggml_fat_simd::{Eight, Multiply};

#[inline(always)]
pub const fn record_len<E: Eight, F: Format>() -> usize {
    record::CODES + Elements::for_shape(E::MULTIPLY, F::SHAPE, Form::Dot).span_words()
}

/// Whether groups are summed in 16 bits. A centred sum fits, so it does no harm that the uncentred one wraps.
#[inline(always)]
fn is_short<E: Eight, F: Format>() -> bool {
    E::MULTIPLY == Multiply::BytePairs && F::SHAPE.codes != Codes::Wide
}

/// What turns a span's codes into weights.
#[derive(Clone, Copy)]
pub struct Factors<E: Eight> {
    scales: [E::F; 2],
    biases: [E::F; 2],
}

impl<E: Eight> Factors<E> {
    #[inline(always)]
    pub fn nothing(e: E) -> Self {
        Self { scales: [e.splat(0.0); 2], biases: [e.splat(0.0); 2] }
    }

    #[inline(always)]
    pub fn of(head: &Head<E>) -> Self {
        Self { scales: head.scales, biases: head.biases }
    }

    /// With zeros for the groups that `mask` leaves out. A row may end inside a span. What follows meets zero
    /// activations, but its scales may not be finite.
    #[inline(always)]
    pub fn masked<F: Format>(self, e: E, mask: &[u32; 8]) -> Self {
        let masked = inlined!(|[a, b]: [E::F; 2]| {
            [cast(e.and(cast(a), e.load_ints(mask))), cast(e.and(cast(b), e.load_ints(mask)))]
        });
        if F::TYPE.block_len() < SPAN {
            Self { scales: masked(self.scales), biases: masked(self.biases) }
        } else {
            self
        }
    }
}

/// Code vector `v` times its activations, plus `earlier`. The products of each four weights are summed in their 32-bit
/// lane: in its two halves for narrow codes in byte pairs, else in the whole.
#[inline(always)]
pub fn products<E: Eight, F: Format>(e: E, earlier: Option<E::I>, codes: E::I, record: &[f32], v: usize) -> E::I {
    let x = inlined!(|vector: usize| e.load_ints(&record[record::CODES + 8 * vector..]));
    let products = match (E::MULTIPLY, F::SHAPE.codes) {
        (Multiply::Words, _) => {
            let [even, odd] = split_codes(e, F::SHAPE, codes);
            e.add32(e.mul_words(even, x(2 * v)), e.mul_words(odd, x(2 * v + 1)))
        }
        (Multiply::BytePairs, Codes::Narrow(_)) => e.mul_byte_pairs(codes, x(v)),
        (Multiply::BytePairs, Codes::Wide) if F::SHAPE.symmetric => {
            reduce::widen(e, e.mul_byte_pairs(x(2 * v + 1), e.times_sign8(codes, x(2 * v))))
        }
        (Multiply::BytePairs, Codes::Wide) => {
            reduce::widen(e, e.mul_byte_pairs(e.abs8(codes), e.times_sign8(x(v), codes)))
        }
        (Multiply::ByteQuads, _) => {
            return e.add_byte_quads(earlier.unwrap_or(e.splat32(0)), unsigned_codes(e, F::SHAPE, codes), x(v));
        }
    };
    let Some(earlier) = earlier else { return products };
    reduce::add(e, is_short::<E, F>(), earlier, products)
}

/// Sums each group's [`products`].
#[inline(always)]
pub fn by_groups<E: Eight, F: Format>(e: E, products: [E::I; 8]) -> [E::I; 2] {
    if F::SHAPE.uniform {
        [reduce::all(e, is_short::<E, F>(), products); 2]
    } else {
        reduce::groups(e, F::SHAPE.halves, is_short::<E, F>(), inlined!(|v: usize| products[v]))
    }
}

/// The same sums, from codes and a record that went through [`reduce::groups_to_lanes`].
#[inline(always)]
pub fn by_lanes<E: Eight, F: Format>(e: E, codes: &[E::I; 8], record: &[f32]) -> [E::I; 2] {
    let mut sums = [e.splat32(0); 2];
    eight!(|v| sums[v % 2] = products::<E, F>(e, (v >= 2).then_some(sums[v % 2]), codes[v], record, v));
    if F::SHAPE.halves { sums } else { [reduce::add(e, is_short::<E, F>(), sums[0], sums[1]); 2] }
}

/// A span's integer sums, and what makes floats of them.
pub struct Totals<E: Eight> {
    integers: [E::I; 2],
    scales: [E::F; 2],
    /// The part of the result that the biases make.
    biased: E::F,
}

impl<E: Eight> Totals<E> {
    #[inline(always)]
    pub fn nothing(e: E) -> Self {
        Self { integers: [e.splat32(0); 2], scales: [e.splat(0.0); 2], biased: e.splat(0.0) }
    }

    #[inline(always)]
    pub fn new<F: Format>(e: E, factors: &Factors<E>, integers: [E::I; 2], record: &[f32]) -> Self {
        let (shape, mut new) = (F::SHAPE, Self { integers, ..Self::nothing(e) });
        for half in 0..=usize::from(shape.halves) {
            if E::MULTIPLY != Multiply::Words && centre(E::MULTIPLY, shape.codes) != 0 {
                let offsets = e.load_ints(&record[record::OFFSETS + 8 * half..]);
                new.integers[half] = reduce::add(e, is_short::<E, F>(), integers[half], offsets);
            }
            new.scales[half] = e.mul(factors.scales[half], e.load(&record[record::SCALES..]));
            if shape.biased {
                let (biases, activations) = (factors.biases[half], e.load(&record[record::SUMS + 8 * half..]));
                new.biased =
                    if half == 0 { e.mul(biases, activations) } else { e.mul_add(biases, activations, new.biased) };
            }
        }
        new
    }

    #[inline(always)]
    pub fn add_to<F: Format>(&self, e: E, mut sum: E::F) -> E::F {
        if F::SHAPE.biased {
            sum = e.add(sum, self.biased);
        }
        for half in 0..=usize::from(F::SHAPE.halves) {
            let total = if is_short::<E, F>() { reduce::widen(e, self.integers[half]) } else { self.integers[half] };
            sum = e.mul_add(e.to_floats(total), self.scales[half], sum);
        }
        sum
    }
}
