//! The gated delta rule.
//!
//! The sources are the queries, keys, values, gates (one for each head, or one for each channel), write strengths and
//! states. Parameter 0 counts the snapshots. If parameter 1 counts pending tokens, sources 6 to 9 hold their keys,
//! values, gates followed by strengths, and how many of them each sequence replays first; parameter 2 then says to
//! return the state after the replay instead of the last one.

use super::check::{counts, flag, floats, indices, sized, sizes, sources};
use super::state::{BLOCK, Packed, by_token, float_rows};
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op, Recurrence};
use crate::tasks::{Context, span};
use crate::tensors::{At, Output, Tensor, swapped};
use ggml_fat_kernels::conv::Strided;
use ggml_fat_kernels::row::{Binary, Rule, Step, Tokens, Unary};

pub const OPS: &[Op] = &[Op::new(
    c"GATED_DELTA_NET",
    10,
    3,
    |node| layout(node).map(drop),
    |node, dst, context| delta_net(node, dst, None, context),
)
.recurring(Recurrence {
    parts: |node| require(node.optional(6).is_none(), "no replay").and(layout(node)).map(Packed::parts),
    update: delta_net,
    states: 5,
    slots: None,
})];

fn layout<'a>(node: &Node<'a>) -> Result<Packed<'a>> {
    let ([q, k, v, gates, strengths, states], [snapshots]) = (sources(node)?, counts(node, 0)?);
    let ([size, heads, tokens, sequences], [pending], keeps) = (v.ne, sizes(node, 1)?, flag(node, 2)?);
    floats([q, k, v, gates, strengths, states, &node.dst])?;
    for shared in [q, k] {
        sized(shared, [size, shared.ne[1], tokens, shared.ne[3]])?;
        require(heads.is_multiple_of(shared.ne[1]) && sequences.is_multiple_of(shared.ne[3]), "keys that repeat")?;
    }
    let width = if gates.ne[0] == 1 { 1 } else { size };
    sized(gates, [width, heads, tokens, sequences])?;
    sized(strengths, [1, heads, tokens, sequences])?;
    sized(states, [size, size, heads, sequences])?;
    if node.optional(6).is_some() {
        let [.., keys, values, gates, replays] = sources::<10>(node)?;
        require(snapshots == 1, "either snapshots or a replay")?;
        floats([keys, values, gates]).and(indices(replays))?;
        sized(keys, [size, k.ne[1], pending, sequences])?;
        sized(values, [size, heads, pending, sequences])?;
        sized(gates, [width, heads, 2 * pending, sequences])?;
        sized(replays, [sequences, 1, 1, 1])?;
    } else {
        require(pending == 0 && !keeps, "pending tokens to replay")?;
        (7..10)
            .find(|&index| node.optional(index).is_some())
            .map_or(Ok(()), |index| Err(Error::UnknownSource(index)))?;
    }
    Packed::new(&node.dst, v.ne, size, snapshots)
}

/// Where a head finds its row of queries or keys: heads take them in turn, and sequences in blocks.
fn shared(tensor: &Tensor, [_, head, token, sequence]: At, sequences: usize) -> At {
    [0, head % tensor.ne[1], token, sequence / (sequences / tensor.ne[3])]
}

/// Decaying a row, then moving its reading of the key toward the value, is one step with feedback. This finds that step's
/// `decay` and `probe` for the token at `at`.
fn feedback(context: &Context, gates: &Tensor, at: At, key: &[f32], strength: f32, [decay, probe]: [&mut [f32]; 2]) {
    let at = [0, at[1], at[2], at[3]];
    if gates.ne[0] == 1 {
        decay.fill(gates.get_f32(at).exp());
    } else {
        context.kernels.unary(Unary::Exp, context.borrow(gates, at, probe), decay);
    }
    context.kernels.binary(Binary::Mul, key, decay, probe);
    context.kernels.scale_in_place(probe, -strength, 0.0);
}

fn delta_net(node: &Node, dst: Output, kept: Option<Output>, context: &Context) -> Result {
    let ([q, k, v, gates, strengths, states], packed) = (sources(node)?, layout(node)?);
    let ([size, _, _, sequences], [pending], keeps) = (v.ne, sizes(node, 1)?, flag(node, 2)?);
    let (q, k, v) = (&float_rows(context, q)?, &float_rows(context, k)?, &float_rows(context, v)?);
    let (replay, kernels, scale) = (sources::<10>(node).ok(), context.kernels, 1.0 / (size as f32).sqrt());
    let (first, block) =
        ((states, |head, sequence| Ok([0, 0, head, sequence])), if gates.ne[0] == 1 { 1 } else { BLOCK });
    let lens = [size, block * size, block * size, size, size, size, if keeps { size * size } else { 0 }];
    packed.each_head(
        (dst, kept, context),
        first,
        true,
        lens,
        |part, [key, decays, probes, values, query, out, spare]| {
            let (head, sequence, rows) = (part.head, part.sequence, part.rows.len());
            let (values, out) = (&mut values[..rows], &mut out[..rows]);
            let mut advance = |[k, v, gates]: [&Tensor; 3],
                               at,
                               strength,
                               query: &_,
                               room: [&mut [f32]; 2],
                               state: &mut _,
                               out: &mut _| {
                let (key, [decay, probe]) =
                    (context.borrow(k, shared(k, at, sequences), key), room.map(|room| &mut room[..size]));
                feedback(context, gates, at, key, strength, [decay, probe]);
                kernels.binary_scalar(Binary::Mul, context.borrow(v, at, out), strength, values);
                kernels.recur(&Step { decay, key, query, feedback: Some([probe, key]) }, values, state, out);
            };
            if let Some([.., k, v, gates, replays]) = replay {
                query.fill(0.0);
                for token in 0..replays.get_index([sequence, 0, 0, 0], pending + 1)? {
                    let strength = gates.get_f32([0, head, pending + token, sequence]);
                    advance([k, v, gates], part.at(token), strength, query, [decays, probes], part.state, out);
                }
            }
            if keeps {
                spare[..rows * size].copy_from_slice(part.state);
            }
            let rest = packed.in_bands(context, part, |at @ [_, _, first, _], count, take| {
                let [mut gains, mut logarithms, mut shared_decays] = [[0.0; BLOCK]; 3];
                context.read(&swapped(strengths, 0, 2), [first, head, 0, sequence], &mut gains[..count]);
                let [keys, queries] = [k, q].map(|all| by_token(all, shared(all, at, sequences), count));
                let rule = if gates.ne[0] == 1 {
                    context.read(&swapped(gates, 0, 2), [first, head, 0, sequence], &mut logarithms[..count]);
                    kernels.unary(Unary::Exp, &logarithms, &mut shared_decays);
                    Rule::Delta(&shared_decays)
                } else {
                    for (index, room) in decays.chunks_mut(size).zip(probes.chunks_mut(size)).enumerate().take(count) {
                        let key = &keys.floats[index * keys.stride..][..size];
                        feedback(context, gates, [0, head, first + index, sequence], key, gains[index], room.into());
                    }
                    let [decays, probes] = [&**decays, &**probes].map(|floats| Strided { floats, stride: size });
                    Rule::General([decays, probes, keys])
                };
                let (gains, values) = (&gains[..count], by_token(v, at, count));
                take(Tokens { rule, gains, columns: size, values, keys, queries, scale });
            })?;
            for token in rest {
                let (at, strength) = (part.at(token), strengths.get_f32([0, head, token, sequence]));
                kernels.binary_scalar(Binary::Mul, span(q, shared(q, at, sequences), size), scale, query);
                advance([k, v, gates], at, strength, query, [decays, probes], part.state, out);
                packed.record(context, part, token, out)?;
            }
            if keeps {
                part.state.copy_from_slice(&spare[..rows * size]);
            }
            Ok(())
        },
    )
}
