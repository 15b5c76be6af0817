//! Transposed convolutions: a product gives each input's contribution to each tap, and the overlaps are added up.

use super::check::{all_floats, counts, sized, sizes, sources};
use super::sweep::Sweep;
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op};
use crate::product::multiply;
use crate::tasks::{Context, as_floats, rows, span};
use crate::tensors::{At, Output, Tensor, reshaped, swapped};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;

pub const OPS: &[Op] = &[
    Op::new(c"CONV_TRANSPOSE_1D", 2, 3, check_1d, conv_1d),
    Op::new(c"CONV_TRANSPOSE_2D", 2, 1, check_2d, conv_2d),
    Op::new(c"COL2IM_1D", 1, 3, |node| fold_sweep(node).map(drop), fold),
];

/// A sweep over the result, whose stride is parameter 0.
fn sweep(node: &Node, taps: usize, padding: usize) -> Result<Sweep> {
    let [stride] = counts(node, 0)?;
    require(taps > 0, "a kernel that is not empty")?;
    Ok(Sweep { taps, stride, padding, dilation: 1 })
}

/// The length of the result along an axis whose input has `len` elements.
fn grown(sweep: Sweep, len: usize) -> Result<usize> {
    let full = len.checked_sub(1).and_then(|steps| steps.checked_mul(sweep.stride)?.checked_add(sweep.taps));
    full.and_then(|full| full.checked_sub(2 * sweep.padding)).ok_or(Error::Unsupported("an input that is not empty"))
}

/// The same elements with a new axis of size 1 after the first. The last axis must have size 1.
fn as_one_row<'a>(tensor: &Tensor<'a>) -> Tensor<'a> {
    swapped(&swapped(tensor, 2, 3), 1, 2)
}

fn check_1d(node: &Node) -> Result {
    let [kernel, input] = sources(node)?;
    all_floats(node)?;
    require(node.params[1..3] == [0, 1], "no padding or dilation")?;
    require(kernel.ne[2..] == [input.ne[1], 1] && input.ne[3] == 1, "a kernel for each input channel")?;
    sized(&node.dst, [grown(sweep(node, kernel.ne[0], 0)?, input.ne[0])?, kernel.ne[1], input.ne[2], 1])
}

fn conv_1d(node: &Node, dst: Output, context: &Context) -> Result {
    let [kernel, input] = sources(node)?.map(as_one_row);
    convolve(context, &kernel, &input, [sweep(node, kernel.ne[0], 0)?, Sweep::STILL], dst.swapped(2, 3).swapped(1, 2))
}

fn check_2d(node: &Node) -> Result {
    let [kernel, input] = sources(node)?;
    let grown = |axis: usize| grown(sweep(node, kernel.ne[axis], 0)?, input.ne[axis]);
    all_floats(node)?;
    require(kernel.ne[3] == input.ne[2], "a kernel for each input channel")?;
    sized(&node.dst, [grown(0)?, grown(1)?, kernel.ne[2], input.ne[3]])
}

fn conv_2d(node: &Node, dst: Output, context: &Context) -> Result {
    let [kernel, input] = sources(node)?;
    convolve(context, kernel, input, [sweep(node, kernel.ne[0], 0)?, sweep(node, kernel.ne[1], 0)?], dst)
}

/// A tensor's elements as floats in another shape.
fn shaped<'a>(context: &'a Context, tensor: &Tensor<'a>, ne: At) -> Result<Tensor<'a>> {
    reshaped(&as_floats(context, tensor)?, ne).ok_or(Error::Internal)
}

/// The kernel is `[width, height, outputs, inputs]`, and the images are `[width, height, channels, batch]`.
fn convolve(context: &Context, kernel: &Tensor, input: &Tensor, sweeps: [Sweep; 2], dst: Output) -> Result {
    let [width, height, channels, images] = input.ne;
    let (pixels, taps) = (width * height, kernel.ne[0] * kernel.ne[1] * kernel.ne[2]);
    let by_pixel = as_floats(context, &swapped(&shaped(context, input, [pixels, channels, images, 1])?, 0, 1))?;
    let by_tap = as_floats(context, &swapped(&shaped(context, kernel, [taps, channels, 1, 1])?, 0, 1))?;
    let mut shares = context.temporary(DType::F32, [pixels * images, taps, 1, 1])?;
    multiply(
        context,
        &shaped(context, &by_pixel, [channels, pixels * images, 1, 1])?,
        &by_tap,
        shares.reborrow(),
        Precision::Activations,
    )?;
    add_overlaps(context, &shaped(context, &shares, [width, height, images, taps])?, sweeps, dst)
}

/// `shares` is `[width, height, batch, taps]`, whose last axis runs across the kernel, down it, then over channels.
fn add_overlaps(context: &Context, shares: &Tensor, [x, y]: [Sweep; 2], dst: Output) -> Result {
    let ([width, height, ..], len) = (shares.ne, dst.ne[0]);
    let cost = 4 * x.taps.div_ceil(x.stride) * y.taps.div_ceil(y.stride);
    rows(context, dst, cost, |dst, at @ [_, row, channel, image], [sums]| {
        sums.fill(0.0);
        for (j, down) in (0..y.taps).filter_map(|j| Some((j, y.place(row, j, height)?))) {
            for i in 0..x.taps {
                let values = span(shares, [0, down, image, (channel * y.taps + j) * x.taps + i], width);
                let skipped = x.padding.saturating_sub(i).div_ceil(x.stride).min(width);
                let first = x.input(skipped, i, len).unwrap_or(len);
                sums[first..].chunks_mut(x.stride).zip(&values[skipped..]).for_each(|(sum, value)| sum[0] += value);
            }
        }
        context.write(dst, at, sums)
    })
}

/// The parameters are the stride, the channels, and how much to crop from each end.
fn fold_sweep(node: &Node) -> Result<Sweep> {
    let (columns, [channels], [padding]) = (node.source(0)?, counts(node, 1)?, sizes(node, 2)?);
    let sweep = sweep(node, columns.ne[0] / channels, padding)?;
    all_floats(node)?;
    sized(columns, [sweep.taps * channels, columns.ne[1], 1, 1])?;
    sized(&node.dst, [grown(sweep, columns.ne[1])?, channels, 1, 1]).and(Ok(sweep))
}

fn fold(node: &Node, dst: Output, context: &Context) -> Result {
    let shares = swapped(&as_floats(context, &swapped(node.source(0)?, 0, 1))?, 1, 3);
    add_overlaps(context, &shares, [fold_sweep(node)?, Sweep::STILL], dst.swapped(2, 3).swapped(1, 2))
}
