//! `MUL_MAT`, perhaps `SCALE`, `SOFT_MAX` with no mask, `MUL_MAT`, and perhaps the `CONT` that joins the heads.

use super::run::{Run, compute_apart, in_same_order, offer};
use crate::error::Result;
use crate::nodes::{Node, PARAMS, Term};
use crate::operators::attention;
use crate::operators::check::is_float;
use crate::plan::members::Members;
use crate::tasks::{Context, copy};
use crate::tensors::{reshaped, swapped};
use ggml_fat_formats::DType;

/// With fewer queries the scores are small, and transposing the values would cost more than it saves.
const FEWEST_QUERIES: usize = 32;

pub fn fuse<'a>(nodes: &'a [Node<'a>]) -> Option<(Node<'a>, usize)> {
    let (first, mut run) = (&nodes[0], Run::new(nodes));
    if first.dst.ne[1] < FEWEST_QUERIES
        || !first.is(Term::Product)
        || first.optional(2).is_some()
        || !first.dst.is_plain()
    {
        return None;
    }
    let same_rows = |node: &Node| node.dst.ne == first.dst.ne;
    let scale = run.scale()
        * run.pass(Term::SoftMax, |node| (same_rows(node) && node.sources().count() == 1).then(|| node.float(0)))?;
    let values = run.take(Term::Product, |node, weights| {
        node.optional(0).filter(|values| {
            is_float(values) && node.optional(2).is_none() && node.optional(1).is_some_and(|x| x.coincides(weights))
        })
    })?;
    let mut dst = swapped(run.result(), 1, 2);
    let joined = |node: &Node<'a>, _| in_same_order(node.optional(0)?, &dst).then(|| reshaped(&node.dst, dst.ne))?;
    dst = run.take(Term::Contiguous, joined).unwrap_or(dst);

    let mut node = Node::new(&attention::OPS[0], [0; PARAMS], dst);
    node.params[0] = scale.to_bits() as i32;
    for (index, source) in [*first.optional(1)?, *first.optional(0)?, swapped(values, 0, 1)].into_iter().enumerate() {
        node.set_source(index, source);
    }
    node.check().ok().map(|()| (node, run.len))
}

pub fn compute<'a>(mut node: Node<'a>, members: Members<'a>, context: &'a Context) -> Result {
    // SAFETY: only the fused node is computed.
    unsafe { offer(&members, &node, context) };
    let mut values = context.temporary(DType::F32, node.source(2)?.ne)?;
    copy(context, node.source(2)?, values.reborrow())?;
    node.set_source(2, values.finish());
    let clashes = node.sources().any(|source| source.overlaps(&node.dst));
    compute_apart(node, clashes, members, context)
}
