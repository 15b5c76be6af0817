//! Rows of any length in bounded memory, for operators that need a whole row to find a piece of the result.

use super::{ALL, Context, grid};
use crate::error::Result;
use crate::tensors::{At, Output, Tensor, points};
use ggml_fat_formats::DType;

/// The most elements of a row that a task holds at once: whole blocks of every type, and more than a model's width.
pub const STRETCH: usize = 32 << 10;

/// The start and length of each stretch of the row at `at`, which has `len` elements.
#[inline]
pub fn stretches([_, i1, i2, i3]: At, len: usize) -> impl Iterator<Item = (At, usize)> {
    (0..len).step_by(STRETCH).map(move |i0| ([i0, i1, i2, i3], STRETCH.min(len - i0)))
}

/// Runs `work` on every row of `dst`, which comes from a row of `len` elements, with buffers as long as that row's first stretch.
/// `cost` is one element's.
#[inline]
pub fn long_rows<const N: usize>(
    context: &Context,
    dst: Output,
    len: usize,
    cost: usize,
    work: impl Fn(&mut Output, At, &mut [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    grid(context, dst, [ALL, 1, 1, 1], len.saturating_mul(cost).saturating_add(64), [len.min(STRETCH); N], work)
}

/// The sum of `term` over the stretches of a row.
#[inline]
pub fn row_sum(context: &Context, x: &Tensor, at: At, buffer: &mut [f32], term: impl Fn(&[f32]) -> f64) -> f64 {
    stretches(at, x.ne[0]).map(|(at, len)| term(context.borrow(x, at, &mut buffer[..len]))).sum()
}

/// The greatest element of a row, skipping NaNs.
#[inline]
pub fn row_max(context: &Context, x: &Tensor, at: At, buffer: &mut [f32]) -> f32 {
    let greatest = |(at, len): (At, usize)| context.kernels.max(context.borrow(x, at, &mut buffer[..len]));
    stretches(at, x.ne[0]).map(greatest).fold(f32::NEG_INFINITY, f32::max)
}

/// The sum of the products of two rows.
#[inline]
pub fn row_dot(context: &Context, [a, b]: [&Tensor; 2], at: At, [first, second]: [&mut [f32]; 2]) -> f32 {
    let dot = |(at, len): (At, usize)| {
        context.kernels.dot(context.borrow(a, at, &mut first[..len]), context.borrow(b, at, &mut second[..len]))
    };
    stretches(at, a.ne[0]).map(dot).map(f64::from).sum::<f64>() as f32
}

/// The sum of `term` over the points of a grid, added in an order that no thread count changes.
pub fn total<const N: usize>(
    context: &Context,
    counts: At,
    cost: usize,
    lens: [usize; N],
    term: impl Fn(At, &mut [&mut [f32]; N]) -> f64 + Sync,
) -> Result<f64> {
    const PARTS: usize = 1024;
    let count: usize = counts.iter().product();
    let each = count.div_ceil(PARTS).max(1);
    let mut parts = context.temporary(DType::F64, [count.div_ceil(each), 1, 1, 1])?;
    grid(
        context,
        parts.reborrow(),
        [1; 4],
        each.saturating_mul(cost.saturating_add(64)),
        lens,
        |parts, at, buffers| {
            let points = points(counts, at[0] * each..count.min((at[0] + 1) * each));
            parts.set(at, points.map(|point| term(point, buffers)).sum::<f64>());
            Ok(())
        },
    )?;
    Ok((0..parts.len()).map(|part| parts.get::<f64>([part, 0, 0, 0])).sum())
}
