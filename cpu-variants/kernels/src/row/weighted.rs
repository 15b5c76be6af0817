//! Adding weighted rows of a matrix to one row.
//!
//! Registers: eight sums and a weight.

use super::lanes::map;
use crate::inlined;
use ggml_fat_simd::{Floats, Spaced};

/// See [`RowKernels::add_weighted`](super::RowKernels::add_weighted).
#[inline(always)]
pub fn add<S: Floats>(s: S, weights: &[f32], rows: &[f32], stride: usize, out: &mut [f32]) {
    let at = add_bands::<S, 8>(s, weights, rows, stride, out, 0);
    let at = add_bands::<S, 2>(s, weights, rows, stride, out, at);
    let rest = &mut out[at..];
    if !rest.is_empty() {
        for (i, &weight) in weights.iter().enumerate() {
            let row = &rows[i * stride + at..][..rest.len()];
            map(s, [row], rest, inlined!(|[x]: [_; 1], sum| s.mul_add(x, s.splat(weight), sum)));
        }
    }
}

/// Does as many bands of `N` vectors as fit from `at` on, and returns where they end.
#[inline(always)]
fn add_bands<S: Floats, const N: usize>(
    s: S,
    weights: &[f32],
    rows: &[f32],
    stride: usize,
    out: &mut [f32],
    mut at: usize,
) -> usize {
    while out.len() - at >= N * S::LANES {
        let band = &mut out[at..][..N * S::LANES];
        let mut sums = [s.splat(0.0); N];
        for j in 0..N {
            sums[j] = s.load(&band[j * S::LANES..]);
        }
        for (i, &weight) in weights.iter().enumerate() {
            let row = &rows[i * stride + at..][..N * S::LANES];
            for j in 0..N {
                sums[j] = s.mul_add(s.load(&row[j * S::LANES..]), s.splat(weight), sums[j]);
            }
        }
        for j in 0..N {
            s.store(sums[j], &mut band[j * S::LANES..]);
        }
        at += N * S::LANES;
    }
    at
}

/// See [`RowKernels::sum_products`](super::RowKernels::sum_products).
#[inline(always)]
pub fn sum_products<S: Floats>(s: S, a: &[f32], b: &[f32], out: &mut [f32]) {
    let (len, band) = (out.len(), 4 * S::LANES);
    let count = a.len() / len.max(1);
    let mut bands = out.chunks_exact_mut(band);
    for (at, out) in (0..).step_by(band).zip(&mut bands) {
        let (a, b) = (Spaced::new(&a[at..], [count, band], len), Spaced::new(&b[at..], [count, band], len));
        let mut sums = [s.splat(0.0); 4];
        for row in 0..count {
            for j in 0..4 {
                sums[j] = s.mul_add(s.load(&a.row(row)[j * S::LANES..]), s.load(&b.row(row)[j * S::LANES..]), sums[j]);
            }
        }
        for j in 0..4 {
            s.store(sums[j], &mut out[j * S::LANES..]);
        }
    }
    let rest = bands.into_remainder();
    if !rest.is_empty() {
        rest.fill(0.0);
        for end in (1..=count).map(|row| row * len) {
            let rows = [&a[end - rest.len()..end], &b[end - rest.len()..end]];
            map(s, rows, rest, inlined!(|[a, b]: [_; 2], sum| s.mul_add(a, b, sum)));
        }
    }
}
