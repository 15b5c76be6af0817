//! The softmax of rows, the cross-entropy loss built on it, and their gradients.

use super::reduce::total;
use super::shape::{alike, all_floats, sized, sources};
use super::walk::{bands, emit, rows, rows_together, wrap};
use crate::{Context, Node, Op, Result, require};
use ggml_fat_kernels::row::Binary;

pub const OPS: &[Op] = &[
    Op::new(c"SOFT_MAX", 3, 2, check, soft_max),
    Op::new(c"SOFT_MAX_BACK", 2, 2, check_back, soft_max_back),
    Op::new(c"CROSS_ENTROPY_LOSS", 2, 0, check_loss, loss),
    Op::new(c"CROSS_ENTROPY_LOSS_BACK", 3, 0, check_loss_back, loss_back),
];

/// The weight of a head's mask in ALiBi, or 1 if `max_bias` is not positive.
pub fn alibi_slope(max_bias: f32, head: usize, heads: usize) -> f32 {
    if max_bias > 0.0 {
        // The heads beyond a power of two take the slopes halfway between those of the first heads.
        let regular = 1 << heads.ilog2();
        let rank = if head < regular { (head + 1) as f32 } else { (head - regular) as f32 + 0.5 };
        (-max_bias * rank / regular as f32).exp2()
    } else {
        1.0
    }
}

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
fn soft_max(node: &Node, context: &Context) -> Result {
    let (x, dst, kernels) = (node.source(0)?, &node.dst, context.kernels);
    let (scale, max_bias) = (node.float(0), node.float(1));
    let len = dst.ne[0];
    bands(context, dst.ne, rows_together([x, dst]), 6, |at @ [_, first, head, i3], _, [logits, buffer]| {
        kernels.scale(context.borrow(x, at, buffer), scale, 0.0, logits);
        if let Some(mask) = node.optional(1) {
            let slope = alibi_slope(max_bias, head, dst.ne[2]);
            for (row, logits) in (first..).zip(logits.chunks_mut(len)) {
                let mask = context.borrow(mask, wrap([0, row, head, i3], mask.ne), &mut buffer[..len]);
                kernels.blend(logits, 1.0, mask, slope);
            }
        }
        let sink = node.optional(2).map(|sinks| sinks.get_f32([head, 0, 0, 0]));
        emit(context, dst, at, buffer, |out| {
            for (logits, out) in logits.chunks_mut(len).zip(out.chunks_mut(len)) {
                // The floor keeps a row that is wholly masked from becoming NaN.
                let shift = kernels.max(logits).max(sink.unwrap_or(f32::MIN)).max(f32::MIN);
                let sum = kernels.exp_sum(logits, shift) as f32 + sink.map_or(0.0, |sink| (sink - shift).exp());
                kernels.binary_scalar(Binary::Mul, logits, if sum == 0.0 { 0.0 } else { 1.0 / sum }, out);
            }
        })
    })
}

fn check_back(node: &Node) -> Result {
    require(node.float(1) == 0.0, "no ALiBi bias")?;
    alike::<2>(node)
}

/// Source 0 is the gradient of the softmax, and source 1 the softmax itself.
fn soft_max_back(node: &Node, context: &Context) -> Result {
    let ([gradient, y], dst, kernels) = (sources(node)?, &node.dst, context.kernels);
    rows(context, dst.ne, 3, |at, [first, second, centred, out]| {
        let (gradient, y) = (context.borrow(gradient, at, first), context.borrow(y, at, second));
        kernels.normalize(gradient, kernels.dot(gradient, y), node.float(0), centred);
        context.produce(dst, at, out, |out| kernels.binary(Binary::Mul, centred, y, out))
    })
}

fn check_loss(node: &Node) -> Result {
    let [logits, labels] = sources(node)?;
    all_floats(node)?;
    sized(labels, logits.ne).and(sized(&node.dst, [1; 4]))
}

fn loss(node: &Node, context: &Context) -> Result {
    let ([logits, labels], kernels) = (sources(node)?, context.kernels);
    let sum = total(context, logits.ne, 8, |at, [x, weights]| {
        context.read(logits, at, weights);
        let shift = kernels.max(weights);
        kernels.binary_scalar(Binary::Sub, weights, shift, x);
        let log_sum = kernels.exp_sum(weights, shift).ln();
        let labels = context.borrow(labels, at, weights);
        x.iter().zip(labels).map(|(&x, &label)| (log_sum - f64::from(x)) * f64::from(label)).sum()
    })?;
    node.dst.set_f32([0; 4], (sum / logits.rows() as f64) as f32);
    Ok(())
}

fn check_loss_back(node: &Node) -> Result {
    let [gradient, logits, labels] = sources(node)?;
    all_floats(node)?;
    sized(gradient, [1; 4]).and(sized(logits, node.dst.ne)).and(sized(labels, node.dst.ne))
}

fn loss_back(node: &Node, context: &Context) -> Result {
    let ([gradient, logits, labels], dst, kernels) = (sources(node)?, &node.dst, context.kernels);
    let scale = gradient.get_f32([0; 4]) / dst.rows() as f32;
    rows(context, dst.ne, 6, |at, [x, buffer]| {
        context.read(logits, at, x);
        let shift = kernels.max(x);
        let sum = kernels.exp_sum(x, shift) as f32;
        kernels.blend(x, scale / sum, context.borrow(labels, at, buffer), -scale);
        context.write(dst, at, x)
    })
}
