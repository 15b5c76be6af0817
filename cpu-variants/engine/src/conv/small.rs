//! Convolutions with so few pixels that their panels would be partly empty. The patches are small then, and the weights
//! are nearly all the work, so the patches are laid out as the columns of a matrix product.

use super::Conv;
use super::direct::locate;
use crate::ops::transfer::read_transposed;
use crate::{Context, Error, Node, PARAMS, Result, matmul};
use bytemuck::cast_slice_mut;
use ggml_fat_formats::DType;

const MOST_PIXELS: usize = 64;
/// The filters whose results are turned round together.
const FILTERS: usize = 64;

pub fn suits(conv: &Conv) -> bool {
    conv.dst.ne[0] * conv.dst.ne[2] <= MOST_PIXELS
}

pub fn run(conv: &Conv, image: &[f32], context: &Context) -> Result {
    let ([pixels, filters, batches, _], len) = (conv.dst.ne, conv.weights.ne[0]);
    let (patches, taps) = (context.temporary(DType::F32, [len, pixels, batches, 1])?, len / conv.channels);
    context.split(pixels * batches, 4 * len, |range, scratch| {
        let [offsets] = scratch.floats([2 * taps])?;
        let offsets: &mut [usize] = cast_slice_mut(offsets);
        for (pixel, batch) in range.map(|index| (index % pixels, index / pixels)) {
            locate(conv, pixel..pixel + 1, 1, offsets);
            // SAFETY: each task has its own patches, and none reads them yet.
            let patch = unsafe { patches.floats_mut([0, pixel, batch, 0], len) }.ok_or(Error::Internal)?;
            for (channel, to) in patch.chunks_exact_mut(taps).enumerate() {
                let from = &image[batch * conv.steps[1] + channel * conv.steps[0]..];
                to.iter_mut().zip(&*offsets).for_each(|(to, &offset)| *to = from.get(offset).copied().unwrap_or(0.0));
            }
        }
        Ok(())
    })?;

    let sums = context.temporary(DType::F32, [filters, pixels, batches, 1])?;
    let mut product = Node::new(&matmul::OPS[0], [0; PARAMS], sums);
    product.set_source(0, conv.weights);
    product.set_source(1, patches);
    product.compute(context)?;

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
