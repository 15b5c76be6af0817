//! Deciding from addresses alone which nodes can be computed together, a band at a time.
//!
//! Each member of a stage is cut into the same number of equal *slices*, and a *band* is a run of those. One thread takes
//! a band through all the members. That gives what computing them in turn would, as long as every byte that a member
//! writes belongs to the same slice in each member that touches it.
//!
//! Hosts give a result memory that an earlier member has finished with, and then the slices do not line up. Such a result
//! goes to a *buffer*, where later members find it, and is copied to its place when the stage ends.

use super::cut::{Cut, OPERANDS, RUN, Reach};
use super::members::{Operand, Role};
use crate::nodes::{Node, Reads};
use crate::tensors::{Tensor, gcd};

/// Checking a member takes longer with each one before it.
const MOST_MEMBERS: usize = 32;

/// A stage that is being gathered from the start of `nodes`.
pub struct Banding<'a> {
    pub nodes: &'a [Node<'a>],
    /// One for each member so far.
    pub roles: &'a mut Vec<Role>,
    /// No follower may leave fewer slices than this.
    pub fewest_slices: usize,
    /// The bytes that buffers may take.
    pub room: usize,
}

/// One member's use of a tensor.
#[derive(Clone, Copy)]
struct Access<'a> {
    tensor: &'a Tensor<'a>,
    operand: Operand,
    writes: bool,
}

impl<'a> Banding<'a> {
    /// The node that might join next.
    pub fn next(&self) -> Option<&'a Node<'a>> {
        self.nodes.get(self.roles.len()).filter(|_| self.roles.len() < MOST_MEMBERS)
    }

    /// Takes the next node if it can be cut to match, and it is the first or reads what a member writes.
    pub fn follow(&mut self) -> Option<()> {
        let node = self.next()?;
        let role = (0..4).rev().find_map(|axis| self.role_in(node, &Cut::of(node, axis)?))?;
        self.roles.push(role);
        Some(())
    }

    /// Takes the next node as a product, whose rows are cut. In each band it comes before every follower, but other bands may still be
    /// reading all its sources.
    pub fn lead(&mut self) -> Option<()> {
        let (node, followed) = (self.next()?, self.roles.iter().any(|role| !role.leads));
        let rows = node.dst.ne[0];
        let slices = self.slices_with(if rows.is_multiple_of(RUN) { rows / RUN } else { 1 });
        let is_written = |source| self.accesses().any(|access| access.writes && access.tensor.overlaps(source));
        if (followed && slices < self.fewest_slices) || !node.suits_threads() || node.sources().any(is_written) {
            return None;
        }
        let mut role = Role { slices, leads: true, buffered: self.buffered(), ..Role::default() };
        role.operands.iter_mut().for_each(|operand| operand.reach = Reach::Whole);
        role.operands[0].reach = Reach::Along(0);
        if self.accesses().any(|access| access.tensor.overlaps(&node.dst)) {
            self.open_buffer(node, &mut role)?;
        }
        self.roles.push(role);
        Some(())
    }

    fn role_in(&self, node: &'a Node, cut: &Cut) -> Option<Role> {
        let slices = Some(self.slices_with(cut.slices)).filter(|&slices| slices >= self.fewest_slices)?;
        let mut role = Role { slices, buffered: self.buffered(), ..Role::default() };
        let mut depends = self.roles.is_empty();
        for slot in (1..OPERANDS).filter(|&slot| cut.reaches[slot] != Reach::Nothing) {
            let read = self.access(node.operand(slot)?, cut.reaches[slot], false)?;
            for write in self.conflicts(read) {
                depends = agree(write, read).then_some(true)?;
            }
            role.operands[slot] = read.operand;
        }
        role.operands[0].reach = cut.reaches[0];
        match self.access(&node.dst, cut.reaches[0], true) {
            _ if !depends => return None,
            Some(write) if self.conflicts(write).all(|other| agree(other, write)) => role.operands[0] = write.operand,
            _ if node.op.reads == Some(Reads::SetRows) => return None,
            _ => self.open_buffer(node, &mut role)?,
        }
        Some(role)
    }

    fn slices_with(&self, slices: usize) -> usize {
        self.roles.last().map_or(slices, |last| gcd(slices, last.slices))
    }

    fn buffered(&self) -> usize {
        self.roles.last().map_or(0, |last| last.buffered)
    }

    /// Sends the result of a node that writes all of it to a buffer of its own.
    fn open_buffer(&self, node: &Node, role: &mut Role) -> Option<()> {
        role.buffered += node.dst.extent().next_multiple_of(64);
        role.operands[0].buffer = Some(self.roles.len() as u8);
        (node.dst.is_contiguous() && role.buffered <= self.room).then_some(())
    }

    /// Finds where a tensor's bytes now are; none if only some are in a buffer.
    fn access(&self, tensor: &'a Tensor<'a>, reach: Reach, writes: bool) -> Option<Access<'a>> {
        let holds =
            |&member: &usize| self.roles[member].opens_buffer(member) && self.nodes[member].dst.overlaps(tensor);
        let buffer = (0..self.roles.len()).rfind(holds);
        let operand = Operand { reach, buffer: buffer.map(|member| member as u8) };
        buffer.is_none_or(|member| self.nodes[member].dst.contains(tensor)).then_some(Access {
            tensor,
            operand,
            writes,
        })
    }

    fn accesses(&self) -> impl Iterator<Item = Access<'a>> {
        self.nodes.iter().zip(&*self.roles).flat_map(|(node, role)| {
            role.operands.into_iter().enumerate().filter_map(move |(slot, operand)| {
                let tensor = node.operand(slot).filter(|_| operand.reach != Reach::Nothing)?;
                Some(Access { tensor, operand, writes: slot == 0 })
            })
        })
    }

    /// The members' accesses whose order with this one matters.
    fn conflicts(&self, this: Access<'a>) -> impl Iterator<Item = Access<'a>> {
        self.accesses().filter(move |other| {
            (this.writes || other.writes)
                && other.operand.buffer == this.operand.buffer
                && other.tensor.overlaps(this.tensor)
        })
    }
}

/// How a tensor's slices lie in memory: each index along the cut axis has `span` bytes at the start of its `stride`,
/// and the whole axis comes again only at multiples of `period`.
#[derive(Clone, Copy)]
struct Stripes {
    start: usize,
    span: usize,
    stride: usize,
    period: usize,
}

impl Stripes {
    fn of(Access { tensor, operand, .. }: Access) -> Option<Self> {
        let Reach::Along(axis) = operand.reach else { return None };
        let (axis, [ne0, ne1, ne2, ne3]) = (usize::from(axis), tensor.ne);
        let (counts, stride) = ([tensor.dtype.blocks(ne0), ne1, ne2, ne3], tensor.nb[axis]);
        let (mut span, period) = (tensor.dtype.block_bytes(), counts[axis] * stride);
        for other in (0..4).filter(|&other| other != axis && counts[other] > 1) {
            if tensor.nb[other] < stride {
                span += (counts[other] - 1) * tensor.nb[other];
            } else if !tensor.nb[other].is_multiple_of(period) {
                return None;
            }
        }
        (span <= stride).then_some(Self { start: tensor.address(), span, stride, period })
    }

    /// Whether each index lies within its own stride, when those are counted from `origin`.
    fn fits(self, origin: usize) -> bool {
        (self.start.wrapping_sub(origin) as isize).rem_euclid(self.period as isize) as usize + self.span <= self.stride
    }
}

/// Whether every byte that both touch is in the same slice of each.
fn agree(a: Access, b: Access) -> bool {
    if a.operand.reach == b.operand.reach && a.tensor.coincides(b.tensor) {
        return a.operand.reach != Reach::Whole;
    }
    Stripes::of(a)
        .zip(Stripes::of(b))
        .is_some_and(|(a, b)| a.period == b.period && (a.fits(b.start) || b.fits(a.start)))
}
