//! 3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), which needs a quarter of the multiplications.
//!
//! A *tile* is 4 x 4 results. Its 6 x 6 inputs and each filter are transformed to 36 *points*, each point is a matrix
//! product over the channels, and the sums are transformed back. Channels, then filters, run along the lanes. The
//! image is transformed a few *blocks* of tiles at a time, for all tasks to share; the filters as they are needed.

use super::Conv;
use crate::error::{Error, Result};
use crate::tasks::{ALL, Context, runs};
use crate::tensors::{Output, Tensor, Tiles};
use crate::threads::Scratch;
use ggml_fat_formats::DType;
use ggml_fat_kernels::conv::{Lines, PANEL_STEP, Strided, Transform};

/// The channels in one step of the products.
const DEPTH: usize = 64;
/// The most tiles in a block, and across one. Transforming the filters costs as much as about six tiles.
const TILES: usize = 128;
const COLUMNS: usize = 16;
/// The transformed image stays below this many floats for each thread if it can, so that it is read from cache.
const SHARED_FLOATS: usize = 1 << 20;

/// Whether the convolution has the form, and enough channels and filters to pay for the transforms.
pub fn suits(conv: &Conv) -> bool {
    let [x, y, z] = conv.axes;
    [x, y].iter().all(|axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1) && axis.output >= 8)
        && (z.input, z.output, z.taps, z.padding, x.step) == (1, 1, 1, 0, 1)
        && conv.channels >= 16
        && conv.size[1] >= 32
        && u32::try_from(conv.steps[0]).is_ok()
}

/// A rectangle of tiles in one batch.
struct Block {
    /// The first result's column and row.
    corner: [usize; 2],
    columns: usize,
    rows: usize,
    batch: usize,
}

impl Block {
    /// The tiles, padded for the kernel.
    fn count(&self) -> usize {
        (self.columns * self.rows).next_multiple_of(PANEL_STEP)
    }

    /// The floats from one point to the next, with `len` for each tile. One more line keeps points in separate sets.
    fn plane(&self, len: usize) -> usize {
        self.count() * len + 16
    }
}

pub fn run(conv: &Conv, image: &[f32], dst: Output, context: &Context) -> Result {
    let [across, down] = [0, 1].map(|axis| conv.axes[axis].output.div_ceil(4));
    let evenly = |len: usize, most: usize| len.div_ceil(len.div_ceil(most));
    let columns = evenly(across, COLUMNS);
    let rows = evenly(down, TILES / columns);
    let grid = [across.div_ceil(columns), down.div_ceil(rows)];
    let block = |index: usize| {
        let (x, y) = (index % grid[0] * columns, index / grid[0] % grid[1] * rows);
        let batch = index / grid[0] / grid[1];
        Block { corner: [4 * x, 4 * y], columns: columns.min(across - x), rows: rows.min(down - y), batch }
    };
    let (blocks, steps, size) =
        (grid[0] * grid[1] * conv.size[2], conv.channels.div_ceil(DEPTH), 36 * block(0).plane(DEPTH));
    let band = evenly(blocks, (SHARED_FLOATS * context.threads() / (steps * size)).max(1));
    let mut points = context.temporary(DType::F32, [size, steps, band, 1])?;
    let (width, [x, y, _]) = (context.kernels.panel_width(), conv.axes);
    let panels = conv.size[1].div_ceil(width);
    // As `[filters, columns, rows, batches]`, so that the panels of a block are neighbours.
    let mut dst = dst.reshaped([x.output, y.output, conv.size[1], conv.size[2]])?.swapped(1, 2).swapped(0, 1);
    for first in (0..blocks).step_by(band) {
        let count = band.min(blocks - first);
        runs(
            context,
            Tiles::new(points.reborrow(), [ALL, 1, 1, 1]).only(0..count * steps),
            usize::MAX,
            |run, scratch| {
                run.each(|to, at @ [_, step, slot, _]| {
                    let to = to.floats_mut(at, size).ok_or(Error::Internal)?;
                    spread(conv, image, &block(first + slot), step * DEPTH, to, context, scratch)
                })
            },
        )?;
        let tiles = Tiles::new(dst.reborrow(), [width, 4 * columns, 4 * rows, 1])
            .only(first * panels..(first + count) * panels);
        runs(context, tiles, usize::MAX, |run, scratch| {
            run.each(|dst, [_, left, top, batch]| {
                let index = (batch * grid[1] + top / (4 * rows)) * grid[0] + left / (4 * columns);
                let dst = &mut dst.reborrow().swapped(0, 1).swapped(1, 2);
                multiply(conv, &block(index), dst, (&points, index - first), context, scratch)
            })
        })?;
    }
    Ok(())
}

fn lines<F>(floats: F, stride: usize, step: usize) -> Lines<F> {
    Lines { floats, stride, step }
}

/// Transforms a block's inputs in the channels from `first` on, into `to[point][tile][channel]`.
fn spread(
    conv: &Conv,
    image: &[f32],
    block: &Block,
    first: usize,
    to: &mut [f32],
    context: &Context,
    scratch: &mut Scratch,
) -> Result {
    let (kernels, [x, y, _], plane) = (context.kernels, conv.axes, block.plane(DEPTH));
    let (pixels, channels) = (4 * block.columns + 2, DEPTH.min(conv.channels - first));
    let len = pixels * DEPTH;
    let [window, half] = scratch.floats([6 * len; 2])?;
    let left = x.padding.saturating_sub(block.corner[0]).min(pixels);
    let start = block.corner[0].saturating_sub(x.padding);
    let inside = (pixels - left).min(x.input.saturating_sub(start));
    let image = &image[block.batch * conv.steps[1] + first * conv.steps[0]..];
    window.fill(0.0);
    for row in 0..block.rows {
        // Neighbouring tiles share two rows.
        window.copy_within(4 * len.., 0);
        for (i, to) in window.chunks_exact_mut(len).enumerate().skip(if row == 0 { 0 } else { 2 }) {
            match y.source(block.corner[1] + 4 * row, i).filter(|_| inside > 0) {
                Some(at) => {
                    let from = &image[at * y.step + start..];
                    kernels.transpose(from, conv.steps[0], [channels, inside], &mut to[left * DEPTH..], DEPTH);
                }
                None => to.fill(0.0),
            }
        }
        kernels.transform(Transform::Image, lines(window, len, 0), lines(half, len, 0), [len, 1]);
        for (i, from) in half.chunks_exact(len).enumerate() {
            let to = lines(&mut to[6 * i * plane + row * block.columns * DEPTH..], plane, DEPTH);
            kernels.transform(Transform::Image, lines(from, DEPTH, 4 * DEPTH), to, [DEPTH, block.columns]);
        }
    }
    for point in to.chunks_exact_mut(plane).take(36) {
        point[block.columns * block.rows * DEPTH..].fill(0.0);
    }
    Ok(())
}

/// Computes a block's results for one panel of filters, from a slot of the transformed image.
fn multiply(
    conv: &Conv,
    block: &Block,
    dst: &mut Output,
    (points, slot): (&Tensor, usize),
    context: &Context,
    scratch: &mut Scratch,
) -> Result {
    let (kernels, width) = (context.kernels, context.kernels.panel_width());
    let filters = dst.start()[2]..dst.start()[2] + dst.size()[2];
    let (plane, size) = (block.plane(width), DEPTH * width + 16);
    let [sums, rows, taps, half, panels] = scratch.floats([36 * plane, 9 * size, 9 * size, 18 * size, 6 * size])?;
    rows.fill(0.0);
    for (step, first) in (0..conv.channels).step_by(DEPTH).enumerate() {
        let channels = DEPTH.min(conv.channels - first);
        let len = 9 * channels;
        for (filter, to) in filters.clone().zip(rows.chunks_exact_mut(9 * DEPTH)) {
            context.read(&conv.weights, [9 * first, filter, 0, 0], &mut to[..len]);
        }
        kernels.transpose(rows, 9 * DEPTH, [width, len], taps, width);
        let from = lines(&*taps, 3 * width, 9 * width);
        kernels.transform(Transform::Filter, from, lines(half, 3 * size, 3 * width), [3 * width, channels]);
        let image = points.floats([0, step, slot, 0], points.ne[0]).ok_or(Error::Internal)?;
        for (i, from) in half.chunks_exact(3 * size).enumerate() {
            let from = lines(from, width, 3 * width);
            kernels.transform(Transform::Filter, from, lines(panels, size, width), [width, channels]);
            for (point, panel) in (6 * i..).zip(panels.chunks_exact(size)) {
                // The next step's weights are short runs far apart, which the CPU would not guess.
                for filter in filters.clone().skip(point).step_by(36) {
                    let ahead = conv.weights.offset([9 * (first + DEPTH), filter, 0, 0]);
                    conv.weights.prefetch(ahead, conv.weights.dtype.row_bytes(9 * DEPTH));
                }
                let tiles = Strided { floats: &image[point * block.plane(DEPTH)..], stride: DEPTH };
                let out = Strided { floats: &mut sums[point * plane..], stride: width };
                kernels.multiply_panel(&panel[..channels * width], tiles, block.count(), step > 0, out);
            }
        }
    }

    // The filters' buffers are free now, and large enough for a row of tiles.
    const { assert!(24 * COLUMNS <= 18 * DEPTH && 16 * COLUMNS <= 9 * DEPTH) };
    let ([x, y, _], len, pixels) = (conv.axes, block.columns * width, 4 * block.columns);
    for row in 0..block.rows {
        for i in 0..6 {
            let from = lines(&sums[6 * i * plane + row * len..], plane, 0);
            kernels.transform(Transform::Result, from, lines(&mut half[i * len..], 6 * len, 0), [len, 1]);
        }
        for j in 0..4 {
            let (from, to) =
                (lines(&half[6 * j * len..], len, width), lines(&mut taps[j * width..], 4 * len, 4 * width));
            kernels.transform(Transform::Result, from, to, [width, block.columns]);
        }
        kernels.transpose(taps, width, [4 * pixels, width], rows, 4 * pixels);
        let [left, top] = [block.corner[0], block.corner[1] + 4 * row];
        for (filter, results) in filters.clone().zip(rows.chunks_exact_mut(4 * pixels)) {
            conv.adjust(filter, results, context);
            for (at, results) in (top..y.output).zip(results.chunks_exact_mut(pixels)) {
                let results = &mut results[..pixels.min(x.output - left)];
                conv.complete([at * x.output + left, filter, block.batch, 0], results, context);
                context.write(dst, [left, at, filter, block.batch], results)?;
            }
        }
    }
    Ok(())
}
