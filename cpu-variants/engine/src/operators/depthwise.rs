//! Convolutions in which each channel has a kernel of its own.

use super::check::{all_floats, sized, sources};
use super::sweep::Sweep;
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Term};
use crate::tasks::{ALL, Context, as_floats, copy, grid, read_transposed, rows, span};
use crate::tensors::{Output, PIECE, Tensor, swapped};
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[
    Op::new(c"CONV_2D_DW", 2, 6, |node| sweeps(node).map(drop), conv_2d),
    Op::new(c"SSM_CONV", 2, 0, check_sequence, conv_sequence).fusing_as(Term::ShortConvolution),
];

fn sweeps(node: &Node) -> Result<[Sweep; 2]> {
    let [kernel, input] = sources(node)?;
    let [width, height, channels, images] = input.ne;
    let [x, y] = [Sweep::new(node, 0, 2, kernel.ne[0])?, Sweep::new(node, 1, 2, kernel.ne[1])?];
    all_floats(node)?;
    sized(kernel, [x.taps, y.taps, 1, channels])?;
    sized(&node.dst, [x.outputs(width), y.outputs(height), channels, images]).and(Ok([x, y]))
}

fn conv_2d(node: &Node, dst: Output, context: &Context) -> Result {
    let (input, ne) = (node.source(1)?, dst.ne);
    if ne[2] > 1 && input.nb[2] == 4 && node.dst.nb[2] == 4 && !dst.is_in_place() {
        return conv_channels_first(node, dst, context);
    }
    if !dst.has_packed_rows() {
        let mut staged = context.temporary(DType::F32, ne)?;
        conv_planes(node, staged.reborrow(), context)?;
        return copy(context, &staged, dst);
    }
    conv_planes(node, dst, context)
}

/// A padded plane is dealt out into phases, one for each remainder of the two strides. Then what a tap reads for the
/// whole plane is one run of one phase, a little wider than the result.
fn conv_planes(node: &Node, dst: Output, context: &Context) -> Result {
    let ([kernel, input], [x, y], ne) = (sources(node)?, sweeps(node)?, dst.ne);
    let (kernel, input) = (as_floats(context, kernel)?, as_floats(context, input)?);
    let (reach_x, reach_y, taps) = (x.reach(ne[0]), y.reach(ne[1]), x.taps * y.taps);
    let (phases_x, phases_y) = (x.stride.min(reach_x), y.stride.min(reach_y));
    let pitch = reach_x.div_ceil(phases_x);
    let phase_len = pitch.saturating_mul(reach_y.div_ceil(phases_y));
    let lens = [phase_len.saturating_mul(phases_x * phases_y), pitch.saturating_mul(ne[1])];
    let locate = |column: usize, row: usize| {
        (row % phases_y * phases_x + column % phases_x) * phase_len + row / phases_y * pitch + column / phases_x
    };
    grid(
        context,
        dst,
        [ALL, ALL, 1, 1],
        lens[1].saturating_mul(taps),
        lens,
        |dst, [.., channel, image], [phases, sums]| {
            phases.fill(0.0);
            let width = input.ne[0].min(reach_x.saturating_sub(x.padding));
            for row in 0..input.ne[1].min(reach_y.saturating_sub(y.padding)) {
                let values = span(&input, [0, row, channel, image], width);
                for first in 0..phases_x.min(width) {
                    let to = &mut phases[locate(x.padding + first, y.padding + row)..];
                    match phases_x {
                        1 => to[..width].copy_from_slice(values),
                        2 => take_every(2, &values[first..], to),
                        stride => take_every(stride, &values[first..], to),
                    }
                }
            }
            let weights = span(&kernel, [0, 0, 0, channel], taps);
            for (start, sums) in (0..).step_by(PIECE).zip(sums[..(ne[1] - 1) * pitch + ne[0]].chunks_mut(PIECE)) {
                sums.fill(0.0);
                // Without a stride, a row's taps are evenly spaced, and are added in one pass.
                let together = if phases_x == 1 { x.taps } else { 1 };
                for (tap, weights) in (0..).step_by(together).zip(weights.chunks(together)) {
                    let from = start + locate(tap % x.taps * x.dilation, tap / x.taps * y.dilation);
                    context.kernels.add_weighted(weights, &phases[from..], x.dilation, sums);
                }
            }
            (0..ne[1]).try_for_each(|row| context.write(dst, [0, row, channel, image], &sums[row * pitch..][..ne[0]]))
        },
    )
}

/// Copies the first of each `stride` values. It is inlined so that a constant stride is done in vectors.
#[inline(always)]
fn take_every(stride: usize, from: &[f32], to: &mut [f32]) {
    let (whole, to) = (from.chunks_exact(stride), &mut to[..from.len().div_ceil(stride)]);
    if let Some(&last) = whole.remainder().first() {
        to[to.len() - 1] = last;
    }
    to.iter_mut().zip(whole).for_each(|(to, from)| *to = from[0]);
}

/// When a pixel's channels are adjacent, they fill the vectors.
fn conv_channels_first<'a>(node: &Node<'a>, dst: Output, context: &Context) -> Result {
    let ([kernel, input], [x, y]) = (sources(node)?, sweeps(node)?);
    let by_pixel = |tensor: Tensor<'a>| swapped(&swapped(&tensor, 1, 2), 0, 1);
    let (kernel, input) =
        (as_floats(context, &by_pixel(swapped(kernel, 2, 3)))?, as_floats(context, &by_pixel(*input))?);
    let (dst, [channels, width, height, _]) = (dst.swapped(1, 2).swapped(0, 1), input.ne);
    rows(context, dst, x.taps * y.taps, |dst, at @ [_, across, down, image], [buffer]| {
        context.produce(dst, at, buffer, |out| {
            out.fill(0.0);
            for (j, row) in (0..y.taps).filter_map(|j| Some((j, y.input(down, j, height)?))) {
                let weights = span(&kernel, [0, 0, j, 0], x.taps * channels).chunks(channels);
                let values = span(&input, [0, 0, row, image], width * channels);
                for (weights, column) in weights.zip(0..).filter_map(|(w, i)| Some((w, x.input(across, i, width)?))) {
                    context.kernels.add_product(&values[column * channels..][..channels], weights, out);
                }
            }
        })
    })
}

fn check_sequence(node: &Node) -> Result {
    let [input, kernel] = sources(node)?;
    let ([len, channels, sequences, rest], taps) = (input.ne, kernel.ne[0]);
    all_floats(node)?;
    require(rest == 1 && (1..=len + 1).contains(&taps), "an input that holds the kernel's history")?;
    sized(kernel, [taps, channels, 1, 1]).and(sized(&node.dst, [channels, len + 1 - taps, sequences, 1]))
}

/// The input is `[time, channels]` and the result `[channels, time]`, so tiles are transposed and channels fill the
/// vectors.
fn conv_sequence(node: &Node, dst: Output, context: &Context) -> Result {
    const CHANNELS: usize = 128;
    const TOKENS: usize = 32;
    let ([input, kernel], tokens) = (sources(node)?, dst.ne[1]);
    let taps = kernel.ne[0];
    let lens = [(TOKENS + taps) * CHANNELS, taps * CHANNELS, CHANNELS];
    let cost = (tokens.min(TOKENS) + 4) * taps * CHANNELS;
    // A task's tiles follow each other in time.
    grid(
        context,
        dst.swapped(0, 1),
        [TOKENS, CHANNELS, 1, 1],
        cost,
        lens,
        |dst, [first, channel, sequence, _], [values, weights, buffer]| {
            let ([count, width, ..], dst) = (dst.size(), &mut dst.reborrow().swapped(0, 1));
            let (values, weights) = (&mut values[..(count + taps - 1) * width], &mut weights[..taps * width]);
            read_transposed(context, input, [first, channel, sequence, 0], width, values);
            read_transposed(context, kernel, [0, channel, 0, 0], width, weights);
            (0..count).try_for_each(|token| {
                context.produce(dst, [channel, first + token, sequence, 0], &mut buffer[..width], |out| {
                    context.kernels.sum_products(&values[token * width..][..weights.len()], weights, out);
                })
            })
        },
    )
}
