//! The softmax of rows, the cross-entropy loss built on it, and their gradients.

use super::check::{alike, all_floats, sized, sources};
use crate::attention::alibi_slope;
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Term};
use crate::tasks::{Context, STRETCH, bands, long_rows, row_dot, row_max, rows_together, stretches, total};
use crate::tensors::{At, Output, Tensor, wrap};
use ggml_fat_kernels::row::Binary;

pub const OPS: &[Op] = &[
    Op::new(c"SOFT_MAX", 3, 2, check, soft_max).fusing_as(Term::SoftMax),
    Op::new(c"SOFT_MAX_BACK", 2, 2, check_back, soft_max_back),
    Op::new(c"CROSS_ENTROPY_LOSS", 2, 0, check_loss, loss),
    Op::new(c"CROSS_ENTROPY_LOSS_BACK", 3, 0, check_loss_back, loss_back),
];

fn check(node: &Node) -> Result {
    let [ne0, ne1, heads, ne3] = node.dst.ne;
    alike::<1>(node)?;
    let covers = |[len, rows, m2, m3]: [usize; 4]| {
        len == ne0 && rows >= ne1 && heads.is_multiple_of(m2) && ne3.is_multiple_of(m3)
    };
    require(node.optional(1).is_none_or(|mask| covers(mask.ne)), "a mask that covers the rows")?;
    node.optional(2).map_or(Ok(()), |sinks| sized(sinks, [heads, 1, 1, 1]))
}

/// Source 1 is a mask to add, and source 2 holds a further logit for each head, which only takes its share.
fn soft_max(node: &Node, dst: Output, context: &Context) -> Result {
    let (x, kernels) = (node.source(0)?, context.kernels);
    let len = dst.ne[0];
    // Finds the logits from `at` on: a stretch of a row, or whole rows.
    let find = |at @ [i0, first, head, i3]: At, logits: &mut [f32], buffer: &mut [f32]| {
        kernels.scale(context.borrow(x, at, &mut buffer[..logits.len()]), node.float(0), 0.0, logits);
        if let Some(mask) = node.optional(1) {
            let slope = alibi_slope(node.float(1), head, node.dst.ne[2]);
            for (row, logits) in (first..).zip(logits.chunks_mut(len)) {
                let mask = context.borrow(mask, wrap([i0, row, head, i3], mask.ne), &mut buffer[..logits.len()]);
                kernels.blend(logits, 1.0, mask, slope);
            }
        }
    };
    let sink = |at: At| node.optional(2).map(|sinks| sinks.get_f32([at[2], 0, 0, 0]));
    // The floor keeps a row that is wholly masked from becoming NaN.
    let floor = |at: At| sink(at).unwrap_or(f32::MIN).max(f32::MIN);
    let factor = |at: At, shift: f32, sum: f64| match sum as f32 + sink(at).map_or(0.0, |sink| (sink - shift).exp()) {
        0.0 => 0.0,
        sum => 1.0 / sum,
    };
    if len > STRETCH {
        return long_rows(context, dst, len, 12, |dst, at, [logits, buffer]| {
            let (mut shift, mut sum) = (floor(at), 0.0);
            for (at, len) in stretches(at, len) {
                find(at, &mut logits[..len], buffer);
                let new = kernels.max(&logits[..len]).max(shift);
                sum = sum * (f64::from(shift) - f64::from(new)).exp() + kernels.exp_sum(&mut logits[..len], new);
                shift = new;
            }
            stretches(at, len).try_for_each(|(at, len)| {
                find(at, &mut logits[..len], buffer);
                kernels.exp_sum(&mut logits[..len], shift);
                kernels.scale_in_place(&mut logits[..len], factor(at, shift, sum), 0.0);
                context.write(dst, at, &logits[..len])
            })
        });
    }
    bands(context, dst, rows_together([x, &node.dst]), 6, |dst, at, _, [logits, buffer]| {
        find(at, logits, buffer);
        context.produce(dst, at, buffer, |out| {
            for (logits, out) in logits.chunks_mut(len).zip(out.chunks_mut(len)) {
                let shift = kernels.max(logits).max(floor(at));
                let sum = kernels.exp_sum(logits, shift);
                kernels.binary_scalar(Binary::Mul, logits, factor(at, shift, sum), out);
            }
        })
    })
}

fn check_back(node: &Node) -> Result {
    require(node.float(1) == 0.0, "no ALiBi bias")?;
    alike::<2>(node)
}

/// Source 0 is the gradient of the softmax, and source 1 the softmax itself.
fn soft_max_back(node: &Node, dst: Output, context: &Context) -> Result {
    let ([gradient, y], kernels) = (sources(node)?, context.kernels);
    long_rows(context, dst, node.dst.ne[0], 3, |dst, at, [first, second, centred, out]| {
        let mean = row_dot(context, [gradient, y], at, [first, second]);
        stretches(at, dst.ne[0]).try_for_each(|(at, len)| {
            kernels.normalize(
                context.borrow(gradient, at, &mut first[..len]),
                mean,
                node.float(0),
                &mut centred[..len],
            );
            let y = context.borrow(y, at, &mut second[..len]);
            context.produce(dst, at, &mut out[..len], |out| kernels.binary(Binary::Mul, &centred[..len], y, out))
        })
    })
}

/// A row's greatest logit, and the sum of the exponentials once that is subtracted.
fn partition(context: &Context, logits: &Tensor, at: At, buffer: &mut [f32]) -> (f32, f64) {
    let shift = row_max(context, logits, at, buffer);
    let sums = stretches(at, logits.ne[0]).map(|(at, len)| {
        context.read(logits, at, &mut buffer[..len]);
        context.kernels.exp_sum(&mut buffer[..len], shift)
    });
    (shift, sums.sum())
}

fn check_loss(node: &Node) -> Result {
    let [logits, labels] = sources(node)?;
    all_floats(node)?;
    sized(labels, logits.ne).and(sized(&node.dst, [1; 4]))
}

fn loss(node: &Node, mut dst: Output, context: &Context) -> Result {
    let [logits, labels] = sources(node)?;
    let [len, ne1, ne2, ne3] = logits.ne;
    let sum =
        total(context, [1, ne1, ne2, ne3], len.saturating_mul(8), [len.min(STRETCH); 2], |at, [first, second]| {
            let (shift, sum) = partition(context, logits, at, first);
            let log_sum = sum.ln();
            let losses = stretches(at, len).map(|(at, len)| {
                let (x, labels) =
                    (context.borrow(logits, at, &mut first[..len]), context.borrow(labels, at, &mut second[..len]));
                x.iter()
                    .zip(labels)
                    .map(|(&x, &label)| (log_sum - f64::from(x - shift)) * f64::from(label))
                    .sum::<f64>()
            });
            losses.sum()
        })?;
    dst.set_f32([0; 4], (sum / logits.rows() as f64) as f32);
    Ok(())
}

fn check_loss_back(node: &Node) -> Result {
    let [gradient, logits, labels] = sources(node)?;
    all_floats(node)?;
    sized(gradient, [1; 4]).and(sized(logits, node.dst.ne)).and(sized(labels, node.dst.ne))
}

fn loss_back(node: &Node, dst: Output, context: &Context) -> Result {
    let ([gradient, logits, labels], kernels) = (sources(node)?, context.kernels);
    let scale = gradient.get_f32([0; 4]) / dst.rows() as f32;
    long_rows(context, dst, node.dst.ne[0], 8, |dst, at, [x, buffer]| {
        let (shift, sum) = partition(context, logits, at, x);
        stretches(at, dst.ne[0]).try_for_each(|(at, len)| {
            let x = &mut x[..len];
            context.read(logits, at, x);
            kernels.exp_sum(x, shift);
            kernels.blend(x, scale / sum as f32, context.borrow(labels, at, &mut buffer[..len]), -scale);
            context.write(dst, at, x)
        })
    })
}
