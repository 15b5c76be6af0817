//! Normalising rows, and groups of channels.

use super::long::{STRETCH, long_rows, row_dot, row_sum, stretches};
use super::shape::{alike, counts, part, sources};
use super::walk::{At, PIECE, bands, grid, merge_axes, points, rows_together};
use crate::{Context, Node, Op, Result, Tensor, require};

pub const OPS: &[Op] = &[
    Op::new(c"NORM", 1, 1, check::<1>, norm),
    Op::new(c"RMS_NORM", 1, 1, check::<1>, rms_norm),
    Op::new(c"L2_NORM", 1, 1, check::<1>, l2_norm),
    Op::new(c"RMS_NORM_BACK", 2, 1, check::<2>, rms_norm_back),
    Op::new(c"GROUP_NORM", 1, 2, |node| counts::<1>(node, 0).and(alike::<1>(node)), group_norm),
];

fn check<const N: usize>(node: &Node) -> Result {
    require(node.float(0) >= 0.0, "an epsilon that is not negative")?;
    alike::<N>(node)
}

/// The reciprocal of the standard deviation of `len` values, given the sum of their squared deviations.
fn inverse_deviation(squares: f64, len: usize, epsilon: f32) -> f32 {
    1.0 / ((squares / len as f64) as f32 + epsilon).sqrt()
}

/// Adds up a function of the stretches of a row.
type RowSum<'a> = &'a mut dyn FnMut(&dyn Fn(&[f32]) -> f64) -> f64;

/// Subtracts from each row, then scales it, by the two numbers that `measure` finds for it.
fn each_row(node: &Node, context: &Context, measure: impl Fn(RowSum) -> (f32, f32) + Sync) -> Result {
    let (x, dst) = (node.source(0)?, &node.dst);
    if dst.ne[0] > STRETCH {
        return long_rows(context, dst.ne, 2, |at, [buffer, out]| {
            let (mean, scale) = measure(&mut |term| row_sum(context, x, at, buffer, term));
            stretches(at, dst.ne[0]).try_for_each(|(at, len)| {
                let x = context.borrow(x, at, &mut buffer[..len]);
                context.produce(dst, at, &mut out[..len], |out| context.kernels.normalize(x, mean, scale, out))
            })
        });
    }
    bands(context, dst.ne, rows_together([x, dst]), 2, |at, _, [buffer, out]| {
        let x = context.borrow(x, at, buffer);
        context.produce(dst, at, out, |out| {
            for (x, out) in x.chunks(dst.ne[0]).zip(out.chunks_mut(dst.ne[0])) {
                let (mean, scale) = measure(&mut |term| term(x));
                context.kernels.normalize(x, mean, scale, out);
            }
        })
    })
}

fn norm(node: &Node, context: &Context) -> Result {
    let (kernels, len) = (context.kernels, node.dst.ne[0]);
    each_row(node, context, |sum| {
        let mean = (sum(&|x| kernels.sum(x)) / len as f64) as f32;
        (mean, inverse_deviation(sum(&|x| kernels.sum_squares(x, mean)), len, node.float(0)))
    })
}

fn rms_norm(node: &Node, context: &Context) -> Result {
    let squares = |x: &[f32]| context.kernels.sum_squares(x, 0.0);
    each_row(node, context, |sum| (0.0, inverse_deviation(sum(&squares), node.dst.ne[0], node.float(0))))
}

fn l2_norm(node: &Node, context: &Context) -> Result {
    let squares = |x: &[f32]| context.kernels.sum_squares(x, 0.0);
    each_row(node, context, |sum| (0.0, 1.0 / (sum(&squares).sqrt() as f32).max(node.float(0))))
}

/// Source 0 is the gradient of the normalised rows, and source 1 the rows themselves.
fn rms_norm_back(node: &Node, context: &Context) -> Result {
    let ([gradient, x], dst, kernels) = (sources(node)?, &node.dst, context.kernels);
    long_rows(context, dst.ne, 4, |at, [first, second, out]| {
        let squares = row_sum(context, x, at, second, |x| kernels.sum_squares(x, 0.0));
        let scale = inverse_deviation(squares, dst.ne[0], node.float(0));
        let along_x = row_dot(context, [x, gradient], at, [second, first]) * scale * scale / dst.ne[0] as f32;
        stretches(at, dst.ne[0]).try_for_each(|(at, len)| {
            let (gradient, x) =
                (context.borrow(gradient, at, &mut first[..len]), context.borrow(x, at, &mut second[..len]));
            context.produce(dst, at, &mut out[..len], |out| {
                kernels.scale(x, -along_x, 0.0, out);
                kernels.blend(out, scale, gradient, scale);
            })
        })
    })
}

/// The count, mean and summed squared deviations of the values seen so far.
#[derive(Default)]
struct Moments {
    len: usize,
    mean: f64,
    squares: f64,
}

impl Moments {
    /// Adds a piece while it is in cache, by Chan's rule for joining two samples.
    fn add(&mut self, context: &Context, x: &[f32]) {
        let mean = context.kernels.sum(x) / x.len() as f64;
        let (gap, share) = (mean - self.mean, x.len() as f64 / (self.len + x.len()) as f64);
        self.squares += context.kernels.sum_squares(x, mean as f32) + gap * gap * share * self.len as f64;
        self.mean += gap * share;
        self.len += x.len();
    }
}

/// The start and length of each piece of a tensor.
fn pieces_of(tensor: &Tensor) -> impl Iterator<Item = (At, usize)> {
    let [ne0, ne1, ne2, ne3] = tensor.ne;
    let counts = [ne0.div_ceil(PIECE), ne1, ne2, ne3];
    points(counts, 0..counts.iter().product())
        .map(move |[piece, i1, i2, i3]| ([piece * PIECE, i1, i2, i3], PIECE.min(ne0 - piece * PIECE)))
}

/// Axis 2 holds the channels. They form groups of equal size, rounded up, so the last groups may be short or empty.
fn group_norm(node: &Node, context: &Context) -> Result {
    let (source, [groups], [width, height, channels, images]) = (node.source(0)?, counts(node, 0)?, node.dst.ne);
    let size = channels.div_ceil(groups);
    let counts = [channels.div_ceil(size), images, 1, 1];
    grid(context, counts, 2 * width * height * size, [PIECE; 2], |[group, image, ..], [buffer, out]| {
        let (at, ne) = ([0, 0, group * size, image], [width, height, size.min(channels - group * size), 1]);
        let (mut dst, mut x) = (part(&node.dst, at, ne)?, part(source, at, ne)?);
        merge_axes(&mut dst, std::slice::from_mut(&mut x));
        let mut moments = Moments::default();
        pieces_of(&x).for_each(|(at, len)| moments.add(context, context.borrow(&x, at, &mut buffer[..len])));
        let (mean, scale) = (moments.mean as f32, inverse_deviation(moments.squares, moments.len, node.float(1)));
        pieces_of(&x).try_for_each(|(at, len)| {
            let x = context.borrow(&x, at, &mut buffer[..len]);
            context.produce(&dst, at, &mut out[..len], |out| context.kernels.normalize(x, mean, scale, out))
        })
    })
}
