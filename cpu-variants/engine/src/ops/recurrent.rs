//! RWKV's recurrences and gated linear attention, and the layout of every recurrent operator's result.
//!
//! Each head of each sequence has a matrix of state, and goes through all its tokens while that is in cache.

use super::shape::{all_floats, reshaped, sources};
use super::transfer::{as_floats, span};
use super::walk::{At, grid, try_produce};
use crate::{Context, Error, Node, Op, Result, Tensor, require};
use ggml_fat_kernels::row::{Binary, Step};

pub const OPS: &[Op] = &[
    Op::new(c"RWKV_WKV6", 6, 0, |node| layout::<6>(node, Some(3)).map(drop), wkv6),
    Op::new(c"GATED_LINEAR_ATTN", 5, 1, |node| layout::<5>(node, None).map(drop), gated_attention),
    Op::new(c"RWKV_WKV7", 7, 0, |node| layout::<7>(node, None).map(drop), wkv7),
];

/// The two parts that a recurrent operator packs into its result.
pub struct Packed {
    /// `[rows, heads, tokens, sequences]`
    pub outputs: Tensor,
    /// `[columns * rows, heads, sequences, snapshots]`. Snapshot `n` is the state `n` tokens before the end.
    pub states: Tensor,
}

impl Packed {
    pub fn new(dst: &Tensor, outputs: At, columns: usize, snapshots: usize) -> Result<Self> {
        let [rows, heads, _, sequences] = outputs;
        let states = [columns.saturating_mul(rows), heads, sequences, snapshots];
        let view = |offset, ne| dst.view(offset, dst.dtype, ne, Tensor::packed_strides(dst.dtype, ne));
        let outputs = view(0, outputs)?;
        let states = view(outputs.extent(), states)?;
        require(dst.is_contiguous() && outputs.len() + states.len() == dst.len(), "a result of outputs and states")?;
        Ok(Self { outputs, states })
    }

    /// Runs `work` for each head and sequence, with the place of its final state and buffers of the given lengths.
    pub fn each_head<const N: usize>(
        &self,
        context: &Context,
        lens: [usize; N],
        work: impl Fn([usize; 2], &mut [f32], &mut [&mut [f32]; N]) -> Result + Sync,
    ) -> Result {
        let ([size, heads, sequences, _], tokens) = (self.states.ne, self.outputs.ne[2]);
        // The one scratch buffer holds the caller's, then room for a state that cannot be computed where it belongs.
        let total = lens.iter().map(|len| len.next_multiple_of(16)).sum::<usize>() + size;
        grid(context, [1, heads, sequences, 1], (size + 128).saturating_mul(2 * tokens + 1), [total], |at, [memory]| {
            let mut rest = &mut **memory;
            let mut buffers = lens.map(|len| {
                let (buffer, after) = std::mem::take(&mut rest).split_at_mut(len.next_multiple_of(16));
                rest = after;
                &mut buffer[..len]
            });
            try_produce(context, &self.states, at, rest, |state| work([at[1], at[2]], state, &mut buffers))
        })
    }

    /// Writes a token's output, and the state after it if that is an earlier snapshot.
    pub fn record(&self, context: &Context, at @ [_, head, token, sequence]: At, out: &[f32], state: &[f32]) -> Result {
        let age = self.outputs.ne[2] - 1 - token;
        if (1..self.states.ne[3]).contains(&age) {
            context.write(&self.states, [0, head, sequence, age], state)?;
        }
        context.write(&self.outputs, at, out)
    }
}

/// Checks an operator whose sources are `[size, heads, tokens]`, with the sequences' tokens one after another. The
/// last source is the state, and source `per_head` has no tokens.
fn layout<const N: usize>(node: &Node, per_head: Option<usize>) -> Result<Packed> {
    let all = sources::<N>(node)?;
    let ([size, heads, tokens, _], sequences) = (all[1].ne, all[N - 1].ne[1]);
    all_floats(node)?;
    require(sequences > 0 && tokens.is_multiple_of(sequences), "sequences of one length")?;
    let packed = Packed::new(&node.dst, [size, heads, tokens / sequences, sequences], size, 1)?;
    let len = |index| if per_head == Some(index) { size * heads } else { packed.outputs.len() };
    let fits = (0..N - 1).all(|index| all[index].len() == len(index)) && all[N - 1].len() == packed.states.len();
    require(fits, "shapes that match").and(Ok(packed))
}

/// The layout, and the sources as floats in its shapes.
fn prepare<const N: usize>(node: &Node, context: &Context, per_head: Option<usize>) -> Result<(Packed, [Tensor; N])> {
    let (packed, mut all) = (layout::<N>(node, per_head)?, [Tensor::EMPTY; N]);
    let [size, heads, ..] = packed.outputs.ne;
    for index in 0..N {
        let ne = match index {
            _ if index == N - 1 => packed.states.ne,
            _ if per_head == Some(index) => [size, heads, 1, 1],
            _ => packed.outputs.ne,
        };
        all[index] = reshaped(&as_floats(context, node.source(index)?)?, ne).ok_or(Error::Internal)?;
    }
    Ok((packed, all))
}

fn wkv7(node: &Node, context: &Context) -> Result {
    let (packed, [r, w, k, v, a, b, start]) = prepare(node, context, None)?;
    let [size, _, tokens, _] = packed.outputs.ne;
    packed.each_head(context, [size], |[head, sequence], state, [out]| {
        context.read(&start, [0, head, sequence, 0], state);
        (0..tokens).map(|token| [0, head, token, sequence]).try_for_each(|at| {
            let [query, decay, key, values, probe, feed] = [&r, &w, &k, &v, &a, &b].map(|all| span(all, at, size));
            context.kernels.recur(&Step { decay, key, query, feedback: Some([probe, feed]) }, values, state, out);
            packed.record(context, at, out, state)
        })
    })
}

/// The state for the first token to read where it is. With no token, it is copied to `state`.
fn first_state<'a>(start: &'a Tensor, [head, sequence]: [usize; 2], tokens: usize, state: &mut [f32]) -> &'a [f32] {
    let first = span(start, [0, head, sequence, 0], state.len());
    if tokens == 0 {
        state.copy_from_slice(first);
    }
    first
}

/// Unlike the others, this operator and the next keep a row of state for each element of the key.
fn gated_attention(node: &Node, context: &Context) -> Result {
    let (packed, [k, v, q, g, start]) = prepare(node, context, None)?;
    let ([size, _, tokens, _], kernels) = (packed.outputs.ne, context.kernels);
    packed.each_head(context, [size; 2], |[head, sequence], state, [decayed, out]| {
        let mut old = Some(first_state(&start, [head, sequence], tokens, state));
        (0..tokens).map(|token| [0, head, token, sequence]).try_for_each(|at| {
            let [key, values, query, decay] = [&k, &v, &q, &g].map(|all| span(all, at, size));
            // Reading the new state is reading the old one through the decay, plus what the token writes.
            kernels.binary(Binary::Mul, query, decay, decayed);
            kernels.binary_scalar(Binary::Mul, values, kernels.dot(query, key), out);
            kernels.recur_by_key([decay, key, decayed], values, old.take(), state, out);
            kernels.scale_in_place(out, node.float(0), 0.0);
            packed.record(context, at, out, state)
        })
    })
}

/// A token reads the state before it is updated; its own value comes in through the head's bonus.
fn wkv6(node: &Node, context: &Context) -> Result {
    let (packed, [k, v, r, bonus, w, start]) = prepare(node, context, Some(3))?;
    let ([size, _, tokens, _], kernels) = (packed.outputs.ne, context.kernels);
    packed.each_head(context, [size], |[head, sequence], state, [out]| {
        let mut old = Some(first_state(&start, [head, sequence], tokens, state));
        (0..tokens).map(|token| [0, head, token, sequence]).try_for_each(|at| {
            let [key, values, receptance, decay] = [&k, &v, &r, &w].map(|all| span(all, at, size));
            kernels.binary(Binary::Mul, key, span(&bonus, [0, head, 0, 0], size), out);
            kernels.binary_scalar(Binary::Mul, values, kernels.dot(out, receptance), out);
            kernels.recur_by_key([decay, key, receptance], values, old.take(), state, out);
            packed.record(context, at, out, state)
        })
    })
}
