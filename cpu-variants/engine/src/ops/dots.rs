//! A `MUL_MAT` whose matrices are single rows of floats: the gate of a shared expert, or a depthwise convolution that the
//! host has unfolded. The products' kernels work on several rows at once, and would waste nearly all their lanes.

use super::shape::{is_float, swapped};
use super::walk::{PIECE, grid, rows_together};
use crate::{Context, Node, Result};

/// Whether a product that has been checked is one.
pub fn are_all(node: &Node) -> bool {
    let fits = |weights: &crate::Tensor| is_float(weights) && (1..=4 * PIECE).contains(&weights.ne[0]);
    node.dst.ne[0] == 1 && node.dst.rows() > 1 && node.optional(2).is_none() && node.optional(0).is_some_and(fits)
}

pub fn multiply(node: &Node, context: &Context) -> Result {
    let (weights, x, dst) = (node.source(0)?, node.source(1)?, swapped(&node.dst, 0, 1));
    let ([len, columns, ne2, ne3], together) = (x.ne, rows_together([x]));
    let (counts, lens) = ([columns.div_ceil(together), 1, ne2, ne3], [len, together * len, together]);
    let shared = [ne2 / weights.ne[2], ne3 / weights.ne[3]];
    grid(context, counts, together * (len + 64), lens, |[band, _, i2, i3], [row, buffer, out]| {
        let (first, count) = (band * together, together.min(columns - band * together));
        let row = context.borrow(weights, [0, 0, i2 / shared[0], i3 / shared[1]], row);
        let x = context.borrow(x, [0, first, i2, i3], &mut buffer[..count * len]);
        context.produce(&dst, [first, 0, i2, i3], &mut out[..count], |out| {
            for (out, x) in out.iter_mut().zip(x.chunks_exact(len)) {
                // Less than a vector is quicker to multiply here.
                *out = if len < 16 { x.iter().zip(row).map(|(x, w)| x * w).sum() } else { context.kernels.dot(row, x) };
            }
        })
    })
}
