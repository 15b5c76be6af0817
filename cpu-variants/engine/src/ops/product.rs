//! Operators that are mostly a matrix product.

use super::shape::{floats, is_real, sized, sources, swapped};
use super::transfer::{as_floats, copy};
use super::walk::{grid, wrap};
use crate::{Context, Error, Node, Op, PARAMS, Result, Tensor, require};
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[
    Op::new(c"OUT_PROD", 2, 0, check_outer, outer_product),
    Op::new(c"LIGHTNING_INDEXER", 4, 0, check_indexer, indexer),
];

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

fn check_indexer(node: &Node) -> Result {
    let [queries, keys, weights, mask] = sources(node)?;
    let ([depth, heads, tokens, streams], count) = (queries.ne, keys.ne[2]);
    floats([queries, weights, mask, &node.dst])?;
    require(is_real(keys), "floating-point or quantised keys")?;
    require(streams.is_multiple_of(mask.ne[3]), "a mask that repeats over the streams")?;
    sized(keys, [depth, 1, count, streams])?;
    sized(weights, [heads, tokens, 1, streams])?;
    sized(mask, [count, mask.ne[1].max(tokens), 1, mask.ne[3]])?;
    sized(&node.dst, [count, tokens, 1, streams])
}

/// A key's score for a token is its mask, plus the weighted sum over heads of its positive products with the queries.
fn indexer(node: &Node, context: &Context) -> Result {
    const KEYS: usize = 64;
    const TOKENS: usize = 16;
    let ([queries, keys, weights, mask], kernels) = (sources(node)?, context.kernels);
    let ([depth, heads, tokens, streams], count) = (queries.ne, keys.ne[2]);
    let counts = [count.div_ceil(KEYS), tokens.div_ceil(TOKENS), 1, streams];
    let cost = (tokens.min(TOKENS) * heads + 8).saturating_mul(depth * KEYS / 2);
    let lens = [KEYS * depth, KEYS * depth, depth, KEYS, KEYS];
    grid(context, counts, cost, lens, |[first, group, _, stream], [decoded, panel, query, products, scores]| {
        let (first, width) = (first * KEYS, KEYS.min(count - first * KEYS));
        for key in 0..width {
            context.read(keys, [0, 0, first + key, stream], &mut decoded[key * depth..][..depth]);
        }
        panel.fill(0.0);
        kernels.transpose(decoded, depth, [width, depth], panel, KEYS);
        (group * TOKENS..tokens.min((group + 1) * TOKENS)).try_for_each(|token| {
            let (at, scores) = ([first, token, 0, stream], &mut scores[..width]);
            context.read(mask, wrap(at, mask.ne), scores);
            for head in 0..heads {
                products.fill(0.0);
                kernels.add_weighted(context.borrow(queries, [0, head, token, stream], query), panel, KEYS, products);
                let weight = weights.get_f32([head, token, 0, stream]);
                scores.iter_mut().zip(products.iter()).for_each(|(score, product)| *score += weight * product.max(0.0));
            }
            // A hidden key stays hidden, whatever its cell holds.
            let hidden = context.borrow(mask, wrap(at, mask.ne), &mut products[..width]);
            scores
                .iter_mut()
                .zip(hidden)
                .filter(|(_, mask)| **mask == f32::NEG_INFINITY)
                .for_each(|(score, mask)| *score = *mask);
            context.write(&node.dst, at, scores)
        })
    })
}
