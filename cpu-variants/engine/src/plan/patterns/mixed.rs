//! `REPEAT`, `MUL` and `ADD`, with which RWKV mixes each token with the one before in several proportions.

use super::terms::follower;
use crate::error::Outcome;
use crate::nodes::{Node, Term};
use crate::plan::members::Members;
use crate::tasks::{Context, map};
use crate::tensors::Tensor;

pub struct Run<'a> {
    pub nodes: &'a [Node<'a>],
    sources: [&'a Tensor<'a>; 3],
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node<'a>]) -> Option<Self> {
        let repeat = Some(&nodes[0]).filter(|node| node.is(Term::Repeat))?;
        let (product, sum) = (follower(nodes, 1, Term::Mul)?, follower(nodes, 2, Term::Add)?);
        let (sources, nodes) = ([repeat.optional(0)?, product.optional(1)?, sum.optional(1)?], &nodes[..3]);
        let fits = |node: &Node| node.dst.is_plain() && sources.iter().all(|source| !source.overlaps(&node.dst));
        nodes.iter().all(fits).then_some(Self { nodes, sources })
    }

    pub fn compute(self, mut members: Members<'a>, context: &Context) -> Outcome {
        Ok(map(context, members.output(self.nodes[2].dst, self.sources), self.sources, 2, &|[a, b, c], out| {
            out.copy_from_slice(c);
            context.kernels.add_product(a, b, out);
        })?)
    }
}
