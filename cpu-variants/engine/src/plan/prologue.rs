//! The norm before a small product. Each worker computes it for itself, in its own memory, so that nobody waits for it.

use super::members::Role;
use crate::error::Result;
use crate::nodes::{MAX_SOURCES, Node, Reads};
use crate::tasks::Context;
use crate::tensors::{Output, Tensor};
use crate::threads::Buffer;

/// A longer result takes more time than a barrier does.
const MOST_FLOATS: usize = 16 << 10;

/// How many of the nodes `before` a stage of products can be its prologue: one that makes the activations from other tensors,
/// and any that change them in place. Nothing that they read may be written meanwhile, and only the products may read their result.
pub fn find(before: &[Node], stage: &[Node], roles: &[Role]) -> Option<usize> {
    let (x, dst) = (stage[0].optional(1)?, &before.last()?.dst);
    let is_x = x.is_plain() && dst.is_plain() && (x.address(), x.len()) == (dst.address(), dst.len());
    let reads_in_passing = |(node, role): (&Node, &Role)| {
        let is_read = |slot: usize| !(role.leads && slot == 2) && role.buffer(slot).is_none();
        (0..=MAX_SOURCES).any(|slot| is_read(slot) && node.operand(slot).is_some_and(|operand| operand.overlaps(dst)))
    };
    if !is_x || x.len() > MOST_FLOATS || stage.iter().zip(roles).any(reads_in_passing) {
        return None;
    }
    let is_steady = |source: &Tensor| !source.overlaps(dst) && stage.iter().all(|node| !node.dst.overlaps(source));
    let fits = |node: &&Node| {
        matches!(node.op.reads, Some(Reads::Elements | Reads::Rows))
            && node.dst.coincides(dst)
            && node.sources().all(|source| source.coincides(dst) || is_steady(source))
    };
    Some(1 + before.iter().rev().take_while(fits).position(|node| node.sources().all(is_steady))?)
}

/// A worker's copy of the activations.
#[derive(Default)]
pub struct Activations(Buffer);

impl Activations {
    /// The copy in the shape of `like`, as the worker last left it.
    pub fn output(&mut self, like: &Tensor) -> Result<Output<'_>> {
        let [memory] = self.0.floats([like.len()])?;
        Output::over(memory, like.dtype, like.ne)
    }

    /// Computes the nodes that [`find`] took, with the copy in place of their result.
    pub fn compute(&mut self, nodes: &[Node], context: &Context) -> Result {
        let mut own = self.output(&nodes[0].dst)?;
        let mut moved = Node::new(nodes[0].op, nodes[0].params, *own);
        for node in nodes {
            moved.reset(node.op, node.params, *own);
            for (index, source) in (0..2).filter_map(|index| Some((index, node.optional(index)?))) {
                moved.set_source(index, if source.overlaps(&node.dst) { *own } else { *source });
            }
            let in_place = node.sources().any(|source| source.overlaps(&node.dst));
            // SAFETY: the copy is read only where the node's result would have been.
            moved.compute_into(unsafe { own.reborrow().knowing(in_place) }, context)?;
        }
        Ok(())
    }
}
