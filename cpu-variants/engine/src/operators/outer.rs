//! The outer product.

use super::check::{floats, is_real, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::product::multiply;
use crate::tasks::{Context, as_floats, copy};
use crate::tensors::{Output, swapped};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;

pub const OPS: &[Op] = &[Op::new(c"OUT_PROD", 2, 0, check_outer, outer_product)];

fn check_outer(node: &Node) -> Result {
    let [a, b] = sources(node)?;
    require(is_real(a), "a floating-point or quantised first source")?;
    floats([b, &node.dst])?;
    require(a.ne[1] == b.ne[1] && (2..4).all(|axis| b.ne[axis].is_multiple_of(a.ne[axis])), "shapes that match")?;
    sized(&node.dst, [a.ne[0], b.ne[0], b.ne[2], b.ne[3]])
}

/// The product over axis 1 instead of axis 0.
fn outer_product(node: &Node, dst: Output, context: &Context) -> Result {
    let [a, b] = sources(node)?;
    let a = if a.dtype.is_quantized() { as_floats(context, a)? } else { *a };
    let (a, b) = (as_floats(context, &swapped(&a, 0, 1))?, as_floats(context, &swapped(b, 0, 1))?);
    if dst.dtype == DType::F32 && dst.is_contiguous() && !dst.is_in_place() {
        return multiply(context, &a, &b, dst, Precision::Activations);
    }
    let mut staged = context.temporary(DType::F32, dst.ne)?;
    multiply(context, &a, &b, staged.reborrow(), Precision::Activations)?;
    copy(context, &staged, dst)
}
