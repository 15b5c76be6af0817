//! Which nodes can be cut along an axis into smaller nodes that give the same bits.

use crate::nodes::{Node, Reads};
use crate::tensors::gcd;

/// The result, and the most sources that such a node has.
pub const OPERANDS: usize = 4;
/// A row is cut only between runs of this many elements: a cache line of floats.
pub const RUN: usize = 16;

/// What a piece of a node takes of one operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Nothing,
    Whole,
    /// The same fraction of this axis as the piece is of the node.
    Along(u8),
}

/// A node, cut along one axis of its result.
pub struct Cut {
    /// For the result, then for each source.
    pub reaches: [Reach; OPERANDS],
    /// The most pieces that it can be cut into.
    pub slices: usize,
}

impl Cut {
    /// How a node is cut along an axis, if it can be.
    pub fn of(node: &Node, axis: u8) -> Option<Self> {
        use Reach::{Along, Nothing, Whole};
        let (dst, along) = (&node.dst, Along(axis));
        let len = dst.ne[usize::from(axis)];
        let repeating = |index| match node.optional(index).map(|source| source.ne[usize::from(axis)]) {
            None => Some(Nothing),
            Some(1) => Some(Whole),
            Some(own) => (own == len).then_some(along),
        };
        let factors = if node.optional(2).is_some() { Whole } else { Nothing };
        let sources = match (node.op.reads?, axis) {
            _ if len == 1 => return None,
            (Reads::Gated, 0) if node.optional(1).is_none() => return None,
            (Reads::Copy, _) if node.optional(0)?.ne != dst.ne => return None,
            (Reads::Elements | Reads::Gated, _) => [along, repeating(1)?, Nothing],
            (Reads::Copy, _) | (Reads::Rows, 1..) => [along, Nothing, Nothing],
            (Reads::Rope, 1) => [along, Whole, factors],
            (Reads::Rope, 2) if node.optional(1)?.ne[0] == len => [along, Along(0), factors],
            (Reads::AddId, 0) => [along, along, Whole],
            (Reads::AddId, 2) => [along, Whole, Along(1)],
            (Reads::SetRows, 0) => [along, Whole, Nothing],
            _ => return None,
        };
        let (mut slices, run) = (len, if axis == 0 { RUN } else { 1 });
        let reaches = [along, sources[0], sources[1], sources[2]];
        for (slot, reach) in reaches.into_iter().enumerate().filter(|(_, reach)| *reach != Nothing) {
            let operand = node.operand(slot)?;
            if operand.overlaps(dst) && !(operand.coincides(dst) && reach == along) {
                return None;
            }
            if reach == Along(0) {
                let run = run.max(operand.dtype.block_len());
                slices = gcd(slices, len.is_multiple_of(run).then(|| len / run)?);
            }
        }
        (dst.is_contiguous() || dst.has_distinct_elements()).then_some(Self { reaches, slices })
    }
}
