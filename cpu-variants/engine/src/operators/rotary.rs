//! stable-diffusion.cpp's `ROPE_APPLY`: rotations that the host has worked out, applied to each head.
//!
//! `[length, heads, tokens, batches]` becomes `[length, tokens, heads * batches]`. Source 1 holds a 2 x 2 matrix, row
//! by row, for each pair and token. Parameter 0 says whether pairs are neighbours, or half of the rotated part apart.

use super::check::{all_floats, flag, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{ALL, Context, apart, as_floats, grid, span};
use crate::tensors::Output;

pub const OPS: &[Op] = &[Op::new(c"ROPE_APPLY", 2, 1, check, rotate)];

fn check(node: &Node) -> Result {
    let [x, matrices] = sources(node)?;
    let ([len, heads, tokens, batches], pairs) = (x.ne, matrices.ne[2]);
    all_floats(node).and(flag(node, 0))?;
    require(pairs <= len / 2, "no more pairs than a row holds")?;
    sized(matrices, [2, 2, pairs, tokens]).and(sized(&node.dst, [len, tokens, heads * batches, 1]))
}

fn rotate(node: &Node, dst: Output, context: &Context) -> Result {
    let ([x, matrices], neighbours, kernels) = (sources(node)?, flag(node, 0)?, context.kernels);
    // Rows change places, so none can be rotated where it lies.
    let (x, matrices) = (&apart(context, x, &node.dst)?, as_floats(context, &apart(context, matrices, &node.dst)?)?);
    let ([len, heads, ..], pairs) = (x.ne, matrices.ne[2]);
    let lens = [2 * pairs, 2 * pairs, len, len];
    grid(
        context,
        dst,
        [ALL, 1, heads, 1],
        2 * len * heads,
        lens,
        |dst, [_, token, plane, _], [own, other, buffer, out]| {
            let batch = plane / heads;
            // For each element, its own weight and its partner's.
            for (pair, matrix) in span(&matrices, [0, 0, 0, token], 4 * pairs).chunks_exact(4).enumerate() {
                let (i, j) = if neighbours { (2 * pair, 2 * pair + 1) } else { (pair, pairs + pair) };
                (own[i], other[i], other[j], own[j]) = (matrix[0], matrix[1], matrix[2], matrix[3]);
            }
            (0..heads).try_for_each(|head| {
                let (x, rest) = context.borrow(x, [0, head, token, batch], buffer).split_at(2 * pairs);
                context.produce(dst, [0, token, batch * heads + head, 0], out, |out| {
                    let (out, kept) = out.split_at_mut(2 * pairs);
                    kept.copy_from_slice(rest);
                    if neighbours {
                        kernels.rotate_pairs(x, own, other, out);
                    } else {
                        let (low, high) = x.split_at(pairs);
                        kernels.two_products(low, &own[..pairs], high, &other[..pairs], &mut out[..pairs]);
                        kernels.two_products(high, &own[pairs..], low, &other[pairs..], &mut out[pairs..]);
                    }
                })
            })
        },
    )
}
