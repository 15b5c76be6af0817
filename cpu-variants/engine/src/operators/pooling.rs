//! The maximum or the average of a sliding window.
//!
//! The parameters are the kind (0 for the maximum), then each axis's window, each stride and each padding.

use super::check::{all_floats, counts, flag, sized, sizes, sources};
use crate::error::Result;
use crate::nodes::{Node, Op};
use crate::tasks::{ALL, Context, STRETCH, grid};
use crate::tensors::{Output, Tensor, points};
use std::ops::Range;

pub const OPS: &[Op] = &[
    Op::new(
        c"POOL_1D",
        1,
        4,
        |node| check(node, 1, node.source(0)?, &node.dst),
        |node, dst, context| pool(node, dst, context, 1),
    ),
    Op::new(
        c"POOL_2D",
        1,
        7,
        |node| check(node, 2, node.source(0)?, &node.dst),
        |node, dst, context| pool(node, dst, context, 2),
    ),
    Op::new(c"POOL_2D_BACK", 2, 7, check_back, pool_back),
];

#[derive(Clone, Copy)]
struct Window {
    size: usize,
    stride: usize,
    padding: usize,
}

impl Window {
    /// The windows across and down, for an operator of one or two axes.
    fn both(node: &Node, axes: usize) -> Result<[Self; 2]> {
        let mut windows = [Self { size: 1, stride: 1, padding: 0 }; 2];
        for axis in 0..axes {
            let ([size], [stride]) = (counts(node, 1 + axis)?, counts(node, 1 + axes + axis)?);
            windows[axis] = Self { size, stride, padding: sizes::<1>(node, 1 + 2 * axes + axis)?[0] };
        }
        Ok(windows)
    }

    /// The elements of an input of `len` that the window covers at a place.
    #[inline]
    fn covers(self, place: usize, len: usize) -> Range<usize> {
        let edge = |offset: usize| (place * self.stride + offset).saturating_sub(self.padding).min(len);
        edge(0)..edge(self.size)
    }
}

/// The pooled size is left free: ggml derives it from a fractional padding, of which the parameters hold only the whole.
fn check(node: &Node, axes: usize, input: &Tensor, pooled: &Tensor) -> Result {
    let mut ne = input.ne;
    ne[..axes].copy_from_slice(&pooled.ne[..axes]);
    flag(node, 0).and(Window::both(node, axes)).and(all_floats(node)).and(sized(pooled, ne))
}

/// As in ggml, an average counts the padding in two dimensions, but not in one.
fn pool(node: &Node, dst: Output, context: &Context, axes: usize) -> Result {
    let (input, [x, y], averages) = (node.source(0)?, Window::both(node, axes)?, flag(node, 0)?);
    let ([width, height, ..], len) = (input.ne, dst.ne[0]);
    // A task's places, and the most of a row that they cover.
    let run = len.min((STRETCH / x.stride).max(1));
    let reach = width.min((run - 1) * x.stride + x.size);
    let cost = reach.saturating_mul(y.size).saturating_add(run.saturating_mul(4 * x.size));
    grid(context, dst, [run, 1, 1, 1], cost, [reach, reach, run], |dst, at, [buffer, columns, out]| {
        let out = &mut out[..run.min(len - at[0])];
        let (first, end) = (x.covers(at[0], width).start, x.covers(at[0] + out.len() - 1, width).end);
        let columns = &mut columns[..end - first];
        columns.fill(if averages { 0.0 } else { f32::MIN });
        for row in y.covers(at[1], height) {
            let row = context.borrow(input, [first, row, at[2], at[3]], &mut buffer[..end - first]);
            if averages {
                context.kernels.blend(columns, 1.0, row, 1.0);
            } else {
                columns.iter_mut().zip(row).for_each(|(max, &value)| *max = max.max(value));
            }
        }
        for (place, out) in (at[0]..).zip(out.iter_mut()) {
            let covered = x.covers(place, width);
            let values = &columns[covered.start - first..covered.end - first];
            *out = if averages {
                values.iter().sum::<f32>() / if axes == 1 { values.len().max(1) } else { x.size * y.size } as f32
            } else {
                values.iter().copied().fold(f32::MIN, f32::max)
            };
        }
        context.write(dst, at, out)
    })
}

fn check_back(node: &Node) -> Result {
    let [gradient, input] = sources(node)?;
    check(node, 2, input, gradient).and(sized(&node.dst, input.ne))
}

/// Source 0 is the pooled gradient, and source 1 the input. A maximum's gradient goes to its first occurrence.
fn pool_back(node: &Node, dst: Output, context: &Context) -> Result {
    let ([gradient, input], [x, y], averages) = (sources(node)?, Window::both(node, 2)?, flag(node, 0)?);
    let ([width, height, ..], [across, down, ..]) = (input.ne, gradient.ne);
    let cost = (4 * across * down).saturating_mul(x.size * y.size);
    grid(context, dst, [ALL, ALL, 1, 1], cost, [width * height], |dst, [.., i2, i3], [sums]| {
        sums.fill(0.0);
        for [i0, i1, ..] in points([across, down, 1, 1], 0..across * down) {
            let share = gradient.get_f32([i0, i1, i2, i3]);
            let cells = y.covers(i1, height).flat_map(|row| x.covers(i0, width).map(move |column| [column, row]));
            if averages {
                cells.for_each(|[column, row]| sums[row * width + column] += share / (x.size * y.size) as f32);
                continue;
            }
            let values = cells.map(|[column, row]| (input.get_f32([column, row, i2, i3]), row * width + column));
            if let Some((_, cell)) = values.reduce(|best, next| if next.0 > best.0 { next } else { best }) {
                sums[cell] += share;
            }
        }
        (0..).zip(sums.chunks(width)).try_for_each(|(row, sums)| context.write(dst, [0, row, i2, i3], sums))
    })
}
