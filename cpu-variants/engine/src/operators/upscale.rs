//! Resizing images. The filters are separable, and act on the first two axes; the others take the nearest plane.

use super::check::all_floats;
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{ALL, Context, bands, grid, rows_together, span};
use crate::tensors::{Output, Tensor};
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[Op::new(c"UPSCALE", 1, 1, check, upscale)];

const ALIGN_CORNERS: i32 = 1 << 8;
const ANTIALIAS: i32 = 1 << 9;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Filter {
    Nearest,
    Linear,
    Cubic,
    /// A tent that widens when the image shrinks.
    Antialiased,
}

fn filter(node: &Node) -> Result<Filter> {
    match node.params[0] & !ALIGN_CORNERS {
        0 => Ok(Filter::Nearest),
        1 => Ok(Filter::Linear),
        2 => Ok(Filter::Cubic),
        mode if mode == 1 | ANTIALIAS => Ok(Filter::Antialiased),
        _ => Err(Error::Unsupported("a known scaling mode")),
    }
}

fn check(node: &Node) -> Result {
    require(!node.source(0)?.is_empty() || node.dst.is_empty(), "a source that is not empty")?;
    filter(node).and(all_floats(node))
}

/// How one axis is resized. The arithmetic is in `f32` because that decides which element is the nearest in ggml.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    zoom: f32,
    /// Where in its cell an element's value lies.
    centre: f32,
}

impl Axis {
    fn new(len: usize, outputs: usize, corners: bool) -> Self {
        let ends = usize::from(corners && len > 1 && outputs > 1);
        Self { len, zoom: (outputs - ends) as f32 / (len - ends) as f32, centre: if corners { 0.0 } else { 0.5 } }
    }

    fn nearest(self, place: usize) -> usize {
        ((place as f32 / self.zoom) as usize).min(self.len - 1)
    }

    /// The most elements that one output depends on.
    fn taps(self, filter: Filter) -> usize {
        self.len.min(match filter {
            Filter::Nearest => 1,
            Filter::Linear => 2,
            Filter::Cubic => 4,
            Filter::Antialiased => (2.0 / self.zoom.min(1.0)) as usize + 2,
        })
    }

    /// Finds the weights of an output's [`taps`](Self::taps) consecutive elements, and returns the first's index.
    fn weigh(self, filter: Filter, place: usize, weights: &mut [f32]) -> usize {
        let middle = (place as f32 + self.centre) / self.zoom;
        let (position, radius) = (middle - self.centre, (1.0 / self.zoom).max(1.0));
        let below = position.floor() as i64;
        let (start, end) = match filter {
            Filter::Nearest => {
                weights[0] = 1.0;
                return self.nearest(place);
            }
            Filter::Linear => (below, below + 2),
            Filter::Cubic => (below - 1, below + 3),
            Filter::Antialiased => {
                let edge = |offset: f32| ((middle + offset + self.centre) as i64).clamp(0, self.len as i64);
                (edge(-radius), edge(radius))
            }
        };
        let first = start.clamp(0, (self.len - weights.len()) as i64);
        weights.fill(0.0);
        for index in start..end {
            let distance = (index as f32 - position).abs();
            // An element beyond the edge is the edge's.
            weights[((index - first).max(0) as usize).min(weights.len() - 1)] += match filter {
                Filter::Cubic => cubic(distance),
                Filter::Antialiased => (1.0 - distance / radius).max(0.0),
                _ => 1.0 - distance,
            };
        }
        let sum: f32 = weights.iter().sum();
        if filter == Filter::Antialiased && sum > 0.0 {
            for weight in weights {
                *weight /= sum;
            }
        }
        first as usize
    }
}

/// Keys's cubic convolution kernel, with PyTorch's `a = -3/4`, for a distance of at most 2.
fn cubic(distance: f32) -> f32 {
    if distance <= 1.0 {
        (distance - 1.0) * ((1.25 * distance - 1.0) * distance - 1.0)
    } else {
        -0.75 * (distance - 1.0) * (distance - 2.0) * (distance - 2.0)
    }
}

/// The first element and the weights of each column of the result.
fn columns<'a>(context: &'a Context, axis: Axis, filter: Filter, len: usize) -> Result<[Tensor<'a>; 2]> {
    let taps = axis.taps(filter);
    let mut firsts = context.temporary(DType::I64, [len, 1, 1, 1])?;
    let mut weights = context.temporary(DType::F32, [taps, len, 1, 1])?;
    for place in 0..len {
        let weights = weights.floats_mut([0, place, 0, 0], taps).ok_or(Error::Internal)?;
        firsts.set([place, 0, 0, 0], axis.weigh(filter, place, weights));
    }
    Ok([firsts.finish(), weights.finish()])
}

fn upscale(node: &Node, dst: Output, context: &Context) -> Result {
    let (input, filter) = (node.source(0)?, filter(node)?);
    let corners = node.params[0] & ALIGN_CORNERS != 0;
    let [x, y, z, w] = [0, 1, 2, 3].map(|axis| Axis::new(input.ne[axis], dst.ne[axis], corners && axis < 2));
    let (len, taps) = (dst.ne[0], x.taps(filter));
    let [firsts, across] = columns(context, x, filter, len)?;
    let firsts: &[usize] = bytemuck::cast_slice(firsts.bytes(0, firsts.extent()));
    let across = span(&across, [0; 4], taps * len);
    if filter == Filter::Nearest {
        return bands(context, dst, rows_together([&node.dst]), 3, |dst, at, _, [buffer]| {
            let (i2, i3) = (z.nearest(at[2]), w.nearest(at[3]));
            context.produce(dst, at, buffer, |out| {
                let mut previous = None;
                for (start, row) in (0..out.len()).step_by(len).zip((at[1]..).map(|row| y.nearest(row))) {
                    let pairs = out[start..].iter_mut().zip(firsts);
                    if previous.replace(row) == Some(row) {
                        out.copy_within(start - len..start, start);
                    } else if let Some(values) = input.floats([0, row, i2, i3], x.len) {
                        pairs.for_each(|(out, &i)| *out = values[i]);
                    } else {
                        pairs.for_each(|(out, &i)| *out = input.get_f32([i, row, i2, i3]));
                    }
                }
            })
        });
    }
    let (lens, cost) = ([x.len, x.len, y.taps(filter), len], 4 * len * taps + x.len * y.taps(filter));
    grid(context, dst, [ALL, 1, 1, 1], cost, lens, |dst, at, [buffer, mixed, down, out]| {
        let (top, i2, i3) = (y.weigh(filter, at[1], down), z.nearest(at[2]), w.nearest(at[3]));
        mixed.fill(0.0);
        for (row, &weight) in (top..).zip(down.iter()) {
            context.kernels.blend(mixed, 1.0, context.borrow(input, [0, row, i2, i3], buffer), weight);
        }
        for ((out, &first), weights) in out.iter_mut().zip(firsts).zip(across.chunks_exact(taps)) {
            *out = mixed[first..].iter().zip(weights).map(|(value, weight)| value * weight).sum();
        }
        context.write(dst, at, out)
    })
}
