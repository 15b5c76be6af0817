//! Judging a result.
//!
//! The measure is upstream's normalised mean squared error: the sum of squared errors over the sum of squared expected
//! values. That can hide one bad element among many, so each element has a bound of its own too.

use crate::view::{View, round_trip};
use crate::{Case, DType, Expected, limits};
use std::fmt;

/// How many times the limit on the mean an element's squared error may be: ten standard deviations.
const OUTLIER: f64 = 100.0;
/// How many neighbouring elements set the scale of an element's error.
const NEIGHBOURS: usize = 32;
/// How near, relatively, a value must be to a tie for either rounding to count as right: a few `f32` roundings.
const NEAR_TIE: f64 = 1.0 / 524_288.0;

/// How close a result must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tolerance {
    /// Every element is equal, after rounding to the result's type.
    Exact,
    /// Every row has the same elements, in any order.
    Unordered,
    /// A limit on the error, for elements that are sums, so that an element's error goes with its neighbours' size.
    Sums(f64),
    /// A limit on the error, for elements that are independent, so that large ones are no excuse for small ones.
    Pointwise(f64),
    /// A limit on the error alone, for a quantised result, where a near tie moves an element by a whole step.
    Quantized(f64),
}

impl Tolerance {
    pub const DEFAULT: Self = Self::Sums(1e-7);
    pub const POINTWISE: Self = Self::Pointwise(1e-7);

    /// For `written` elements that a backend quantises to `dtype`.
    ///
    /// Where the quantiser is a formula, a handful of elements may be a step away from the reference's. Where it is a
    /// search, no two implementations agree: the reference keeps the unquantised values, and the limit follows from
    /// the type's bits.
    pub fn quantizing(dtype: DType, written: usize) -> Self {
        if dtype.quantizer_is_search() {
            return Self::Quantized(limits::search(dtype));
        }
        let step: f64 = match dtype {
            DType::Q4_0 | DType::Q4_1 => 1.0 / 8.0,
            DType::Q5_0 | DType::Q5_1 => 1.0 / 16.0,
            DType::Q8_0 | DType::Q8_1 | DType::Q8_K => 1.0 / 64.0,
            _ => 0.0,
        };
        Self::Quantized((4.0 * step * step / written as f64).max(1e-7))
    }

    pub fn limit(self) -> f64 {
        match self {
            Self::Exact | Self::Unordered => 0.0,
            Self::Sums(limit) | Self::Pointwise(limit) | Self::Quantized(limit) => limit,
        }
    }
}

/// How a result is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch(String);

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mismatch {}

impl Case {
    /// The greatest normalised mean squared error that [`compare`](Self::compare) accepts.
    pub fn threshold(&self) -> f64 {
        (self.operator().tolerance)(self).limit()
    }

    /// Checks a result's bytes, and gives its normalised mean squared error.
    ///
    /// A NaN or an infinity passes only where the same is expected. Outside a sample, an element need only be finite.
    pub fn compare(&self, expected: &Expected, dst: &[u8]) -> Result<f64, Mismatch> {
        let tolerance = (self.operator().tolerance)(self);
        let mut got = self.gather(expected, View::new(self.dst, dst))?;
        let mut wanted = expected.values.clone();
        if tolerance == Tolerance::Unordered && !got.is_empty() {
            let rows = got.chunks_mut(self.dst.ne[0]).chain(wanted.chunks_mut(self.dst.ne[0]));
            rows.for_each(|row| row.sort_by(f64::total_cmp));
        }
        round_toward(self.dst.dtype, &mut wanted, &got, if tolerance.limit() == 0.0 { 0.0 } else { NEAR_TIE });

        let element = |n: usize| {
            let place = self.dst.nth(expected.places.get(n).copied().unwrap_or(n));
            format!("element {place:?} is {:?}, not {:?}", got[n] as f32, wanted[n] as f32)
        };
        let error = |n: usize| match (got[n], wanted[n]) {
            (got, wanted) if got == wanted || (got.is_nan() && wanted.is_nan()) => 0.0,
            (got, wanted) if got.is_finite() && wanted.is_finite() => (got - wanted).powi(2),
            _ => f64::INFINITY,
        };
        let total: f64 = (0..got.len()).map(error).sum();
        if total == 0.0 {
            return Ok(0.0);
        }
        let (limit, power) = (tolerance.limit(), mean_square(&wanted));
        let nmse = total / (power * got.len() as f64);
        if nmse > limit {
            let worst = (0..got.len()).fold(0, |worst, n| if error(n) > error(worst) { n } else { worst });
            return Err(Mismatch(format!("NMSE = {nmse:.3e} > {limit:.1e}; {}", element(worst))));
        }
        for (group, neighbours) in wanted.chunks(NEIGHBOURS).enumerate() {
            let floor = match tolerance {
                Tolerance::Sums(_) => power.max(mean_square(neighbours)),
                Tolerance::Pointwise(_) => power.min(1.0),
                _ => break,
            };
            let mut places = (group * NEIGHBOURS..).take(neighbours.len());
            if let Some(n) = places.find(|&n| error(n) > OUTLIER * limit * floor.max(wanted[n].powi(2))) {
                return Err(Mismatch(format!("{}, although NMSE = {nmse:.3e}", element(n))));
            }
        }
        Ok(nmse)
    }

    /// The result's elements at the expected places.
    fn gather(&self, expected: &Expected, result: View) -> Result<Vec<f64>, Mismatch> {
        let (count, places) = (self.defined(), &expected.places);
        if places.iter().any(|&place| place >= count) || (places.is_empty() && expected.len() != count) {
            return Err(Mismatch("the expected values are another case's".to_owned()));
        }
        if places.is_empty() {
            let mut all = result.all();
            all.truncate(count);
            return Ok(all);
        }
        if expected.values.iter().all(|value| value.is_finite()) {
            for (n, row) in result.rows().enumerate() {
                if let Some(i0) = row.iter().position(|value| !value.is_finite()) {
                    return Err(Mismatch(format!("element {:?} is {}", self.dst.nth(n * row.len() + i0), row[i0])));
                }
            }
        }
        Ok(places.iter().map(|&place| result.nth(place)).collect())
    }
}

/// Rounds `wanted` to an unquantised type. Within `slack` of a tie, it goes the way that `got` went.
fn round_toward(dtype: DType, wanted: &mut [f64], got: &[f64], slack: f64) {
    if dtype == DType::F32 || dtype.is_quantized() {
        return;
    }
    for (wanted, got) in wanted.chunks_mut(1024).zip(got.chunks(1024)) {
        let [inward, outward] = [1.0 - slack, 1.0 + slack]
            .map(|factor| round_trip(dtype, &wanted.iter().map(|value| value * factor).collect::<Vec<_>>()));
        for (n, wanted) in wanted.iter_mut().enumerate() {
            *wanted = if got[n] == outward[n] { outward[n] } else { inward[n] };
        }
    }
}

/// The mean square, counting infinities and NaNs as zero.
fn mean_square(values: &[f64]) -> f64 {
    values.iter().filter(|value| value.is_finite()).fold(0.0, |sum, value| sum + value * value) / values.len() as f64
}
