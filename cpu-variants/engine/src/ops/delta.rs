//! The gated delta rule.
//!
//! The sources are the queries, keys, values, gates (one for each head, or one for each channel), write strengths and
//! states. Parameter 0 counts the snapshots. If parameter 1 counts pending tokens, sources 6 to 9 hold their keys,
//! values, gates followed by strengths, and how many of them each sequence replays first; parameter 2 then says to
//! return the state after the replay instead of the last one.

use super::recurrent::Packed;
use super::shape::{counts, flag, floats, indices, sized, sizes, sources};
use super::transfer::{as_floats, span};
use super::walk::At;
use crate::{Context, Error, Node, Op, Result, Tensor, require};
use ggml_fat_kernels::row::{Binary, Step, Unary};

pub const OPS: &[Op] = &[Op::new(c"GATED_DELTA_NET", 10, 3, |node| layout(node).map(drop), delta_net)];

fn layout(node: &Node) -> Result<Packed> {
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

fn delta_net(node: &Node, context: &Context) -> Result {
    let ([q, k, v, gates, strengths, states], packed) = (sources(node)?, layout(node)?);
    let ([size, _, tokens, sequences], [pending], keeps) = (v.ne, sizes(node, 1)?, flag(node, 2)?);
    let (states, replay, kernels) = (as_floats(context, states)?, sources::<10>(node).ok(), context.kernels);
    let lens = [size, size, size, size, size, size, if keeps { size * size } else { 0 }];
    packed.each_head(context, lens, |[head, sequence], state, [key, decay, probe, values, query, out, spare]| {
        // Decaying a row, then moving its reading of the key toward the value, is one step with feedback.
        let mut advance =
            |[k, v, gates]: [&Tensor; 3], at, strength: f32, query: &[f32], state: &mut _, out: &mut _| {
                let key = context.borrow(k, shared(k, at, sequences), key);
                if gates.ne[0] == 1 {
                    decay.fill(gates.get_f32(at).exp());
                } else {
                    kernels.unary(Unary::Exp, context.borrow(gates, at, probe), decay);
                }
                kernels.binary(Binary::Mul, key, decay, values);
                kernels.binary_scalar(Binary::Mul, values, -strength, probe);
                kernels.binary_scalar(Binary::Mul, context.borrow(v, at, out), strength, values);
                kernels.recur(&Step { decay, key, query, feedback: Some([probe, key]) }, values, state, out);
            };
        state.copy_from_slice(span(&states, [0, 0, head, sequence], state.len()));
        if let Some([.., k, v, gates, replays]) = replay {
            query.fill(0.0);
            for token in 0..replays.get_index([sequence, 0, 0, 0], pending + 1)? {
                let strength = gates.get_f32([0, head, pending + token, sequence]);
                advance([k, v, gates], [0, head, token, sequence], strength, query, state, out);
            }
        }
        if keeps {
            spare.copy_from_slice(state);
        }
        let state = if keeps { &mut **spare } else { state };
        (0..tokens).map(|token| [0, head, token, sequence]).try_for_each(|at| {
            let raw = context.borrow(q, shared(q, at, sequences), out);
            kernels.binary_scalar(Binary::Mul, raw, 1.0 / (size as f32).sqrt(), query);
            advance([k, v, gates], at, strengths.get_f32(at), query, state, out);
            packed.record(context, at, out, state)
        })
    })
}
