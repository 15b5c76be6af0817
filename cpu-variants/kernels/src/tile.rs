//! The float micro-kernel: `MR` vectors by `NR` broadcast values, summed over a depth.
//!
//! It needs `MR * NR` registers for the sums, `MR` for the vectors and one for a broadcast (two without FMA): 2 x 6
//! fills sixteen registers, and 4 x 6 fills thirty-two.

use ggml_fat_simd::Floats;

/// The sums of a tile: `MR` vectors for each of `NR` columns.
pub type Sums<S, const MR: usize, const NR: usize> = [[<S as Floats>::F; MR]; NR];

/// Loads `MR` adjacent vectors.
#[inline(always)]
pub fn load<S: Floats, const MR: usize>(s: S, from: &[f32]) -> [S::F; MR] {
    let from = &from[..MR * S::LANES];
    let mut vectors = [s.splat(0.0); MR];
    for m in 0..MR {
        vectors[m] = s.load(&from[m * S::LANES..]);
    }
    vectors
}

/// Stores `MR` adjacent vectors.
#[inline(always)]
pub fn store<S: Floats, const MR: usize>(s: S, vectors: [S::F; MR], to: &mut [f32]) {
    let to = &mut to[..MR * S::LANES];
    for m in 0..MR {
        s.store(vectors[m], &mut to[m * S::LANES..]);
    }
}

/// One step of the depth: `sums[n][m] += a[m] * b(n)`.
#[inline(always)]
pub fn step<S: Floats, const MR: usize, const NR: usize>(
    s: S,
    sums: &mut Sums<S, MR, NR>,
    a: [S::F; MR],
    b: impl Fn(usize) -> f32,
) {
    for n in 0..NR {
        let b = s.splat(b(n));
        for m in 0..MR {
            sums[n][m] = s.mul_add(a[m], b, sums[n][m]);
        }
    }
}
