//! Hyper-connections, which keep several residual streams and mix them.

use super::check::{all_floats, counts, flag, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{ALL, Context, grid, pieces};
use crate::tensors::Output;
use ggml_fat_kernels::row::Unary;

pub const OPS: &[Op] = &[
    Op::new(c"DSV4_HC_COMB", 3, 2, check_mixing, mixing),
    Op::new(c"DSV4_HC_PRE", 2, 2, check_merge, merge),
    Op::new(c"DSV4_HC_POST", 4, 0, check_spread, spread),
];

fn check_mixing(node: &Node) -> Result {
    let ([mixes, scales, base], [streams, _, tokens, _]) = (sources(node)?, node.dst.ne);
    let len = (2 + streams).saturating_mul(streams);
    counts::<1>(node, 1).and(all_floats(node))?;
    require(scales.ne[0] >= 3 && !scales.is_empty(), "three scales")?;
    sized(mixes, [len, tokens, 1, 1])?;
    sized(base, [len, 1, 1, 1]).and(sized(&node.dst, [streams, streams, tokens, 1]))
}

/// Makes each token's mixing matrix: the softmax of its rows of logits, then Sinkhorn's iteration, which brings the
/// sums of its columns and rows near 1. The parameters are an epsilon and the number of rounds.
fn mixing(node: &Node, dst: Output, context: &Context) -> Result {
    let ([mixes, scales, base], streams) = (sources(node)?, dst.ne[0]);
    let (epsilon, [rounds], cells) = (node.float(0), counts(node, 1)?, streams * streams);
    let balance = |matrix: &mut [f32], between: usize, along: usize| {
        for line in 0..streams {
            let cells = (0..streams).map(|i| line * between + i * along);
            let share = 1.0 / (epsilon + cells.clone().map(|cell| matrix[cell]).sum::<f32>());
            cells.for_each(|cell| matrix[cell] *= share);
        }
    };
    grid(context, dst, [ALL, ALL, 1, 1], 16 * cells * rounds, [cells; 2], |dst, [_, _, token, _], [matrix, buffer]| {
        context.read(base, [2 * streams, 0, 0, 0], matrix);
        let mixes = context.borrow(mixes, [2 * streams, token, 0, 0], buffer);
        context.kernels.blend(matrix, 1.0, mixes, scales.get_f32([2, 0, 0, 0]));
        for row in matrix.chunks_mut(streams) {
            let shift = context.kernels.max(row);
            let sum = context.kernels.exp_sum(row, shift) as f32;
            for cell in row {
                *cell = *cell / sum + epsilon;
            }
        }
        for round in 0..rounds {
            if round > 0 {
                balance(matrix, streams, 1);
            }
            balance(matrix, 1, streams);
        }
        (0..).zip(matrix.chunks(streams)).try_for_each(|(row, cells)| context.write(dst, [0, row, token, 0], cells))
    })
}

/// If parameter 1 is set, source 1 holds a gate for each element, and parameter 0 scales the result.
fn check_merge(node: &Node) -> Result {
    let ([x, weights], gated) = (sources(node)?, flag(node, 1)?);
    let [len, streams, tokens, rest] = x.ne;
    require(gated || node.params[0] == 0 || node.float(0) == 1.0, "no scale without a gate")?;
    sized(weights, if gated { x.ne } else { [streams, tokens, 1, 1] })?;
    all_floats(node).and(sized(&node.dst, [len, tokens, rest, 1])).and(require(rest == 1, "three axes"))
}

/// Adds the streams up into one.
fn merge(node: &Node, dst: Output, context: &Context) -> Result {
    let ([x, weights], gated, kernels) = (sources(node)?, flag(node, 1)?, context.kernels);
    let cost = x.ne[1] * if gated { 6 } else { 1 };
    pieces(context, dst, cost, [1; 4], |dst, at @ [i, token, ..], _, [sum, first, second, passed]| {
        sum.fill(0.0);
        for stream in 0..x.ne[1] {
            let values = context.borrow(x, [i, stream, token, 0], first);
            if gated {
                kernels.gated(Unary::Sigmoid, context.borrow(weights, [i, stream, token, 0], second), values, passed);
                kernels.blend(sum, 1.0, passed, node.float(0));
            } else {
                kernels.blend(sum, 1.0, values, weights.get_f32([stream, token, 0, 0]));
            }
        }
        context.write(dst, at, sum)
    })
}

fn check_spread(node: &Node) -> Result {
    let [x, residual, weights] = sources(node)?;
    let [len, streams, tokens, _] = node.dst.ne;
    node.optional(3).map_or(Ok(()), |mixing| sized(mixing, [streams, streams, tokens, 1]))?;
    sized(x, [len, tokens, 1, 1])?;
    sized(weights, [streams, tokens, 1, 1])?;
    all_floats(node).and(sized(residual, [len, streams, tokens, 1])).and(sized(&node.dst, residual.ne))
}

/// Adds a layer's output to each stream, after mixing the streams by source 3 if that is there.
fn spread(node: &Node, dst: Output, context: &Context) -> Result {
    let ([x, residual, weights], streams, kernels) = (sources(node)?, node.dst.ne[1], context.kernels);
    pieces(context, dst, streams + 1, [1; 2], |dst, at @ [i, stream, token, _], _, [sum, buffer]| {
        if let Some(mixing) = node.optional(3) {
            sum.fill(0.0);
            for from in 0..streams {
                let values = context.borrow(residual, [i, from, token, 0], buffer);
                kernels.blend(sum, 1.0, values, mixing.get_f32([stream, from, token, 0]));
            }
        } else {
            context.read(residual, at, sum);
        }
        kernels.blend(sum, 1.0, context.borrow(x, [i, token, 0, 0], buffer), weights.get_f32([stream, token, 0, 0]));
        context.write(dst, at, sum)
    })
}
