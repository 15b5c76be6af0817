//! A `MUL_MAT` whose hint says that its weights are the orthonormal Hadamard matrix, which llama.cpp puts around a
//! quantised cache. As in ggml's own backend, the weights are then not read.

use crate::error::Result;
use crate::nodes::Node;
use crate::tasks::{Context, bands, rows_together};
use crate::tensors::Output;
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

pub fn transform(node: &Node, dst: Output, context: &Context) -> Result {
    let (x, len) = (node.source(1)?, dst.ne[0]);
    bands(context, dst, rows_together([x, &node.dst]), 3, |dst, at, _, [buffer, out]| {
        let x = context.borrow(x, at, buffer);
        context.produce(dst, at, out, |out| context.kernels.hadamard(len, x, out))
    })
}
