//! A `MUL_MAT` whose hint says that its weights are the orthonormal Hadamard matrix, which llama.cpp puts around a
//! quantised cache. As in ggml's own backend, the weights are then not read.

use super::walk::{bands, rows_together};
use crate::{Context, Node, Result};
use ggml_fat_kernels::row::SHORTEST_HADAMARD;

/// Whether a product that has been checked is one.
pub fn is_one(node: &Node) -> bool {
    let square = |len: usize| node.optional(0).is_some_and(|weights| weights.ne[..2] == [len, len]);
    let len = node.dst.ne[0];
    node.params[1] == 1
        && node.optional(2).is_none()
        && len >= SHORTEST_HADAMARD
        && len.is_power_of_two()
        && square(len)
}

pub fn transform(node: &Node, context: &Context) -> Result {
    let (x, dst) = (node.source(1)?, &node.dst);
    bands(context, dst.ne, rows_together([x, dst]), 3, |at, _, [buffer, out]| {
        let x = context.borrow(x, at, buffer);
        context.produce(dst, at, out, |out| context.kernels.hadamard(dst.ne[0], x, out))
    })
}
