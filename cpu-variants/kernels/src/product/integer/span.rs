//! The arithmetic of the dot form: one decoded span of weights times one record.

use super::record::{split_codes, unsigned_codes};
use super::reduce;
use super::scheme::{Scheme, record};
use crate::inlined;
use crate::weights::{Codes, Format, Head, SPAN};
use bytemuck::cast;
use ggml_fat_simd::{Eight, Multiply};

#[inline(always)]
pub const fn scheme<E: Eight, F: Format>() -> Scheme {
    const { Scheme::dot(E::MULTIPLY, F::SHAPE) }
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
        if const { F::TYPE.block_len() < SPAN } {
            Self { scales: masked(self.scales), biases: masked(self.biases) }
        } else {
            self
        }
    }
}

/// Code vector `v` times its activations. The products of each four weights are summed in their 32-bit lane: in its two
/// halves if the scheme is short, else in the whole.
#[inline(always)]
pub fn products<E: Eight, F: Format>(e: E, codes: E::I, record: &[f32], v: usize) -> E::I {
    let x = inlined!(|vector: usize| e.load_ints(&record[record::CODES + 8 * vector..]));
    // Unlike a `match`, constant conditions leave the other branches uncompiled.
    if const { matches!(E::MULTIPLY, Multiply::Words) } {
        let [even, odd] = split_codes::<E, F>(e, codes);
        e.add32(e.mul_words(even, x(2 * v)), e.mul_words(odd, x(2 * v + 1)))
    } else if const { matches!(E::MULTIPLY, Multiply::ByteQuads) } {
        e.add_byte_quads(e.splat32(0), unsigned_codes::<E, F>(e, codes), x(v))
    } else if const { matches!(F::SHAPE.codes, Codes::Narrow(_)) } {
        e.mul_byte_pairs(codes, x(v))
    } else if const { matches!(F::SHAPE.codes, Codes::Broad { .. }) } {
        reduce::widen(e, e.mul_byte_pairs(codes, x(v)))
    } else if const { F::SHAPE.symmetric } {
        reduce::widen(e, e.mul_byte_pairs(x(2 * v + 1), e.times_sign8(codes, x(2 * v))))
    } else {
        reduce::widen(e, e.mul_byte_pairs(e.abs8(codes), e.times_sign8(x(v), codes)))
    }
}

/// Adds [`products`] to `earlier` ones.
#[inline(always)]
pub fn add_products<E: Eight, F: Format>(e: E, earlier: E::I, codes: E::I, record: &[f32], v: usize) -> E::I {
    if const { matches!(E::MULTIPLY, Multiply::ByteQuads) } {
        e.add_byte_quads(earlier, unsigned_codes::<E, F>(e, codes), e.load_ints(&record[record::CODES + 8 * v..]))
    } else {
        reduce::add(e, const { scheme::<E, F>().short }, earlier, products::<E, F>(e, codes, record, v))
    }
}

/// Sums each group's [`products`].
#[inline(always)]
pub fn by_groups<E: Eight, F: Format>(e: E, products: [E::I; 8]) -> [E::I; 2] {
    if const { F::SHAPE.uniform } {
        [reduce::all(e, const { scheme::<E, F>().short }, products); 2]
    } else {
        reduce::groups(e, F::SHAPE.halves, const { scheme::<E, F>().short }, inlined!(|v: usize| products[v]))
    }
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
        let mut new = Self { integers, ..Self::nothing(e) };
        for half in 0..=usize::from(F::SHAPE.halves) {
            if const { scheme::<E, F>().centre != 0 } {
                let offsets = e.load_ints(&record[record::OFFSETS + 8 * half..]);
                new.integers[half] = reduce::add(e, const { scheme::<E, F>().short }, integers[half], offsets);
            }
            new.scales[half] = e.mul(factors.scales[half], e.load(&record[record::SCALES..]));
            if const { F::SHAPE.biased } {
                let (biases, activations) = (factors.biases[half], e.load(&record[record::SUMS + 8 * half..]));
                new.biased =
                    if half == 0 { e.mul(biases, activations) } else { e.mul_add(biases, activations, new.biased) };
            }
        }
        new
    }

    /// Has them computed by this point, so that what they are made of need not be kept.
    #[inline(always)]
    pub fn pin<F: Format>(&mut self, e: E) {
        for half in 0..=usize::from(F::SHAPE.halves) {
            self.integers[half] = e.pin(self.integers[half]);
            self.scales[half] = cast(e.pin(cast(self.scales[half])));
        }
        if const { F::SHAPE.biased } {
            self.biased = cast(e.pin(cast(self.biased)));
        }
    }

    #[inline(always)]
    pub fn add_to<F: Format>(&self, e: E, mut sum: E::F) -> E::F {
        if const { F::SHAPE.biased } {
            sum = e.add(sum, self.biased);
        }
        for half in 0..=usize::from(F::SHAPE.halves) {
            let total = if const { scheme::<E, F>().short } {
                reduce::widen(e, self.integers[half])
            } else {
                self.integers[half]
            };
            sum = e.mul_add(e.to_floats(total), self.scales[half], sum);
        }
        sum
    }
}
