//! A stage's nodes, and computing them a [band](super::banding) at a time.

use super::cut::{OPERANDS, Reach};
use crate::{Context, Error, Failure, Node, Outcome, Result, Tensor};
use ggml_fat_formats::DType;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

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
    /// The steps that it has in common with the members before it.
    pub(super) steps: usize,
    /// The bytes of its buffer and of those before it.
    pub(super) buffered: usize,
}

impl Role {
    pub(super) fn axis(&self) -> Option<u8> {
        if let Reach::Along(axis) = self.operands[0].reach { Some(axis) } else { None }
    }

    pub(super) fn opens_buffer(&self, member: usize) -> bool {
        self.operands[0].buffer.is_some_and(|buffer| usize::from(buffer) == member)
    }
}

/// The nodes of a stage.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub nodes: &'a [Node],
    pub roles: &'a [Role],
}

/// A stage of bands that is being computed.
pub struct Banded<'a> {
    members: Members<'a>,
    pub steps: usize,
    buffers: Tensor,
    /// The earliest member that has failed. Other bands go on, so that the members before it are finished.
    failure: Mutex<Option<Failure>>,
}

impl<'a> Banded<'a> {
    pub fn new(members: Members<'a>, context: &Context) -> Result<Self> {
        let Role { steps, buffered, .. } = *members.roles.last().ok_or(Error::Internal)?;
        let buffers = if buffered > 0 { context.temporary(DType::I8, [buffered, 1, 1, 1])? } else { Tensor::EMPTY };
        Ok(Self { members, steps, buffers, failure: Mutex::default() })
    }

    /// Where a member's result (slot 0) or source is.
    pub fn operand(&self, member: usize, slot: usize) -> Result<Tensor> {
        let Members { nodes, roles } = self.members;
        let tensor = nodes[member].operand(slot).ok_or(Error::Internal)?;
        let Some(owner) = roles[member].operands[slot].buffer.map(usize::from) else { return Ok(*tensor) };
        let start = roles[..owner].last().map_or(0, |before| before.buffered);
        self.buffers.view(start + (tensor.address() - nodes[owner].dst.address()), tensor.dtype, tensor.ne, tensor.nb)
    }

    /// Computes some steps of each follower in turn.
    pub fn follow(&self, steps: Range<usize>, context: &Context) {
        let mut piece = Node::new(self.members.nodes[0].op, [0; _], Tensor::EMPTY);
        for member in (0..self.members.nodes.len()).filter(|&member| !self.members.roles[member].leads) {
            if let Err(error) = self.cut(member, &steps, &mut piece).and_then(|()| piece.compute(context)) {
                let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
                *failure = failure.filter(|other| other.node < member).or(Some(Failure { node: member, error }));
                return;
            }
        }
    }

    /// Makes `piece` the node that computes some steps of a member.
    fn cut(&self, member: usize, steps: &Range<usize>, piece: &mut Node) -> Result {
        for (slot, Operand { reach, .. }) in self.members.roles[member].operands.into_iter().enumerate() {
            let tensor = match reach {
                Reach::Nothing => continue,
                Reach::Along(axis) if steps.len() < self.steps => {
                    let (whole, axis) = (self.operand(member, slot)?, usize::from(axis));
                    let (mut at, mut ne, step) = ([0; 4], whole.ne, whole.ne[axis] / self.steps);
                    (at[axis], ne[axis]) = (steps.start * step, steps.len() * step);
                    whole.view(whole.offset(at), whole.dtype, ne, whole.nb)?
                }
                _ => self.operand(member, slot)?,
            };
            match slot.checked_sub(1) {
                None => piece.reset(self.members.nodes[member].op, self.members.nodes[member].params, tensor),
                Some(source) => piece.set_source(source, tensor),
            }
        }
        Ok(())
    }

    /// Copies the buffers to their places, in order, once every band is done.
    pub fn finish(&self) -> Outcome {
        let failure = *self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        let Members { nodes, roles } = self.members;
        for member in 0..failure.map_or(nodes.len(), |failure| failure.node) {
            if roles[member].opens_buffer(member) {
                nodes[member].dst.copy_from(0, &self.operand(member, 0)?, 0, nodes[member].dst.extent());
            }
        }
        failure.map_or(Ok(()), Err)
    }
}
