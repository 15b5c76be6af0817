//! A `MUL` of each chosen expert's result by its weight, and the `ADD` nodes that sum them.

use super::terms::follower;
use crate::error::Outcome;
use crate::nodes::{Node, Term};
use crate::plan::members::Members;
use crate::tasks::{Context, apart, as_floats, copy, pieces, span};
use crate::tensors::{Output, Tensor};
use ggml_fat_formats::DType;

pub struct Run<'a> {
    pub nodes: &'a [Node<'a>],
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node<'a>]) -> Option<Self> {
        let (product, [len, experts, tokens, rest]) = (&nodes[0], nodes[0].dst.ne);
        if experts < 2 || usize::from(product.readers) != experts - 1 || !product.is(Term::Mul) {
            return None;
        }
        let (nodes, all) = (nodes.get(..experts)?, &product.dst);
        let is_expert = |expert: usize, x: Option<&Tensor>| {
            let view = all.view(expert * all.nb[1], all.dtype, [len, tokens, 1, 1], [4, all.nb[2], 0, 0]);
            x.zip(view.ok()).is_some_and(|(x, view)| x.coincides(&view))
        };
        let adds = |expert: usize| {
            let node = &nodes[expert];
            let so_far =
                if expert == 1 { is_expert(0, node.optional(0)) } else { follower(nodes, expert, Term::Add).is_some() };
            let keeps_later_ones = expert == experts - 1 || !node.dst.overlaps(all);
            node.is(Term::Add)
                && so_far
                && is_expert(expert, node.optional(1))
                && node.dst.is_plain()
                && keeps_later_ones
        };
        let fits =
            all.is_plain() && product.optional(0)?.is_plain() && product.optional(1)?.ne == [1, experts, tokens, 1];
        (fits && rest == 1 && (1..experts).all(adds)).then_some(Self { nodes })
    }

    pub fn compute(self, mut members: Members<'a>, context: &Context) -> Outcome {
        let (product, dst) = (&self.nodes[0], &self.nodes[self.nodes.len() - 1].dst);
        let (x, weights, [len, experts, ..]) = (product.source(0)?, product.source(1)?, product.dst.ne);
        // The host may have given the sum the memory of what was multiplied.
        // SAFETY: nothing else is read or written.
        unsafe { members.offer(0..1, [x, weights, dst], context) };
        let sum = |to: Output| {
            let weights = as_floats(context, &apart(context, weights, &to)?)?;
            pieces(context, to, experts, [1], |to, at @ [first, token, ..], count, [buffer]| {
                context.produce(to, at, buffer, |out| {
                    let rows = span(x, [first, 0, token, 0], (experts - 1) * len + count);
                    out.fill(0.0);
                    context.kernels.add_weighted(span(&weights, [0, 0, token, 0], experts), rows, len, out);
                })
            })
        };
        if !x.overlaps(dst) {
            return Ok(sum(members.output(*dst, []))?);
        }
        let mut staged = context.temporary(DType::F32, dst.ne)?;
        sum(staged.reborrow())?;
        Ok(copy(context, &staged, members.output(*dst, []))?)
    }
}
