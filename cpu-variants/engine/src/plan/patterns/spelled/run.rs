//! Matching a run of nodes, and computing the one that stands for them.

use crate::error::Result;
use crate::nodes::{Node, Term};
use crate::plan::members::Members;
use crate::tasks::{Context, copy};
use crate::tensors::{Tensor, merge_axes};
use ggml_fat_formats::DType;

/// Offers the results of the members that a `fused` node skips as room for temporary tensors.
///
/// # Safety
/// From now on, the stage may reach only the fused node's operands.
pub unsafe fn offer(members: &Members, fused: &Node, context: &Context) {
    // SAFETY: the caller's promise.
    unsafe { members.offer(0..members.nodes.len() - 1, fused.sources().chain([&fused.dst]), context) };
}

/// Computes a fused node, through a temporary result if `clashes`: the host may have given the last result the memory of a
/// source that the first node had finished with.
pub fn compute_apart<'a>(mut node: Node<'a>, clashes: bool, mut members: Members<'a>, context: &'a Context) -> Result {
    let dst = node.dst;
    if !clashes {
        return node.compute_into(members.output(dst, node.sources()), context);
    }
    let mut staged = context.temporary(DType::F32, dst.ne)?;
    node.dst = *staged;
    node.compute_into(staged.reborrow(), context)?;
    copy(context, &staged, members.output(dst, []))
}

/// The nodes taken so far, each of which passes its result to the next and to no other.
pub struct Run<'a> {
    nodes: &'a [Node<'a>],
    pub len: usize,
}

impl<'a> Run<'a> {
    pub fn new(nodes: &'a [Node<'a>]) -> Self {
        Self { nodes, len: 1 }
    }

    pub fn result(&self) -> &'a Tensor<'a> {
        &self.nodes[self.len - 1].dst
    }

    /// Takes the next node, if it is a `term` that gives contiguous `f32`s, and `fits` finds something in it.
    pub fn take<T>(&mut self, term: Term, fits: impl FnOnce(&'a Node<'a>, &'a Tensor<'a>) -> Option<T>) -> Option<T> {
        let node = self.nodes.get(self.len).filter(|node| node.consumes && node.dst.is_plain() && node.is(term))?;
        let found = fits(node, self.result())?;
        self.len += 1;
        Some(found)
    }

    /// Like [`take`](Self::take), for a node whose first source is the last result, in any shape.
    pub fn pass<T>(&mut self, term: Term, fits: impl FnOnce(&'a Node<'a>) -> Option<T>) -> Option<T> {
        self.take(term, |node, last| in_same_order(node.optional(0)?, last).then(|| fits(node))?)
    }

    /// A `SCALE` with no bias, or else 1.
    pub fn scale(&mut self) -> f32 {
        self.pass(Term::Scale, |node| (node.float(1) == 0.0).then(|| node.float(0))).unwrap_or(1.0)
    }

    /// A `term` with one value for each of `channels` planes, which have `plane` elements each.
    pub fn per_channel(&mut self, term: Term, [plane, channels]: [usize; 2]) -> Option<&'a Tensor<'a>> {
        self.pass(term, |node| {
            let values = node.optional(1).filter(|values| values.is_plain() && values.len() == channels)?;
            let fits = |axis: usize| {
                [values.ne[axis], node.dst.ne[axis], node.dst.ne[..axis].iter().product()]
                    == [channels, channels, plane]
            };
            (0..4).any(fits).then_some(values)
        })
    }
}

/// Whether two views go through the same elements in the same order.
pub fn in_same_order<'a>(a: &Tensor<'a>, b: &Tensor<'a>) -> bool {
    let [a, b] = [*a, *b].map(|mut view| {
        merge_axes(&mut view, &mut []);
        view
    });
    a.coincides(&b)
}
