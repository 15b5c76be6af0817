//! Mamba's selective scan.
//!
//! The sources are the states `[size, rows, heads, slots]`, the inputs `[rows, heads, tokens, sequences]`, the time
//! steps, the decay rates (one for each head in Mamba 2, `size` in Mamba 1), the keys and queries, which groups of
//! heads share, and each sequence's slot. Parameter 0 counts the snapshots.

use super::recurrent::Packed;
use super::shape::{counts, floats, indices, sized, sources};
use super::transfer::{as_floats, span};
use super::unary::softplus;
use crate::{Context, Node, Op, Result, require};
use ggml_fat_kernels::row::{Binary, Step, Unary};

pub const OPS: &[Op] = &[Op::new(c"SSM_SCAN", 7, 1, |node| layout(node).map(drop), scan)];

fn layout(node: &Node) -> Result<Packed> {
    let ([states, x, steps, rates, keys, queries, slots], [snapshots]) = (sources(node)?, counts(node, 0)?);
    let ([rows, heads, tokens, sequences], size) = (x.ne, states.ne[0]);
    floats([states, x, steps, rates, keys, queries, &node.dst])?;
    indices(slots).and(sized(slots, [sequences, 1, 1, 1]))?;
    sized(states, [size, rows, heads, states.ne[3]])?;
    sized(steps, [heads, tokens, sequences, 1])?;
    sized(rates, [if rates.ne[0] == 1 { 1 } else { size }, heads, 1, 1])?;
    sized(keys, [size, keys.ne[1], tokens, sequences]).and(sized(queries, keys.ne))?;
    require(heads.is_multiple_of(keys.ne[1]), "groups that divide the heads")?;
    Packed::new(&node.dst, x.ne, size, snapshots)
}

fn scan(node: &Node, context: &Context) -> Result {
    let ([states, x, steps, rates, keys, queries, slots], packed) = (sources(node)?, layout(node)?);
    let ([rows, heads, tokens, _], size, kernels) = (x.ne, states.ne[0], context.kernels);
    let (states, heads_in_group) = (as_floats(context, states)?, heads / keys.ne[1]);
    let lens = [size, size, size, size, rows, rows];
    packed.each_head(context, lens, |[head, sequence], state, [rate, decay, key, query, values, out]| {
        let slot = slots.get_index([sequence, 0, 0, 0], states.ne[3])?;
        state.copy_from_slice(span(&states, [0, 0, head, slot], state.len()));
        let (rate, group) = (context.borrow(rates, [0, head, 0, 0], &mut rate[..rates.ne[0]]), head / heads_in_group);
        (0..tokens).try_for_each(|token| {
            let (at, shared) = ([0, head, token, sequence], [0, group, token, sequence]);
            let step = softplus(steps.get_f32([head, token, sequence, 0]));
            if let [rate] = rate {
                decay.fill((step * rate).exp());
            } else {
                kernels.binary_scalar(Binary::Mul, rate, step, key);
                kernels.unary(Unary::Exp, key, decay);
            }
            values.iter_mut().zip(context.borrow(x, at, out)).for_each(|(value, x)| *value = x * step);
            let (key, query) = (context.borrow(keys, shared, key), context.borrow(queries, shared, query));
            kernels.recur(&Step { decay, key, query, feedback: None }, values, state, out);
            packed.record(context, at, out, state)
        })
    })
}
