//! `GROUP_NORM`, a weight and a bias for each channel, and perhaps `SILU`.

use super::run::Run;
use crate::nodes::{Node, Term};
use crate::operators::group_norm::{ACTIVATED, AFFINE};
use crate::tensors::reshaped;

pub fn fuse<'a>(nodes: &'a [Node<'a>]) -> Option<(Node<'a>, usize)> {
    let (first, mut run) = (&nodes[0], Run::new(nodes));
    if !first.is(Term::GroupNorm) || !first.dst.is_plain() {
        return None;
    }
    let planes = [first.dst.ne[0] * first.dst.ne[1], first.dst.ne[2]];
    let (weights, bias) = (run.per_channel(Term::Mul, planes)?, run.per_channel(Term::Add, planes)?);
    let mut params = first.params;
    params[ACTIVATED] = run.pass(Term::Silu, |_| Some(1)).unwrap_or(0);
    let mut node = Node::new(&AFFINE, params, reshaped(run.result(), first.dst.ne)?);
    for (index, source) in [first.optional(0)?, weights, bias].into_iter().enumerate() {
        node.set_source(index, *source);
    }
    let is_apart = |index| node.optional(index).is_some_and(|source| !source.overlaps(&node.dst));
    let safe = (is_apart(0) || first.optional(0)?.coincides(&node.dst)) && is_apart(1) && is_apart(2);
    safe.then_some((node, run.len))
}
