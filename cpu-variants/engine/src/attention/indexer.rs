//! `LIGHTNING_INDEXER`, with which sparse attention picks its keys. A key's score for a token is its mask, plus the
//! weighted sum over heads of its positive products with the queries.

use super::cache::fetch_row;
use crate::ops::shape::{floats, is_real, sized, sources};
use crate::ops::walk::{grid, wrap};
use crate::{Context, Node, Result, require};
use ggml_fat_kernels::attention::{Form, KEY_GROUP, Operand};

/// The keys of a task, which share the placing of a token's queries, and those of a tile.
const RUN: usize = 512;
const TILE: usize = 16;

pub fn check(node: &Node) -> Result {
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

pub fn run(node: &Node, context: &Context) -> Result {
    let ([queries, keys, weights, mask], kernels) = (sources(node)?, context.kernels);
    let ([depth, heads, tokens, streams], count, strip) = (queries.ne, keys.ne[2], kernels.strip());
    let (lanes, padded) = (depth.max(1).next_multiple_of(4), heads.max(1).next_multiple_of(strip));
    let lens = [padded * lanes, 4 * padded, TILE * lanes, TILE * padded, RUN, TILE];
    let (counts, cost) = ([tokens, count.div_ceil(RUN), 1, streams], (heads + 8).saturating_mul(depth * RUN / 4));
    grid(context, counts, cost, lens, |[token, run, _, stream], [q, factors, tile, work, scores, sums]| {
        for buffer in [&mut *q, factors, tile] {
            buffer.fill(0.0);
        }
        for head in 0..heads {
            context.read(queries, [0, head, token, stream], &mut tile[..depth]);
            let to = &mut q[head / strip * strip * lanes..][..strip * lanes];
            kernels.place_query(Form::Singles, &tile[..lanes], 1.0, to, head % strip);
            factors[4 * head..][..4].fill(weights.get_f32([head, token, 0, stream]));
        }
        let (at, scores) = ([run * RUN, token, 0, stream], &mut scores[..RUN.min(count - run * RUN)]);
        context.read(mask, wrap(at, mask.ne), scores);
        // A hidden key stays hidden, whatever its cell holds.
        let is_shown = |score: &f32| *score != f32::NEG_INFINITY;
        for (first, scores) in
            (at[0]..).step_by(TILE).zip(scores.chunks_mut(TILE)).filter(|(_, s)| s.iter().any(is_shown))
        {
            for (key, row) in (first..first + scores.len()).zip(tile.chunks_exact_mut(lanes)) {
                context.read(keys, [0, 0, key, stream], &mut row[..depth]);
                fetch_row(keys, [0, 0, (key + TILE).min(count - 1), stream]);
            }
            let bytes = bytemuck::cast_slice(tile);
            let keys = Operand { form: Form::Singles, bytes, lanes, stride: 4 * lanes, steps: &[], ahead: &[] };
            kernels.index(q, factors, &keys, work, &mut sums[..scores.len().next_multiple_of(KEY_GROUP)]);
            scores.iter_mut().zip(&**sums).filter(|(score, _)| is_shown(score)).for_each(|(score, sum)| *score += sum);
        }
        context.write(&node.dst, at, scores)
    })
}
