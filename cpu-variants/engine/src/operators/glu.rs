//! Gated linear units: an activation of one tensor, times another.
//!
//! With one source, the two are the halves of its rows, exchanged if parameter 1 is set.

use super::check::{all_floats, flag, sized, unused};
use crate::error::Result;
use crate::nodes::{Node, Op, Reads};
use crate::tasks::{Context, map};
use crate::tensors::{Output, Tensor, part};
use ggml_fat_kernels::row::{Clamping, Unary};

pub const OPS: &[Op] = &[
    Op::new(c"REGLU", 2, 2, check, |node, dst, context| gated(node, dst, context, Unary::Relu)).reading(Reads::Gated),
    Op::new(c"GEGLU", 2, 2, check, |node, dst, context| gated(node, dst, context, Unary::Gelu)).reading(Reads::Gated),
    Op::new(c"GEGLU_ERF", 2, 2, check, |node, dst, context| gated(node, dst, context, Unary::GeluErf))
        .reading(Reads::Gated),
    Op::new(c"GEGLU_QUICK", 2, 2, check, |node, dst, context| gated(node, dst, context, Unary::GeluQuick))
        .reading(Reads::Gated),
    Op::new(c"SWIGLU", 2, 2, check, |node, dst, context| gated(node, dst, context, Unary::Silu)).reading(Reads::Gated),
    Op::new(c"SWIGLU_OAI", 2, 4, check, |node, dst, context| clamped(node, dst, context, node.float(2), 1.0))
        .reading(Reads::Gated),
    Op::new(
        c"SWIGLU_CLAMP",
        2,
        4,
        |node| unused(node, 2).and(check(node)),
        |node, dst, context| clamped(node, dst, context, 1.0, 0.0),
    )
    .reading(Reads::Gated),
];

fn check(node: &Node) -> Result {
    let (x, ne) = (node.source(0)?, node.dst.ne);
    all_floats(node)?;
    flag(node, 1)?;
    match node.optional(1) {
        Some(gate) => sized(x, ne).and(sized(gate, ne)),
        None => sized(&node.dst, [x.ne[0] / 2, x.ne[1], x.ne[2], x.ne[3]]),
    }
}

fn operands<'a>(node: &Node<'a>) -> Result<[Tensor<'a>; 2]> {
    let (x, ne) = (node.source(0)?, node.dst.ne);
    if let Some(gate) = node.optional(1) {
        return Ok([*x, *gate]);
    }
    let [low, high] = [part(x, [0; 4], ne)?, part(x, [ne[0], 0, 0, 0], ne)?];
    Ok(if flag(node, 1)? { [high, low] } else { [low, high] })
}

fn gated(node: &Node, dst: Output, context: &Context, kind: Unary) -> Result {
    let [x, gate] = operands(node)?;
    map(context, dst, [&x, &gate], 4, &|[x, gate], out| context.kernels.gated(kind, x, gate, out))
}

fn clamped(node: &Node, dst: Output, context: &Context, slope: f32, bias: f32) -> Result {
    let ([x, gate], clamping) = (operands(node)?, Clamping { limit: node.float(3), slope, bias });
    map(context, dst, [&x, &gate], 4, &|[x, gate], out| context.kernels.clamped_swiglu(clamping, x, gate, out))
}
