//! The float micro-kernel: `MR` vectors by `NR` broadcast values, summed over a depth.
//!
//! It needs `MR * NR` registers for the sums, `MR` for the vectors and one for a broadcast (two without FMA): 2 x 6
//! or 3 x 4 fills sixteen registers, and 3 x 8 nearly fills thirty-two. Matrix products and convolutions share it.

use crate::inlined;
use crate::weights::four;
use ggml_fat_simd::{Floats, Spaced};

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

/// [`load`], or zeros if the memory `is_blank`.
#[inline(always)]
pub fn load_unless<S: Floats, const MR: usize>(s: S, is_blank: bool, from: &[f32]) -> [S::F; MR] {
    if is_blank { [s.splat(0.0); MR] } else { load(s, from) }
}

/// Stores `MR` adjacent vectors.
#[inline(always)]
pub fn store<S: Floats, const MR: usize>(s: S, vectors: [S::F; MR], to: &mut [f32]) {
    let to = &mut to[..MR * S::LANES];
    for m in 0..MR {
        s.store(vectors[m], &mut to[m * S::LANES..]);
    }
}

/// Adds a tile to columns that are `stride` apart, or replaces them if they are `blank`.
#[inline(always)]
pub fn put<S: Floats, const MR: usize, const NR: usize>(
    s: S,
    mut sums: Sums<S, MR, NR>,
    blank: bool,
    to: &mut [f32],
    stride: usize,
) {
    let to = &mut to[..(NR - 1) * stride + MR * S::LANES];
    for n in 0..NR {
        let before: [S::F; MR] = load_unless(s, blank, &to[n * stride..]);
        for m in 0..MR {
            sums[n][m] = s.add(before[m], sums[n][m]);
        }
        store(s, sums[n], &mut to[n * stride..]);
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
    step_by(s, sums, a, b, inlined!(|a, b, sum| s.mul_add(a, b, sum)));
}

/// The same with any multiply-add.
#[inline(always)]
fn step_by<S: Floats, const MR: usize, const NR: usize>(
    s: S,
    sums: &mut Sums<S, MR, NR>,
    a: [S::F; MR],
    b: impl Fn(usize) -> f32,
    add: impl Fn(S::F, S::F, S::F) -> S::F,
) {
    for n in 0..NR {
        let b = s.splat(b(n));
        for m in 0..MR {
            sums[n][m] = add(a[m], b, sums[n][m]);
        }
    }
}

/// The products of a `panel`, which has `MR` vectors for each step, with `NR` columns that are `stride` apart, a
/// multiple of 4. `add` is the multiply-add, and `pace` hears the number of each four steps before they are taken.
#[inline(always)]
pub fn product<S: Floats, const MR: usize, const NR: usize>(
    s: S,
    panel: &[f32],
    columns: &[f32],
    stride: usize,
    add: impl Fn(S::F, S::F, S::F) -> S::F,
    mut pace: impl FnMut(usize),
) -> Sums<S, MR, NR> {
    let (rows, add) = (MR * S::LANES, inlined!(|a, b, sum| s.settle(add(a, b, sum))));
    let (steps, mut sums) = (panel.len() / rows, [[s.splat(0.0); MR]; NR]);
    let (quads, _) = columns.as_chunks::<4>();
    let quads = Spaced::new(quads, [NR, steps / 4], stride / 4);
    for (quad, panel) in (0..steps / 4).zip(panel.chunks_exact(4 * rows)) {
        pace(quad);
        four!(|i| step_by(s, &mut sums, load(s, &panel[i * rows..]), inlined!(|n: usize| quads.row(n)[quad][i]), add));
    }
    for at in steps - steps % 4..steps {
        step_by(s, &mut sums, load(s, &panel[at * rows..]), inlined!(|n: usize| columns[n * stride + at]), add);
    }
    sums
}
