//! `REPEAT`, `MUL` and `ADD`, with which RWKV mixes each token with the one before in several proportions.

use super::{follower, is, is_plain};
use crate::ops::walk::map;
use crate::{Context, Node, Outcome, Tensor};

pub struct Run<'a> {
    pub nodes: &'a [Node],
    sources: [&'a Tensor; 3],
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node]) -> Option<Self> {
        let repeat = Some(&nodes[0]).filter(|node| is(node, "REPEAT"))?;
        let (product, sum) = (follower(nodes, 1, "MUL")?, follower(nodes, 2, "ADD")?);
        let (sources, nodes) = ([repeat.optional(0)?, product.optional(1)?, sum.optional(1)?], &nodes[..3]);
        let fits = |node: &Node| is_plain(&node.dst) && sources.iter().all(|source| !source.overlaps(&node.dst));
        nodes.iter().all(fits).then_some(Self { nodes, sources })
    }

    pub fn compute(self, context: &Context) -> Outcome {
        Ok(map(context, &self.nodes[2].dst, self.sources, 2, &|[a, b, c], out| {
            out.copy_from_slice(c);
            context.kernels.add_product(a, b, out);
        })?)
    }
}
