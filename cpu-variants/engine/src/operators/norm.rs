//! Normalising rows.

use super::check::{alike, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Reads};
use crate::tasks::{Context, STRETCH, bands, long_rows, row_dot, row_sum, rows_together, stretches};
use crate::tensors::Output;

pub const OPS: &[Op] = &[
    Op::new(c"NORM", 1, 1, check::<1>, norm).reading(Reads::Rows),
    Op::new(c"RMS_NORM", 1, 1, check::<1>, rms_norm).reading(Reads::Rows),
    Op::new(c"L2_NORM", 1, 1, check::<1>, l2_norm).reading(Reads::Rows),
    Op::new(c"RMS_NORM_BACK", 2, 1, check::<2>, rms_norm_back),
];

fn check<const N: usize>(node: &Node) -> Result {
    require(node.float(0) >= 0.0, "an epsilon that is not negative")?;
    alike::<N>(node)
}

/// The reciprocal of the standard deviation of `len` values, given the sum of their squared deviations.
pub fn inverse_deviation(squares: f64, len: usize, epsilon: f32) -> f32 {
    1.0 / ((squares / len as f64) as f32 + epsilon).sqrt()
}

/// Adds up a function of the stretches of a row.
type RowSum<'a> = &'a mut dyn FnMut(&dyn Fn(&[f32]) -> f64) -> f64;

/// Subtracts from each row, then scales it, by the two numbers that `measure` finds for it.
fn each_row(node: &Node, dst: Output, context: &Context, measure: impl Fn(RowSum) -> (f32, f32) + Sync) -> Result {
    let x = node.source(0)?;
    if dst.ne[0] > STRETCH {
        return long_rows(context, dst, node.dst.ne[0], 2, |dst, at, [buffer, out]| {
            let (mean, scale) = measure(&mut |term| row_sum(context, x, at, buffer, term));
            stretches(at, dst.ne[0]).try_for_each(|(at, len)| {
                let x = context.borrow(x, at, &mut buffer[..len]);
                context.produce(dst, at, &mut out[..len], |out| context.kernels.normalize(x, mean, scale, out))
            })
        });
    }
    bands(context, dst, rows_together([x, &node.dst]), 2, |dst, at, _, [buffer, out]| {
        let x = context.borrow(x, at, buffer);
        context.produce(dst, at, out, |out| {
            for (x, out) in x.chunks(node.dst.ne[0]).zip(out.chunks_mut(node.dst.ne[0])) {
                let (mean, scale) = measure(&mut |term| term(x));
                context.kernels.normalize(x, mean, scale, out);
            }
        })
    })
}

fn norm(node: &Node, dst: Output, context: &Context) -> Result {
    let (kernels, len) = (context.kernels, node.dst.ne[0]);
    each_row(node, dst, context, |sum| {
        let mean = (sum(&|x| kernels.sum(x)) / len as f64) as f32;
        (mean, inverse_deviation(sum(&|x| kernels.sum_squares(x, mean)), len, node.float(0)))
    })
}

fn rms_norm(node: &Node, dst: Output, context: &Context) -> Result {
    let squares = |x: &[f32]| context.kernels.sum_squares(x, 0.0);
    each_row(node, dst, context, |sum| (0.0, inverse_deviation(sum(&squares), node.dst.ne[0], node.float(0))))
}

fn l2_norm(node: &Node, dst: Output, context: &Context) -> Result {
    let squares = |x: &[f32]| context.kernels.sum_squares(x, 0.0);
    each_row(node, dst, context, |sum| (0.0, 1.0 / (sum(&squares).sqrt() as f32).max(node.float(0))))
}

/// Source 0 is the gradient of the normalised rows, and source 1 the rows themselves.
fn rms_norm_back(node: &Node, dst: Output, context: &Context) -> Result {
    let ([gradient, x], kernels) = (sources(node)?, context.kernels);
    long_rows(context, dst, node.dst.ne[0], 4, |dst, at, [first, second, out]| {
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
