//! `LIGHTNING_INDEXER`, with which sparse attention picks its keys. A key's score for a token is its mask, plus the
//! weighted sum over heads of its positive products with the queries.

use super::check::{floats, is_real, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{Context, grid};
use crate::tensors::{Output, wrap};
use ggml_fat_kernels::attention::{Form, KEY_GROUP, Operand};

/// The keys of a task, which share the placing of a token's queries, and those of a tile.
const RUN: usize = 512;
const TILE: usize = 16;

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
    let ([queries, keys, weights, mask], kernels) = (sources(node)?, context.kernels);
    let ([depth, heads, ..], count, strip) = (queries.ne, keys.ne[2], kernels.strip());
    let (lanes, padded) = (depth.max(1).next_multiple_of(4), heads.max(1).next_multiple_of(strip));
    let lens = [padded * lanes, 4 * padded, TILE * lanes, TILE * padded, RUN, TILE];
    let cost = (heads + 8).saturating_mul(depth * RUN / 4);
    // The tokens of a task share their keys.
    grid(
        context,
        dst.swapped(0, 1),
        [1, RUN, 1, 1],
        cost,
        lens,
        |dst, [token, key, _, stream], [q, factors, tile, work, scores, sums]| {
            for buffer in [&mut *q, factors, tile] {
                buffer.fill(0.0);
            }
            for head in 0..heads {
                context.read(queries, [0, head, token, stream], &mut tile[..depth]);
                let to = &mut q[head / strip * strip * lanes..][..strip * lanes];
                kernels.place_query(Form::Singles, &tile[..lanes], 1.0, to, head % strip);
                factors[4 * head..][..4].fill(weights.get_f32([head, token, 0, stream]));
            }
            let (at, scores) = ([key, token, 0, stream], &mut scores[..dst.size()[1]]);
            context.read(mask, wrap(at, mask.ne), scores);
            // A hidden key stays hidden, whatever its cell holds.
            let is_shown = |score: &f32| *score != f32::NEG_INFINITY;
            for (first, scores) in
                (at[0]..).step_by(TILE).zip(scores.chunks_mut(TILE)).filter(|(_, s)| s.iter().any(is_shown))
            {
                for (key, row) in (first..first + scores.len()).zip(tile.chunks_exact_mut(lanes)) {
                    context.read(keys, [0, 0, key, stream], &mut row[..depth]);
                    keys.fetch_row([0, 0, (key + TILE).min(count - 1), stream]);
                }
                let bytes = bytemuck::cast_slice(tile);
                let keys = Operand { form: Form::Singles, bytes, lanes, stride: 4 * lanes, steps: &[], ahead: &[] };
                kernels.index(q, factors, &keys, work, &mut sums[..scores.len().next_multiple_of(KEY_GROUP)]);
                scores
                    .iter_mut()
                    .zip(&**sums)
                    .filter(|(score, _)| is_shown(score))
                    .for_each(|(score, sum)| *score += sum);
            }
            context.write(&mut dst.reborrow().swapped(0, 1), at, scores)
        },
    )
}
