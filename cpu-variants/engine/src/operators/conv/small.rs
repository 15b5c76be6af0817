//! Convolutions with so few pixels that their panels would be partly empty. The patches are small then, and the weights
//! are nearly all the work, so the patches are laid out as the columns of a matrix product.

use super::Conv;
use super::direct::locate;
use crate::error::{Error, Result};
use crate::product::multiply;
use crate::tasks::{ALL, Context, grid, map, read_transposed};
use crate::tensors::{Output, part};
use bytemuck::cast_slice_mut;
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;
use ggml_fat_kernels::row::Binary;
use std::ops::Range;

const MOST_PIXELS: usize = 64;
/// The floats of patches that exist at a time, roughly. Deeper ones are multiplied a slice of the channels at a time.
const PATCH_FLOATS: usize = 256 << 10;
/// A slice's channels are a multiple of this, so that its weights are whole spans.
const CHANNEL_STEP: usize = 256;
/// The filters whose results are turned round together.
const FILTERS: usize = 64;

pub fn suits(conv: &Conv) -> bool {
    conv.size[0] * conv.size[2] <= MOST_PIXELS
}

/// The sums over some channels, into `sums[batch][pixel][filter]`.
fn sum_channels(conv: &Conv, image: &[f32], channels: Range<usize>, sums: Output, context: &Context) -> Result {
    let ([filters, pixels, batches, _], taps) = (sums.ne, conv.weights.ne[0] / conv.channels);
    let len = channels.len() * taps;
    let mut patches = context.temporary(DType::F32, [len, pixels, batches, 1])?;
    grid(
        context,
        patches.reborrow(),
        [ALL, 1, 1, 1],
        4 * len,
        [2 * taps],
        |patch, at @ [_, pixel, batch, _], [offsets]| {
            let offsets: &mut [usize] = cast_slice_mut(offsets);
            locate(conv, pixel..pixel + 1, 1, offsets);
            let patch = patch.floats_mut(at, len).ok_or(Error::Internal)?;
            for (channel, to) in channels.clone().zip(patch.chunks_exact_mut(taps)) {
                let from = &image[batch * conv.steps[1] + channel * conv.steps[0]..];
                to.iter_mut().zip(&*offsets).for_each(|(to, &offset)| *to = from.get(offset).copied().unwrap_or(0.0));
            }
            Ok(())
        },
    )?;
    let weights = part(&conv.weights, [channels.start * taps, 0, 0, 0], [len, filters, 1, 1])?;
    multiply(context, &weights, &patches, sums, Precision::Activations)
}

pub fn run(conv: &Conv, image: &[f32], dst: Output, context: &Context) -> Result {
    let ([pixels, filters, batches, _], taps) = (conv.size, conv.weights.ne[0] / conv.channels);
    let slice = PATCH_FLOATS.div_ceil(taps * pixels * batches).next_multiple_of(CHANNEL_STEP).min(conv.channels);
    let mut sums = context.temporary(DType::F32, [filters, pixels, batches, 1])?;
    context.scope(|context| sum_channels(conv, image, 0..slice, sums.reborrow(), context))?;
    for first in (slice..conv.channels).step_by(slice) {
        context.scope(|context| {
            let mut more = context.temporary(DType::F32, sums.ne)?;
            sum_channels(conv, image, first..conv.channels.min(first + slice), more.reborrow(), context)?;
            let so_far = *sums;
            map(context, sums.reborrow(), [&so_far, &more], 1, &|[a, b], out| {
                context.kernels.binary(Binary::Add, a, b, out);
            })
        })?;
    }
    grid(
        context,
        dst,
        [ALL, FILTERS, 1, 1],
        4 * FILTERS * pixels,
        [FILTERS * pixels],
        |dst, [_, first, batch, _], [turned]| {
            let turned = &mut turned[..dst.size()[1] * pixels];
            read_transposed(context, &sums, [first, 0, batch, 0], pixels, turned);
            (first..).zip(turned.chunks_exact_mut(pixels)).try_for_each(|(filter, sums)| {
                conv.adjust(filter, sums, context);
                conv.complete([0, filter, batch, 0], sums, context);
                context.write(dst, [0, filter, batch, 0], sums)
            })
        },
    )
}
