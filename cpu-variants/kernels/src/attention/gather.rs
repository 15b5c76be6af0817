//! The product of weights and values.
//!
//! Registers: sums for up to six queries by four vectors, those vectors, and a weight. With 16 registers, there are up to
//! three queries, and their weights are held while the vectors pass.

use super::Operand;
use super::ahead::Ahead;
use super::form::{Lanes, teams};
use crate::enter;
use ggml_fat_simd::{Floats, Isa, Spaced};

/// `out = out * keep + weights . values`, for so many `queries`. `factors` has `keep` four times for each query of whole
/// strips, and then, in the same way, the steps of weights that are words.
pub fn all<T: Isa, S: Floats, L: Lanes<S>>(
    isa: T,
    s: S,
    queries: usize,
    weights: &[f32],
    factors: &[f32],
    values: &Operand,
    out: &mut [f32],
) {
    let (vectors, pitch) = (values.lanes / S::LANES, factors.len() / 2);
    let most = if T::REGISTERS >= 32 { 6 } else { 2 + usize::from(L::FUSED) };
    let passes = queries.div_ceil(most) * vectors.div_ceil(4);
    let mut ahead = Ahead::new(values.ahead, passes * weights.len() / pitch * 4 * requests::<S>());
    let mut column = 0;
    while column < vectors {
        let width = 1 << (vectors - column).min(4).ilog2();
        for (first, count) in teams(queries, most) {
            let bytes = &values.bytes[column * S::LANES * L::BYTES..];
            let team = Team { weights, factors, first, bytes, stride: values.stride, lanes: values.lanes };
            let (out, ahead) = (&mut out[first * values.lanes + column * S::LANES..], &mut ahead);
            macro_rules! multiply {
                ($queries:literal) => {
                    match width {
                        1 if const { L::STEP < 2 * S::LANES } => multiply!($queries, 1),
                        2 if const { L::STEP < 4 * S::LANES } => multiply!($queries, 2),
                        _ => multiply!($queries, 4),
                    }
                };
                ($queries:literal, $vectors:literal) => {
                    enter!(isa, team.multiply::<S, L, $queries, $vectors>(s, out, ahead))
                };
            }
            match count {
                6 if const { T::REGISTERS >= 32 } => multiply!(6),
                4 if const { T::REGISTERS >= 32 } => multiply!(4),
                3 => multiply!(3),
                2 => multiply!(2),
                _ => multiply!(1),
            }
        }
        column += width;
    }
}

/// The cache lines of four vectors of halves.
const fn requests<S: Floats>() -> usize {
    S::LANES.div_ceil(8)
}

/// Queries that meet some columns of the values together.
#[derive(Clone, Copy)]
struct Team<'a> {
    weights: &'a [f32],
    factors: &'a [f32],
    first: usize,
    bytes: &'a [u8],
    stride: usize,
    /// The floats from one query's sums to the next one's.
    lanes: usize,
}

impl Team<'_> {
    #[inline(always)]
    fn multiply<S: Floats, L: Lanes<S>, const QUERIES: usize, const VECTORS: usize>(
        self,
        s: S,
        out: &mut [f32],
        shared: &mut Ahead,
    ) {
        let (pitch, size, mut ahead) = (self.factors.len() / 2, S::LANES * L::BYTES, *shared);
        let count = self.weights.len() / pitch;
        let weights = Spaced::new(&self.weights[4 * self.first..], [count, 4 * QUERIES], pitch);
        let window = 3 * self.stride + VECTORS * size;
        let fours = Spaced::new(self.bytes, [count, window], 4 * self.stride);
        let mut sums = [[s.splat(0.0); VECTORS]; QUERIES];
        for four in 0..count {
            let (weights, rows) = (weights.row(four), Spaced::new(fours.row(four), [4, VECTORS * size], self.stride));
            macro_rules! rows {
                ($($row:literal)*) => {$(
                    add_row::<S, L, QUERIES, VECTORS>(s, &weights[$row..], rows.row($row), &mut sums);
                    ahead.request(requests::<S>());
                )*};
            }
            rows!(0 1 2 3);
        }
        let mut out = Spaced::new_mut(out, [QUERIES, VECTORS * S::LANES], self.lanes);
        let keep = &self.factors[4 * self.first..][..4 * QUERIES];
        let steps = &self.factors[pitch + 4 * self.first..][..4 * QUERIES];
        for n in 0..QUERIES {
            let out = out.row_mut(n);
            for m in 0..VECTORS {
                let new = if L::WORDS { s.mul(L::floats(s, sums[n][m]), s.splat(steps[4 * n])) } else { sums[n][m] };
                s.store(s.mul_add(s.load(&out[m * S::LANES..]), s.splat(keep[4 * n]), new), &mut out[m * S::LANES..]);
            }
        }
        *shared = ahead;
    }
}

/// Adds a row, times every fourth weight.
#[inline(always)]
fn add_row<S: Floats, L: Lanes<S>, const QUERIES: usize, const VECTORS: usize>(
    s: S,
    weights: &[f32],
    row: &[u8],
    sums: &mut [[S::F; VECTORS]; QUERIES],
) {
    let size = S::LANES * L::BYTES;
    if QUERIES < VECTORS {
        let mut held = [s.splat(0.0); QUERIES];
        for n in 0..QUERIES {
            held[n] = s.splat(weights[4 * n]);
        }
        for m in 0..VECTORS {
            let value = L::load(s, &row[m * size..]);
            for n in 0..QUERIES {
                sums[n][m] = L::add_product(s, sums[n][m], held[n], value);
            }
        }
    } else {
        let mut held = [s.splat(0.0); VECTORS];
        for m in 0..VECTORS {
            held[m] = L::load(s, &row[m * size..]);
        }
        for n in 0..QUERIES {
            let weight = s.splat(weights[4 * n]);
            for m in 0..VECTORS {
                sums[n][m] = L::add_product(s, sums[n][m], weight, held[m]);
            }
        }
    }
}
