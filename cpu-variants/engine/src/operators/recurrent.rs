//! RWKV's recurrences and gated linear attention.

use super::check::{all_floats, sources};
use super::state::{BLOCK, Packed, Part, by_token};
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op, Recurrence};
use crate::tasks::{Context, as_floats, span};
use crate::tensors::{Output, Tensor, reshaped};
use ggml_fat_kernels::row::{Binary, Rule, Step, Tokens};

pub const OPS: &[Op] = &[
    Op::new(
        c"RWKV_WKV6",
        6,
        0,
        |node| layout::<6>(node, Some(3)).map(drop),
        |node, dst, context| wkv6(node, dst, None, context),
    )
    .recurring(Recurrence {
        parts: |node| layout::<6>(node, Some(3)).map(Packed::parts),
        update: wkv6,
        states: 5,
        slots: None,
    }),
    Op::new(
        c"GATED_LINEAR_ATTN",
        5,
        1,
        |node| layout::<5>(node, None).map(drop),
        |node, dst, context| gated_attention(node, dst, None, context),
    )
    .recurring(Recurrence {
        parts: |node| layout::<5>(node, None).map(Packed::parts),
        update: gated_attention,
        states: 4,
        slots: None,
    }),
    Op::new(
        c"RWKV_WKV7",
        7,
        0,
        |node| layout::<7>(node, None).map(drop),
        |node, dst, context| wkv7(node, dst, None, context),
    )
    .recurring(Recurrence {
        parts: |node| layout::<7>(node, None).map(Packed::parts),
        update: wkv7,
        states: 6,
        slots: None,
    }),
];

/// Checks an operator whose sources are `[size, heads, tokens]`, with the sequences' tokens one after another. The
/// last source is the state, and source `per_head` has no tokens.
fn layout<'a, const N: usize>(node: &Node<'a>, per_head: Option<usize>) -> Result<Packed<'a>> {
    let all = sources::<N>(node)?;
    let ([size, heads, tokens, _], sequences) = (all[1].ne, all[N - 1].ne[1]);
    all_floats(node)?;
    require(sequences > 0 && tokens.is_multiple_of(sequences), "sequences of one length")?;
    let packed = Packed::new(&node.dst, [size, heads, tokens / sequences, sequences], size, 1)?;
    let len = |index| if per_head == Some(index) { size * heads } else { packed.outputs.len() };
    let fits = (0..N - 1).all(|index| all[index].len() == len(index)) && all[N - 1].len() == packed.states.len();
    require(fits, "shapes that match").and(Ok(packed))
}

/// Runs `work` for each head, with the sources before the state as floats in the layout's shapes.
fn each_head<const N: usize>(
    (node, dst, kept, context): (&Node, Output, Option<Output>, &Context),
    per_head: Option<usize>,
    by_rows: bool,
    work: impl Fn(&Packed, &[Tensor; N], &mut Part, &mut [&mut [f32]; 2]) -> Result + Sync,
) -> Result {
    let (packed, mut all) = (layout::<N>(node, per_head)?, [Tensor::EMPTY; N]);
    let [size, heads, ..] = packed.outputs.ne;
    for index in 0..N - usize::from(kept.is_some()) {
        let ne = match index {
            _ if index == N - 1 => packed.states.ne,
            _ if per_head == Some(index) => [size, heads, 1, 1],
            _ => packed.outputs.ne,
        };
        all[index] = reshaped(&as_floats(context, node.source(index)?)?, ne).ok_or(Error::Internal)?;
    }
    let first = (&all[N - 1], |head, sequence| Ok([0, head, sequence, 0]));
    packed
        .each_head((dst, kept, context), first, by_rows, [size; 2], |part, buffers| work(&packed, &all, part, buffers))
}

fn wkv7(node: &Node, dst: Output, kept: Option<Output>, context: &Context) -> Result {
    each_head((node, dst, kept, context), None, true, |packed, [r, w, k, v, a, b, _], part, [out, _]| {
        let (size, rows) = (r.ne[0], part.rows.len());
        let mut rest = packed.in_bands(context, part, |at @ [_, head, first, sequence], count, take| {
            let [queries, decays, keys, probes, feeds] =
                [r, w, k, a, b].map(|all| by_token(all, [0, head, first, sequence], count));
            let (rule, gains) = (Rule::General([decays, probes, feeds]), &[1.0; BLOCK][..count]);
            let tokens =
                Tokens { rule, gains, columns: size, values: by_token(v, at, count), keys, queries, scale: 1.0 };
            take(tokens);
        })?;
        rest.try_for_each(|token| {
            let (at, out) = (part.at(token), &mut out[..rows]);
            let [query, decay, key, probe, feed] = [r, w, k, a, b].map(|all| span(all, [0, at[1], at[2], at[3]], size));
            let step = Step { decay, key, query, feedback: Some([probe, feed]) };
            context.kernels.recur(&step, span(v, at, rows), part.state, out);
            packed.record(context, part, token, out)
        })
    })
}

/// Unlike the others, this operator and the next keep a row of state for each element of the key.
fn gated_attention(node: &Node, dst: Output, kept: Option<Output>, context: &Context) -> Result {
    let kernels = context.kernels;
    each_head((node, dst, kept, context), None, false, |packed, [k, v, q, g, _], part, [decayed, out]| {
        (0..k.ne[2]).try_for_each(|token| {
            let [key, values, query, decay] = [k, v, q, g].map(|all| span(all, part.at(token), k.ne[0]));
            // Reading the new state is reading the old one through the decay, plus what the token writes.
            kernels.binary(Binary::Mul, query, decay, decayed);
            kernels.binary_scalar(Binary::Mul, values, kernels.dot(query, key), out);
            kernels.recur_by_key([decay, key, decayed], values, part.state, out);
            kernels.scale_in_place(out, node.float(0), 0.0);
            packed.record(context, part, token, out)
        })
    })
}

/// A token reads the state before it is updated; its own value comes in through the head's bonus.
fn wkv6(node: &Node, dst: Output, kept: Option<Output>, context: &Context) -> Result {
    let kernels = context.kernels;
    each_head((node, dst, kept, context), Some(3), false, |packed, [k, v, r, bonus, w, _], part, [out, _]| {
        (0..k.ne[2]).try_for_each(|token| {
            let [key, values, receptance, decay] = [k, v, r, w].map(|all| span(all, part.at(token), k.ne[0]));
            kernels.binary(Binary::Mul, key, span(bonus, [0, part.head, 0, 0], k.ne[0]), out);
            kernels.binary_scalar(Binary::Mul, values, kernels.dot(out, receptance), out);
            kernels.recur_by_key([decay, key, receptance], values, part.state, out);
            packed.record(context, part, token, out)
        })
    })
}
