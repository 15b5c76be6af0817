//! A stage's nodes, and the right to write their results.

use super::cut::{OPERANDS, Reach};
use crate::error::{Failure, Outcome};
use crate::nodes::Node;
use crate::tasks::Context;
use crate::tensors::{Output, Tensor};
use std::ops::Range;

/// How a member uses its result or a source.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    pub reach: Reach,
    /// The member in whose buffer the bytes are, if they are not in their place.
    pub buffer: Option<u8>,
}

/// A node's part in its stage.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// The result, then the sources.
    pub(super) operands: [Operand; OPERANDS],
    /// Whether the pattern computes it. The others follow.
    pub leads: bool,
    /// The slices that it has in common with the members before it.
    pub(super) slices: usize,
    /// The bytes of its buffer and of those before it.
    pub(super) buffered: usize,
}

impl Role {
    pub(super) fn axis(&self) -> Option<u8> {
        if let Reach::Along(axis) = self.operands[0].reach { Some(axis) } else { None }
    }

    /// The member in whose buffer an operand is, if it is not in its place.
    pub(super) fn buffer(&self, slot: usize) -> Option<usize> {
        self.operands.get(slot)?.buffer.map(usize::from)
    }

    pub(super) fn opens_buffer(&self, member: usize) -> bool {
        self.buffer(0) == Some(member)
    }
}

/// The nodes of the stage that is being computed. Outputs borrow it, so there is one at a time.
pub struct Members<'a> {
    pub nodes: &'a [Node<'a>],
    pub roles: &'a [Role],
    _sealed: (),
}

impl<'a> Members<'a> {
    /// # Safety
    /// The nodes must have been checked, and while this is used to compute them, nothing else may reach their results.
    pub unsafe fn new(nodes: &'a [Node<'a>], roles: &'a [Role]) -> Self {
        Self { nodes, roles, _sealed: () }
    }

    /// Computes a member by itself.
    pub fn compute(&mut self, member: usize, context: &Context) -> Outcome {
        // SAFETY: the members are borrowed, so no other output lives.
        unsafe { self.nodes[member].compute(context) }.map_err(|error| Failure { node: member, error })
    }

    /// Computes each member by itself.
    pub fn compute_each(&mut self, context: &Context) -> Outcome {
        (0..self.nodes.len()).try_for_each(|member| self.compute(member, context))
    }

    /// A view that lies in a member's result, to be computed from `sources`.
    pub fn output<'t>(&mut self, view: Tensor<'a>, sources: impl IntoIterator<Item = &'t Tensor<'t>>) -> Output<'_> {
        assert!(
            self.nodes
                .iter()
                .any(|node| node.dst.contains(&view) && (node.dst.is_contiguous() || node.dst.coincides(&view)))
        );
        // SAFETY: the view is of a result, and the members are borrowed, so no other output lives.
        unsafe { Output::new(view, sources.into_iter().any(|source| source.overlaps(&view))) }
    }

    /// Lets temporary tensors lie in the contiguous results of some members that are never computed, outside the `busy` tensors.
    ///
    /// # Safety
    /// Every tensor that the stage reads or writes from now on must be among the busy ones.
    pub unsafe fn offer<'t>(
        &self,
        skipped: Range<usize>,
        busy: impl IntoIterator<Item = &'t Tensor<'t>>,
        context: &Context,
    ) where
        'a: 't,
    {
        // SAFETY: the results are the stage's to write, and the caller's promise keeps all else out of them.
        unsafe { context.offer(self.nodes[skipped].iter().map(|node| &node.dst), busy.into_iter()) };
    }
}
