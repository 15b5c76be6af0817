//! Finding the results that [rounding float weights](super::rounded) has spoilt.
//!
//! The 32 values of a group share a step. A channel that is large in the activations and small in the weights makes both
//! steps coarse, and adds little to the result. So the error is estimated from the steps, and set against the results.

use super::reduce;
use super::rounded::{MOST_NORM, RoundedTiles, SCHEME};
use super::scheme::record;
use crate::product::Guard;
use crate::weights::{eight, four};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Floats, Isa};

/// Five times the normalised mean squared error of rounding activations to IEEE halves, and to bfloat16s, as upstream does.
const LIMITS: [f32; 2] = [2e-7, 1.3e-5];
/// Outside this range, the squares of results or of their errors may have left the range of a float.
const JUDGED: std::ops::Range<f32> = 1e-25..1e37;

/// Leaves in a record, for each group, the root of the squared error that it gives with a weights' step of 1.
#[inline(always)]
pub fn note<E: Eight>(e: E, record: &mut [f32]) {
    let record = &mut record[..SCHEME.record_len()];
    let squares_of = inlined!(|at: usize| {
        let codes = e.load_ints(&record[record::CODES + 8 * at..]);
        e.to_floats(e.mul_words(codes, codes))
    });
    // Four vectors hold the codes of two groups, one in each quad.
    let pair = inlined!(|j: usize| {
        let [a, b, c, d] = four!(|i| squares_of(4 * j + i));
        cast(e.add(e.add(a, b), e.add(c, d)))
    });
    let squares = cast(reduce::quads(e, pair, inlined!(|a, b| cast(e.add(cast(a), cast(b))))));
    // Each operand's rounding has a variance of a twelfth of its step's square, and meets the other's norm.
    let variances: [f32; 8] = cast(e.mul(e.add(squares, e.splat(MOST_NORM * MOST_NORM)), e.splat(1.0 / 12.0)));
    let errors = eight!(|g| variances[g].sqrt());
    e.store(e.mul(e.load(&errors), e.load(&record[record::SCALES..])), &mut record[record::SUMS..]);
}

impl<T: Isa, const MR: usize, const NR: usize> Guard for RoundedTiles<T, MR, NR> {
    fn add_errors(&self, panel: &[f32], depth: usize, records: &[f32], errors: &mut [[f32; 8]]) {
        let (s, e, rows) = (self.0.ints(), self.0.eight(), MR * T::Ints::LANES);
        enter!(self.0, {
            let mut norms = [0.0; 8];
            for (steps, norm) in
                panel[SCHEME.row().scales * rows..].chunks_exact(rows).zip(&mut norms).take(depth.div_ceil(32))
            {
                let (steps, mut peaks, mut squares) =
                    (crate::tile::load::<_, MR>(s, steps), s.splat(0.0), s.splat(0.0));
                for m in 0..MR {
                    peaks = s.max(peaks, steps[m]);
                }
                // The steps' own squares could underflow.
                let peak = s.greatest(peaks);
                for m in 0..MR {
                    let share = s.mul(steps[m], s.splat(1.0 / peak));
                    squares = s.mul_add(share, share, squares);
                }
                *norm = peak * s.sum(squares).sqrt();
            }
            let norms = e.load(&norms);
            for (record, errors) in records.chunks_exact(SCHEME.record_len()).zip(errors) {
                let error = e.mul(e.load(&record[record::SUMS..]), norms);
                e.store(e.mul_add(error, error, e.load(errors)), errors);
            }
        });
    }

    fn trusts(&self, dtype: DType, errors: &[f32; 8], results: &[f32]) -> bool {
        let (s, e) = (self.0.ints(), self.0.eight());
        let (error, squares) = enter!(self.0, {
            let (results, mut squares) = (crate::tile::load::<_, MR>(s, results), s.splat(0.0));
            for m in 0..MR {
                squares = s.mul_add(results[m], results[m], squares);
            }
            (e.sum(e.load(errors)), s.sum(squares))
        });
        error <= LIMITS[usize::from(dtype == DType::BF16)] * squares
            && (JUDGED.contains(&squares) || results[..MR * T::Ints::LANES].iter().all(|&result| result == 0.0))
    }
}
