//! A `MUL_MAT` whose matrices are single rows of floats: the gate of a shared expert, or a depthwise convolution that the
//! host has unfolded. The products' kernels work on several rows at once, and would waste nearly all their lanes.

use super::check::is_float;
use crate::error::Result;
use crate::nodes::Node;
use crate::tasks::{Context, grid, rows_together};
use crate::tensors::{Output, PIECE, Tensor};

/// Whether a product that has been checked is one.
pub fn are_all(node: &Node) -> bool {
    let fits = |weights: &Tensor| is_float(weights) && (1..=4 * PIECE).contains(&weights.ne[0]);
    node.dst.ne[0] == 1 && node.dst.rows() > 1 && node.optional(2).is_none() && node.optional(0).is_some_and(fits)
}

pub fn multiply(node: &Node, dst: Output, context: &Context) -> Result {
    let (weights, x) = (node.source(0)?, node.source(1)?);
    let ([len, _, ne2, ne3], together) = (x.ne, rows_together([x]));
    let (lens, shared) = ([len, together * len, together], [ne2 / weights.ne[2], ne3 / weights.ne[3]]);
    grid(
        context,
        dst.swapped(0, 1),
        [together, 1, 1, 1],
        together * (len + 64),
        lens,
        |dst, [first, _, i2, i3], [row, buffer, out]| {
            let count = dst.size()[0];
            let row = context.borrow(weights, [0, 0, i2 / shared[0], i3 / shared[1]], row);
            let x = context.borrow(x, [0, first, i2, i3], &mut buffer[..count * len]);
            context.produce(dst, [first, 0, i2, i3], &mut out[..count], |out| {
                for (out, x) in out.iter_mut().zip(x.chunks_exact(len)) {
                    // Less than a vector is quicker to multiply here.
                    *out = if len < 16 {
                        x.iter().zip(row).map(|(x, w)| x * w).sum()
                    } else {
                        context.kernels.dot(row, x)
                    };
                }
            })
        },
    )
}
