//! A case with its inputs, and the ways an operator can walk its result.

use crate::random::Random;
use crate::view::View;
use crate::{Case, Expected, MAX_SOURCES};
use std::ops::Deref;

/// The multiply-adds spent on a case whose terms are read one by one: under a second's worth.
const SLOW_TERMS: usize = 1 << 25;
/// The multiply-adds spent on a case that works on decoded rows: under a second's worth.
pub const FAST_TERMS: usize = 1 << 29;
/// The most elements in a sample.
pub const SAMPLE: usize = 1 << 20;
/// A bound on the memory that a sample and its making take.
pub const SAMPLE_BYTES: usize = 64 * SAMPLE;

/// What an operator's reference reads.
pub struct Job<'a> {
    pub case: &'a Case,
    pub views: [Option<View<'a>>; MAX_SOURCES],
}

impl Deref for Job<'_> {
    type Target = Case;

    fn deref(&self) -> &Case {
        self.case
    }
}

impl<'a> Job<'a> {
    /// A source that the operator cannot do without.
    #[inline]
    pub fn view(&self, source: usize) -> &View<'a> {
        self.views[source].as_ref().expect("validation finds a missing source")
    }

    /// The first `N` sources.
    pub fn sources<const N: usize>(&self) -> [&View<'a>; N] {
        std::array::from_fn(|source| self.view(source))
    }

    /// Computes every element from its coordinates.
    pub fn each(&self, element: impl Fn([usize; 4]) -> f64) -> Expected {
        self.each_row(|[i1, i2, i3]| (0..self.dst.ne[0]).map(|i0| element([i0, i1, i2, i3])).collect())
    }

    /// Computes every row from its coordinates.
    pub fn each_row(&self, mut row: impl FnMut([usize; 3]) -> Vec<f64>) -> Expected {
        let mut values = Vec::with_capacity(self.dst.elements());
        (0..self.dst.rows()).for_each(|n| values.extend(row(self.dst.nth_row(n))));
        Expected::leading(values)
    }

    /// Like [`each`](Self::each), for sums of products: only a sample of a costly result is computed.
    pub fn some(&self, element: impl Fn([usize; 4]) -> f64) -> Expected {
        let places = self.sampler().sample(self.dst.elements(), (SLOW_TERMS / self.terms()).min(SAMPLE));
        let values = places.iter().map(|&place| element(self.dst.nth(place))).collect();
        Expected::at(places, values)
    }

    /// The multiply-adds for each element of the result.
    pub fn terms(&self) -> usize {
        self.operator().terms.map_or(1, |terms| terms(self).max(1))
    }

    /// A generator for choosing a sample. It depends on the case and on its first input, and so on the seed.
    pub fn sampler(&self) -> Random {
        self.random(self.view(0).at([0; 4]).to_bits())
    }
}

/// The sum of the products, in four interleaved parts so that the additions overlap.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a4, a_rest), (b4, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut s = [0.0; 4];
    for (a, b) in a4.iter().zip(b4) {
        s = [s[0] + a[0] * b[0], s[1] + a[1] * b[1], s[2] + a[2] * b[2], s[3] + a[3] * b[3]];
    }
    s.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// The sum of `term(0)` to `term(count - 1)`.
pub fn sum(count: usize, term: impl FnMut(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}
