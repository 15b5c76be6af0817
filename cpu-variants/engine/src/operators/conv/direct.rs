//! Any convolution, as a product of the weights with the image's patches. Only one panel of patches exists at a time.

use super::Conv;
use crate::error::Result;
use crate::tasks::{Context, runs};
use crate::tensors::{Output, Tiles};
use crate::threads::Scratch;
use bytemuck::cast_slice_mut;
use ggml_fat_kernels::conv::{NOWHERE, PANEL_STEP, Strided, Taps};
use std::ops::Range;

/// The floats in a panel, which stays in a 32 KiB cache while the weights stream past.
const PANEL_FLOATS: usize = 5 << 10;
/// The most filters and panels in a task. Its weights and sums then fit a 512 KiB level 2 cache.
const FILTERS: usize = 256;
const PANELS: usize = 8;

pub fn run(conv: &Conv, image: &[f32], dst: Output, context: &Context) -> Result {
    let [pixels, filters, batches, _] = conv.size;
    let width = context.kernels.panel_width();
    let (panels, wanted) = (pixels.div_ceil(width), 4 * context.threads());
    let task_pixels = panels.div_ceil(panels.div_ceil(PANELS)) * width;
    let spans = pixels.div_ceil(task_pixels);
    // A small image gets its tasks from the filters, at the price of gathering each panel more often.
    let cuts = filters.div_ceil(FILTERS).max(wanted.div_ceil(spans * batches).min(filters.div_ceil(32)));
    let task_filters = filters.div_ceil(cuts).next_multiple_of(PANEL_STEP);
    // Neighbouring tasks have the same pixels.
    runs(context, Tiles::new(dst.swapped(0, 1), [task_filters, task_pixels, 1, 1]), usize::MAX, |run, scratch| {
        run.each(|dst, at| {
            task(conv, &image[at[2] * conv.steps[1]..], &mut dst.reborrow().swapped(0, 1), context, scratch)
        })
    })
}

fn task(conv: &Conv, image: &[f32], dst: &mut Output, context: &Context, scratch: &mut Scratch) -> Result {
    let ([pixels, filters], batch) =
        ([0, 1].map(|axis| dst.start()[axis]..dst.start()[axis] + dst.size()[axis]), dst.start()[2]);
    let kernels = context.kernels;
    let (width, lanes, taps) = (kernels.panel_width(), kernels.float_lanes(), conv.weights.ne[0] / conv.channels);
    let (panels, count) = (pixels.len().div_ceil(width), filters.len().next_multiple_of(PANEL_STEP));
    let (table, stride) = (taps * width, panels * width);
    let most = conv.channels.div_ceil(conv.channels.div_ceil((PANEL_FLOATS / table).max(1)));
    let depth = (most * taps).next_multiple_of(16);
    let [offsets, inside, starts, panel, weights, out] = scratch.floats([
        2 * panels * table,
        panels * table,
        2 * panels * table / lanes,
        most * table,
        count * depth,
        count * stride,
    ])?;
    let (offsets, starts): (&mut [usize], &mut [usize]) = (cast_slice_mut(offsets), cast_slice_mut(starts));
    locate(conv, pixels.clone(), width, offsets);
    for (inside, &offset) in inside.iter_mut().zip(&*offsets) {
        *inside = f32::from(offset != NOWHERE);
    }
    for (start, offsets) in starts.iter_mut().zip(offsets.chunks_exact(lanes)) {
        *start = common_start(offsets).unwrap_or(NOWHERE);
    }
    weights[filters.len() * depth..].fill(0.0);

    for first in (0..conv.channels).step_by(most) {
        let channels = most.min(conv.channels - first);
        // Reading on to a whole number of vectors is faster than stopping short.
        let len = depth.min(conv.weights.ne[0] - first * taps);
        for (filter, to) in filters.clone().zip(weights.chunks_exact_mut(depth)) {
            context.read(&conv.weights, [first * taps, filter, 0, 0], &mut to[..len]);
        }
        let from = Strided { floats: &image[first * conv.steps[0]..], stride: conv.steps[0] };
        let panel = &mut panel[..channels * table];
        for index in 0..panels {
            let own = index * table..(index + 1) * table;
            let starts = &starts[own.start / lanes..own.end / lanes];
            kernels.gather_panel(from, Taps { offsets: &offsets[own.clone()], inside: &inside[own], starts }, panel);
            let out = Strided { floats: &mut out[index * width..], stride };
            kernels.multiply_panel(panel, Strided { floats: weights, stride: depth }, count, first > 0, out);
        }
    }
    for (filter, out) in filters.zip(out.chunks_exact_mut(stride)) {
        conv.adjust(filter, out, context);
        let (at, out) = ([pixels.start, filter, batch, 0], &mut out[..pixels.len()]);
        conv.complete(at, out, context);
        context.write(dst, at, out)?;
    }
    Ok(())
}

/// Fills `offsets[panel][tap][lane]` with each pixel's sources in a channel.
pub fn locate(conv: &Conv, pixels: Range<usize>, width: usize, offsets: &mut [usize]) {
    let [x, y, z] = conv.axes;
    offsets.fill(NOWHERE);
    for (index, pixel) in pixels.enumerate() {
        let (column, row, layer) = (pixel % x.output, pixel / x.output % y.output, pixel / x.output / y.output);
        let own = &mut offsets[index / width * width * x.taps * y.taps * z.taps + index % width..];
        for (k, layer) in (0..z.taps).filter_map(|k| Some((k, z.source(layer, k)?))) {
            for (j, row) in (0..y.taps).filter_map(|j| Some((j, y.source(row, j)?))) {
                for (i, column) in (0..x.taps).filter_map(|i| Some((i, x.source(column, i)?))) {
                    own[((k * y.taps + j) * x.taps + i) * width] = layer * z.step + row * y.step + column * x.step;
                }
            }
        }
    }
}

/// The offset from which one load would give every lane that is not padding.
fn common_start(offsets: &[usize]) -> Option<usize> {
    let mut starts =
        offsets.iter().enumerate().filter(|&(_, &at)| at != NOWHERE).map(|(lane, at)| at.checked_sub(lane));
    let first = starts.next().unwrap_or(Some(0));
    starts.all(|start| start == first).then_some(first)?
}
