//! Computing a stage a [band](super::banding) at a time.

use super::cut::Reach;
use super::members::{Members, Operand, Role};
use crate::error::{Error, Failure, Outcome, Result};
use crate::nodes::Node;
use crate::product::Epilogue;
use crate::tasks::Context;
use crate::tensors::{At, Output, Shared, Tensor};
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

/// The earliest member that has failed. Other bands go on, so that the members before it are finished.
#[derive(Default)]
pub struct FirstFailure(OnceLock<Mutex<Failure>>);

impl FirstFailure {
    pub fn get(&self) -> Option<Failure> {
        self.0.get().map(|failure| *failure.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn note(&self, failure: Failure) {
        let mut first = self.0.get_or_init(|| failure.into()).lock().unwrap_or_else(PoisonError::into_inner);
        *first = if first.node < failure.node { *first } else { failure };
    }
}

/// A stage of bands that is being computed.
pub struct Banded<'a> {
    pub members: Members<'a>,
    slices: usize,
    buffers: Shared<'a>,
    failure: &'a FirstFailure,
}

impl<'a> Banded<'a> {
    /// The size of the memory that the buffers of a stage need, in bytes.
    pub fn buffers_size(roles: &[Role]) -> At {
        [roles.last().map_or(0, |last| last.buffered), 1, 1, 1]
    }

    pub fn new(members: Members<'a>, buffers: Shared<'a>, failure: &'a FirstFailure) -> Self {
        Self { slices: members.roles.last().map_or(1, |last| last.slices), members, buffers, failure }
    }

    /// Whether any member is not computed by the pattern.
    pub fn has_followers(&self) -> bool {
        self.members.roles.iter().any(|role| !role.leads)
    }

    /// Where a member's result (slot 0) or source is.
    pub fn operand(&self, member: usize, slot: usize) -> Result<Tensor<'a>> {
        let Members { nodes, roles, .. } = self.members;
        let tensor = nodes[member].operand(slot).ok_or(Error::Internal)?;
        let Some(owner) = roles[member].buffer(slot) else { return Ok(*tensor) };
        let start = roles[..owner].last().map_or(0, |before| before.buffered);
        self.buffers.view(start + (tensor.address() - nodes[owner].dst.address()), tensor.dtype, tensor.ne, tensor.nb)
    }

    /// Makes `piece` the node that computes some slices of a member.
    fn cut(&self, member: usize, slices: &Range<usize>, piece: &mut Node<'a>) -> Result {
        for (slot, Operand { reach, .. }) in self.members.roles[member].operands.into_iter().enumerate() {
            let tensor = match reach {
                Reach::Nothing => continue,
                Reach::Along(axis) if slices.len() < self.slices => {
                    let (whole, axis) = (self.operand(member, slot)?, usize::from(axis));
                    let (mut at, mut ne, slice) = ([0; 4], whole.ne, whole.ne[axis] / self.slices);
                    (at[axis], ne[axis]) = (slices.start * slice, slices.len() * slice);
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
    pub fn finish(self) -> Outcome {
        let failure = self.failure.get();
        let Members { nodes, roles, .. } = self.members;
        for member in 0..failure.map_or(nodes.len(), |failure| failure.node) {
            if roles[member].opens_buffer(member) {
                // SAFETY: the bands are done, and this takes their place.
                unsafe { Output::new(nodes[member].dst, true) }.fill_from(&self.operand(member, 0)?);
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

impl Epilogue for Banded<'_> {
    fn slices(&self) -> usize {
        self.slices
    }

    /// Computes some slices of each follower in turn.
    unsafe fn run(&self, slices: Range<usize>, context: &Context) {
        let mut piece = Node::new(self.members.nodes[0].op, [0; _], Tensor::EMPTY);
        for member in (0..self.members.nodes.len()).filter(|&member| !self.members.roles[member].leads) {
            // SAFETY: the slices are this call's alone, and banding has shown that each byte that is written belongs to
            // one slice.
            if let Err(error) = self.cut(member, &slices, &mut piece).and_then(|()| unsafe { piece.compute(context) }) {
                return self.failure.note(Failure { node: member, error });
            }
        }
    }
}
