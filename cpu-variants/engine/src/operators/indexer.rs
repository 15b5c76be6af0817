//! `LIGHTNING_INDEXER`, with which sparse attention picks its keys. A key's score for a token is its mask, plus the
//! weighted sum over heads of its positive products with the queries.

use super::check::{floats, is_real, sized, sources};
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op};
use crate::product::multiply;
use crate::tasks::{Context, runs, span};
use crate::tensors::{Output, Tiles, part, swapped, wrap};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;
use ggml_fat_kernels::row::Unary;

/// The keys of a task: whole panels on every tier.
const KEYS: usize = 384;
/// The queries that share the decoding of those, roughly. Their products stay in the level 2 cache.
const QUERIES: usize = 128;

pub const OPS: &[Op] = &[Op::new(c"LIGHTNING_INDEXER", 4, 0, check, run)];

fn check(node: &Node) -> Result {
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

fn run(node: &Node, dst: Output, context: &Context) -> Result {
    let [depth, heads, ..] = node.source(0)?.ne;
    let tokens = (QUERIES / heads.max(1)).clamp(1, dst.ne[1]);
    let cost = (heads * tokens + 8).saturating_mul(depth * KEYS / 4);
    runs(context, Tiles::new(dst, [KEYS, tokens, 1, 1]), cost, |run, scratch| {
        run.each(|dst, _| context.within_task(scratch, |context| score(node, dst, context)))
    })
}

/// Computes one tile: some keys, for some tokens of a stream.
fn score(node: &Node, dst: &mut Output, context: &Context) -> Result {
    let ([queries, keys, weights, mask], [key, token, _, stream]) = (sources(node)?, dst.start());
    let ([depth, heads, ..], [count, tokens, ..]) = (queries.ne, dst.size());
    let len = (tokens + 2) * count;
    let mut memory = context.temporary(DType::F32, [len, 1, 1, 1])?;
    let (scores, spare) = memory.floats_mut([0; 4], len).ok_or(Error::Internal)?.split_at_mut(tokens * count);
    // A hidden key stays hidden, whatever its cell holds.
    let (is_shown, mut start, mut end) = (|score: &f32| *score != f32::NEG_INFINITY, count, 0);
    for (token, scores) in (token..).zip(scores.chunks_exact_mut(count)) {
        context.read(mask, wrap([key, token, 0, stream], mask.ne), scores);
        start = start.min(scores.iter().position(is_shown).unwrap_or(count));
        end = end.max(scores.iter().rposition(is_shown).map_or(0, |last| last + 1));
    }
    if start < end && heads > 0 {
        let (shown, (sums, positive)) = (end - start, spare[..2 * (end - start)].split_at_mut(end - start));
        let rows = swapped(&part(keys, [0, 0, key + start, stream], [depth, 1, shown, 1])?, 1, 2);
        let columns = part(queries, [0, 0, token, stream], [depth, heads, tokens, 1])?;
        let mut products = context.temporary(DType::F32, [shown, heads, tokens, 1])?;
        multiply(context, &rows, &columns, products.reborrow(), Precision::Exact)?;
        for (index, scores) in scores.chunks_exact_mut(count).enumerate() {
            sums.fill(0.0);
            for head in 0..heads {
                context.kernels.unary(Unary::Relu, span(&products, [0, head, index, 0], shown), positive);
                context.kernels.blend(sums, 1.0, positive, weights.get_f32([head, token + index, 0, stream]));
            }
            for (score, sum) in scores[start..end].iter_mut().zip(&*sums) {
                *score += if is_shown(score) { *sum } else { 0.0 };
            }
        }
    }
    (token..)
        .zip(scores.chunks_exact(count))
        .try_for_each(|(token, row)| context.write(dst, [key, token, 0, stream], row))
}
