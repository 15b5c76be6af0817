//! Mamba's selective scan.
//!
//! The sources are the states `[size, rows, heads, slots]`, the inputs `[rows, heads, tokens, sequences]`, the time
//! steps, the decay rates (one for each head in Mamba 2, `size` in Mamba 1), the keys and queries, which groups of
//! heads share, and each sequence's slot. Parameter 0 counts the snapshots.

use super::check::{counts, floats, indices, sized, sources};
use super::state::{BLOCK, Packed, by_token, float_rows};
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Recurrence};
use crate::tasks::{Context, span};
use crate::tensors::{Output, swapped};
use ggml_fat_kernels::row::{Binary, Rule, Step, Tokens, Unary};

pub const OPS: &[Op] =
    &[Op::new(c"SSM_SCAN", 7, 1, |node| layout(node).map(drop), |node, dst, context| scan(node, dst, None, context))
        .recurring(Recurrence {
            parts: |node| layout(node).map(Packed::parts),
            update: scan,
            states: 0,
            slots: Some(6),
        })];

fn layout<'a>(node: &Node<'a>) -> Result<Packed<'a>> {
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

fn scan(node: &Node, dst: Output, kept: Option<Output>, context: &Context) -> Result {
    let ([states, x, steps, rates, keys, queries, slots], packed) = (sources(node)?, layout(node)?);
    let ([rows, heads, ..], size, kernels) = (x.ne, states.ne[0], context.kernels);
    let (x, keys, queries) = (float_rows(context, x)?, float_rows(context, keys)?, float_rows(context, queries)?);
    let first = (states, |head, sequence| Ok([0, 0, head, slots.get_index([sequence, 0, 0, 0], states.ne[3])?]));
    // The steps of some tokens of a head, and what they make of one rate.
    let (steps, heads_in_group) = (swapped(steps, 0, 1), heads / keys.ne[1]);
    let timing = |at, count: usize, rate: f32| {
        let [mut raw, mut gains, mut decays] = [[0.0; BLOCK]; 3];
        let whole = count.next_multiple_of(16);
        context.read(&steps, at, &mut raw[..count]);
        kernels.unary(Unary::Softplus, &raw[..whole], &mut gains[..whole]);
        kernels.binary_scalar(Binary::Mul, &gains[..whole], rate, &mut raw[..whole]);
        kernels.unary(Unary::Exp, &raw[..whole], &mut decays[..whole]);
        [gains, decays]
    };
    packed.each_head(
        (dst, kept, context),
        first,
        true,
        [size, size, size, rows, rows],
        |part, [rate, exponent, decay, values, out]| {
            let (head, sequence, group) = (part.head, part.sequence, part.head / heads_in_group);
            let rate = context.borrow(rates, [0, head, 0, 0], &mut rate[..rates.ne[0]]);
            let mut rest = 0..x.ne[2];
            if let [rate] = *rate {
                rest = packed.in_bands(context, part, |at @ [_, _, first, _], count, take| {
                    let [gains, decays] = timing([first, head, sequence, 0], count, rate);
                    let [keys, queries] =
                        [&keys, &queries].map(|all| by_token(all, [0, group, first, sequence], count));
                    let (rule, gains, values) = (Rule::Add(&decays), &gains[..count], by_token(&x, at, count));
                    take(Tokens { rule, gains, columns: size, values, keys, queries, scale: 1.0 });
                })?;
            }
            let (values, out) = (&mut values[..part.rows.len()], &mut out[..part.rows.len()]);
            for first in rest.clone().step_by(BLOCK) {
                let count = BLOCK.min(rest.end - first);
                let [gains, decays] = timing([first, head, sequence, 0], count, rate.first().copied().unwrap_or(0.0));
                for (token, (step, remains)) in (first..first + count).zip(gains.into_iter().zip(decays)) {
                    if rate.len() == 1 {
                        decay.fill(remains);
                    } else {
                        kernels.binary_scalar(Binary::Mul, rate, step, exponent);
                        kernels.unary(Unary::Exp, exponent, decay);
                    }
                    let at = part.at(token);
                    values.iter_mut().zip(span(&x, at, out.len())).for_each(|(value, x)| *value = x * step);
                    let [key, query] = [&keys, &queries].map(|all| span(all, [0, group, token, sequence], size));
                    kernels.recur(&Step { decay, key, query, feedback: None }, values, part.state, out);
                    packed.record(context, part, token, out)?;
                }
            }
            Ok(())
        },
    )
}
