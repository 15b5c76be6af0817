//! Convolutions with so few pixels that their panels would be partly empty. The patches are small then, and the weights
//! are nearly all the work, so the patches are laid out as the columns of a matrix product.

use super::Conv;
use super::direct::locate;
use crate::ops::transfer::{read_transposed, span};
use crate::{Context, Error, Node, PARAMS, Result, Tensor, matmul};
use bytemuck::cast_slice_mut;
use ggml_fat_formats::DType;
use std::ops::Range;

const MOST_PIXELS: usize = 64;
/// The floats of patches that exist at a time, roughly. Deeper ones are multiplied a slice of the channels at a time.
const PATCH_FLOATS: usize = 256 << 10;
/// A slice's channels are a multiple of this, so that its weights are whole spans.
const CHANNEL_STEP: usize = 256;
/// The filters whose results are turned round together.
const FILTERS: usize = 64;

pub fn suits(conv: &Conv) -> bool {
    conv.dst.ne[0] * conv.dst.ne[2] <= MOST_PIXELS
}

/// The sums over some channels, into `sums[batch][pixel][filter]`.
fn multiply(conv: &Conv, image: &[f32], channels: Range<usize>, sums: &Tensor, context: &Context) -> Result {
    let ([filters, pixels, batches, _], taps) = (sums.ne, conv.weights.ne[0] / conv.channels);
    let len = channels.len() * taps;
    let patches = context.temporary(DType::F32, [len, pixels, batches, 1])?;
    context.split(pixels * batches, 4 * len, |range, scratch| {
        let [offsets] = scratch.floats([2 * taps])?;
        let offsets: &mut [usize] = cast_slice_mut(offsets);
        for (pixel, batch) in range.map(|index| (index % pixels, index / pixels)) {
            locate(conv, pixel..pixel + 1, 1, offsets);
            // SAFETY: each task has its own patches, and none reads them yet.
            let patch = unsafe { patches.floats_mut([0, pixel, batch, 0], len) }.ok_or(Error::Internal)?;
            for (channel, to) in channels.clone().zip(patch.chunks_exact_mut(taps)) {
                let from = &image[batch * conv.steps[1] + channel * conv.steps[0]..];
                to.iter_mut().zip(&*offsets).for_each(|(to, &offset)| *to = from.get(offset).copied().unwrap_or(0.0));
            }
        }
        Ok(())
    })?;

    let (mut product, weights) = (Node::new(&matmul::OPS[0], [0; PARAMS], *sums), &conv.weights);
    let start = weights.offset([channels.start * taps, 0, 0, 0]);
    product.set_source(0, weights.view(start, weights.dtype, [len, filters, 1, 1], weights.nb)?);
    product.set_source(1, patches);
    product.compute(context)?;
    context.release_temporary();
    Ok(())
}

pub fn run(conv: &Conv, image: &[f32], context: &Context) -> Result {
    let ([pixels, filters, batches, _], taps) = (conv.dst.ne, conv.weights.ne[0] / conv.channels);
    let slice = PATCH_FLOATS.div_ceil(taps * pixels * batches).next_multiple_of(CHANNEL_STEP).min(conv.channels);
    let sums = context.temporary(DType::F32, [filters, pixels, batches, 1])?;
    multiply(conv, image, 0..slice, &sums, context)?;
    for first in (slice..conv.channels).step_by(slice) {
        let more = context.temporary(DType::F32, sums.ne)?;
        multiply(conv, image, first..conv.channels.min(first + slice), &more, context)?;
        // SAFETY: no task is running, and the borrow ends here.
        let total = unsafe { sums.floats_mut([0; 4], sums.len()) }.ok_or(Error::Internal)?;
        context.kernels.blend(total, 1.0, span(&more, [0; 4], more.len()), 1.0);
        context.release_temporary();
    }

    let blocks = filters.div_ceil(FILTERS);
    context.split(blocks * batches, 4 * FILTERS * pixels, |range, scratch| {
        let [turned] = scratch.floats([FILTERS * pixels])?;
        for (first, batch) in range.map(|index| (index % blocks * FILTERS, index / blocks)) {
            let turned = &mut turned[..FILTERS.min(filters - first) * pixels];
            read_transposed(context, &sums, [first, 0, batch, 0], pixels, turned);
            for (filter, sums) in (first..).zip(turned.chunks_exact_mut(pixels)) {
                conv.adjust(filter, sums, context);
                conv.deliver([0, filter, batch, 0], sums, context)?;
            }
        }
        Ok(())
    })
}
