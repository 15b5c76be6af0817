//! Laying the patches under a kernel out as rows, so that a convolution becomes a product.
//!
//! All forms are one problem: an input `[width, height, depth, channels]` becomes `[patch, width, height, depth]`.
//! With fewer than three axes, the batch takes a spare one. The input is padded and converted once; after that, each
//! line of a patch is one move.

use super::check::{counts, flag, floats, sized, sources};
use super::pad::pad_with_zeros;
use super::sweep::Sweep;
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Term};
use crate::tasks::{Context, copy, grid, rows};
use crate::tensors::{At, Output, Tensor, part, points, swapped};

pub const OPS: &[Op] = &[
    Op::new(c"IM2COL", 2, 7, |node| planar(node, 0, node.source(1)?, &node.dst).map(drop), im2col)
        .fusing_as(Term::Patches),
    Op::new(c"IM2COL_3D", 2, 10, |node| volumes(node).map(drop), im2col_3d).fusing_as(Term::SolidPatches),
    Op::new(c"IM2COL_BACK", 2, 7, |node| planar(node, 1, &node.dst, node.source(0)?).map(drop), im2col_back),
];

/// A task's lines of a patch: their cache lines, one each, fill half of a level 1 cache.
const LINES: usize = 256;
/// A task's channels: their pages, one each, fit in the first level of a TLB.
const CHANNELS: usize = 40;
/// A task's places along the width.
const PLACES: usize = 128;

fn patches_size(ne: At, sweeps: [Sweep; 3]) -> At {
    let patch = sweeps.iter().fold(ne[3], |len, sweep| len.saturating_mul(sweep.taps));
    [patch, sweeps[0].outputs(ne[0]), sweeps[1].outputs(ne[1]), sweeps[2].outputs(ne[2])]
}

/// Checks a problem of one or two axes whose kernel is source `kernel`. Returns the image in the common form.
fn planar<'a>(node: &Node, kernel: usize, image: &Tensor<'a>, patches: &Tensor) -> Result<(Tensor<'a>, [Sweep; 3])> {
    let kernel = node.source(kernel)?;
    let mut sweeps = [Sweep::new(node, 0, 2, kernel.ne[0])?, Sweep::STILL, Sweep::STILL];
    let image = if flag(node, 6)? {
        sweeps[1] = Sweep::new(node, 1, 2, kernel.ne[1])?;
        swapped(image, 2, 3)
    } else {
        swapped(&swapped(image, 1, 2), 2, 3)
    };
    floats([&image, patches])?;
    require(node.dst.has_packed_rows(), "a result with packed rows")?;
    sized(patches, patches_size(image.ne, sweeps)).and(Ok((image, sweeps)))
}

fn im2col(node: &Node, dst: Output, context: &Context) -> Result {
    let (image, sweeps) = planar(node, 0, node.source(1)?, &node.dst)?;
    unfold(context, &image, sweeps, dst)
}

/// Checks a problem of three axes, whose input's last axis holds each image's channels in turn. Returns their number.
fn volumes(node: &Node) -> Result<(usize, [Sweep; 3])> {
    let ([kernel, input], [channels]) = (sources(node)?, counts(node, 9)?);
    let sweep = |axis| Sweep::new(node, axis, 3, kernel.ne[axis]);
    let (sweeps, [width, height, depth, planes]) = ([sweep(0)?, sweep(1)?, sweep(2)?], input.ne);
    let mut ne = patches_size([width, height, depth, channels], sweeps);
    ne[3] = ne[3].saturating_mul(planes / channels);
    floats([input, &node.dst])?;
    require(node.dst.has_packed_rows(), "a result with packed rows")?;
    sized(&node.dst, ne).and(Ok((channels, sweeps)))
}

fn im2col_3d(node: &Node, mut dst: Output, context: &Context) -> Result {
    let (input, (channels, sweeps)) = (node.source(1)?, volumes(node)?);
    let ne = [input.ne[0], input.ne[1], input.ne[2], channels];
    let out = patches_size(ne, sweeps);
    (0..input.ne[3] / channels).try_for_each(|image| {
        let patches = dst.reborrow().part([0, 0, 0, image * out[3]], out)?;
        context.scope(|context| unfold(context, &part(input, [0, 0, 0, image * channels], ne)?, sweeps, patches))
    })
}

fn unfold(context: &Context, image: &Tensor, sweeps: [Sweep; 3], dst: Output) -> Result {
    let ([x, y, z], [patch, width, height, depth], size) = (sweeps, dst.ne, dst.dtype.block_bytes());
    let channels = image.ne[3];
    if patch == channels && (0..3).all(|axis| sweeps[axis].padding == 0 && image.ne[axis] > 0) {
        let [nb0, nb1, nb2] = [0, 1, 2].map(|axis| image.nb[axis].saturating_mul(sweeps[axis].stride));
        return copy(context, &image.view(0, image.dtype, dst.ne, [image.nb[3], nb0, nb1, nb2])?, dst);
    }
    // A line is the taps that are adjacent in the input. It is moved with whatever follows it, up to a round size.
    let taps = if x.dilation == 1 { x.taps } else { 1 };
    let (line, lines) = (taps * size, patch / taps);
    let moved = line.next_power_of_two().max(8);
    let ne = [x.reach(width) + (moved - line) / size, y.reach(height), z.reach(depth), channels];
    let mut padded = context.temporary(dst.dtype, ne)?;
    pad_with_zeros(context, image, padded.reborrow(), [x.padding, y.padding, z.padding, 0])?;

    let together = LINES.min(lines / channels * CHANNELS);
    let cost = 4 * lines.min(together) * width.min(PLACES);
    let adjacent = together >= lines && dst.nb[1] == patch * size;
    grid(context, dst, [together * taps, PLACES, 1, 1], cost, [2 * LINES], |dst, [first, places, i2, i3], [offsets]| {
        let block = first / taps..lines.min(first / taps + together);
        let offsets: &mut [usize] = &mut bytemuck::cast_slice_mut(offsets)[..block.len()];
        let starts = points([x.taps / taps, y.taps, z.taps, channels], block.clone());
        for (offset, [i, j, k, channel]) in offsets.iter_mut().zip(starts) {
            *offset = padded.offset([i * x.dilation, j * y.dilation, k * z.dilation, channel]);
        }
        let end = width.min(places + PLACES);
        for place in places..end {
            let start = padded.offset([place * x.stride, i2 * y.stride, i3 * z.stride, 0]);
            let from = padded.bytes(start, padded.extent() - start);
            // A move may spill into the patches that this task writes next.
            let room = offsets.len() * taps * if adjacent { end - place } else { 1 };
            let to = dst.bytes_mut([first, place, i2, i3], room)?;
            match moved {
                8 => move_lines(from, offsets, line, 8, to),
                16 => move_lines(from, offsets, line, 16, to),
                32 => move_lines(from, offsets, line, 32, to),
                _ => move_lines(from, offsets, line, line, to),
            }
        }
        Ok(())
    })
}

/// Packs the `line` bytes at each offset into `to`, moving `moved` bytes wherever there is room for them.
#[inline(always)]
fn move_lines(from: &[u8], offsets: &[usize], line: usize, moved: usize, mut to: &mut [u8]) {
    for &offset in offsets {
        if to.len() >= moved {
            to[..moved].copy_from_slice(&from[offset..offset + moved]);
        } else {
            to[..line].copy_from_slice(&from[offset..][..line]);
        }
        to = &mut to[line..];
    }
}

/// Adds each element of the patches' gradient to the element of the image that it was copied from.
fn im2col_back(node: &Node, dst: Output, context: &Context) -> Result {
    let patches = node.source(0)?;
    let (_, [x, y, _]) = planar(node, 1, &node.dst, patches)?;
    let image = if flag(node, 6)? { dst } else { dst.swapped(1, 2) }.swapped(2, 3);
    rows(context, image, 8 * x.taps * y.taps, |image, at @ [_, row, plane, channel], [sums]| {
        sums.fill(0.0);
        for (j, down) in (0..y.taps).filter_map(|j| Some((j, y.place(row, j, patches.ne[2])?))) {
            for [i, across, ..] in points([x.taps, patches.ne[1], 1, 1], 0..x.taps * patches.ne[1]) {
                if let Some(column) = x.input(across, i, sums.len()) {
                    sums[column] += patches.get_f32([(channel * y.taps + j) * x.taps + i, across, down, plane]);
                }
            }
        }
        context.write(image, at, sums)
    })
}
