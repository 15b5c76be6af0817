//! Operators that are mostly a matrix product.

use super::shape::{floats, is_real, sized, sources, swapped};
use super::transfer::{as_floats, copy};
use crate::{Context, Error, Node, Op, PARAMS, Result, Tensor, require};
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[Op::new(c"OUT_PROD", 2, 0, check_outer, outer_product)];

/// Computes `MUL_MAT` as a step of another operator. `dst` must not overlap the sources.
pub fn multiply(context: &Context, weights: &Tensor, input: &Tensor, dst: &Tensor) -> Result {
    let mut node = Node::new(Op::named("MUL_MAT").ok_or(Error::Internal)?, [0; PARAMS], *dst);
    node.set_source(0, *weights);
    node.set_source(1, *input);
    node.check()?;
    // The product releases its context's temporaries, and the caller's may hold these very operands.
    (node.op.run)(&node, &context.with_overlap(false))
}

fn check_outer(node: &Node) -> Result {
    let [a, b] = sources(node)?;
    require(is_real(a), "a floating-point or quantised first source")?;
    floats([b, &node.dst])?;
    require(a.ne[1] == b.ne[1] && (2..4).all(|axis| b.ne[axis].is_multiple_of(a.ne[axis])), "shapes that match")?;
    sized(&node.dst, [a.ne[0], b.ne[0], b.ne[2], b.ne[3]])
}

/// The product over axis 1 instead of axis 0.
fn outer_product(node: &Node, context: &Context) -> Result {
    let ([a, b], dst) = (sources(node)?, &node.dst);
    let a = if a.dtype.is_quantized() { as_floats(context, a)? } else { *a };
    let (a, b) = (as_floats(context, &swapped(&a, 0, 1))?, as_floats(context, &swapped(b, 0, 1))?);
    if dst.dtype == DType::F32 && dst.is_contiguous() && !context.in_place {
        return multiply(context, &a, &b, dst);
    }
    let staged = context.temporary(DType::F32, dst.ne)?;
    multiply(context, &a, &b, &staged)?;
    copy(context, &staged, dst)
}
