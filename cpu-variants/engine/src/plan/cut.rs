//! Which nodes can be cut along an axis into smaller nodes that give the same bits.

use super::gcd;
use crate::Node;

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
    pub steps: usize,
}

/// What an element of the result depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The same element of each source.
    Elements,
    /// The same element of source 0. Source 1 only names the destination.
    Copy,
    /// The same row of source 0.
    Rows,
    Rope,
    AddId,
    SetRows,
}

impl Kind {
    pub fn of(node: &Node) -> Option<Self> {
        Some(match node.op.name() {
            "ADD" | "SUB" | "MUL" | "DIV" | "SCALE" | "CLAMP" | "SQR" | "SQRT" | "NEG" | "EXP" | "TANH" | "SIGMOID"
            | "RELU" | "SILU" | "GELU" | "GELU_QUICK" | "GELU_ERF" => Self::Elements,
            "REGLU" | "GEGLU" | "GEGLU_ERF" | "GEGLU_QUICK" | "SWIGLU" | "SWIGLU_OAI" | "SWIGLU_CLAMP" => {
                if node.optional(1).is_some() { Self::Elements } else { Self::Rows }
            }
            "CPY" if node.optional(0)?.ne == node.dst.ne => Self::Copy,
            "NORM" | "RMS_NORM" | "L2_NORM" => Self::Rows,
            "ROPE" => Self::Rope,
            "ADD_ID" => Self::AddId,
            "SET_ROWS" => Self::SetRows,
            _ => return None,
        })
    }

    /// How a node of this kind is cut along an axis, if it can be.
    pub fn cut(self, node: &Node, axis: u8) -> Option<Cut> {
        use Reach::{Along, Nothing, Whole};
        let (dst, along) = (&node.dst, Along(axis));
        let len = dst.ne[usize::from(axis)];
        let repeating = |index| match node.optional(index).map(|source| source.ne[usize::from(axis)]) {
            None => Some(Nothing),
            Some(1) => Some(Whole),
            Some(own) => (own == len).then_some(along),
        };
        let factors = if node.optional(2).is_some() { Whole } else { Nothing };
        let sources = match (self, axis) {
            _ if len == 1 => return None,
            (Self::Elements, _) => [along, repeating(1)?, Nothing],
            (Self::Copy, _) | (Self::Rows, 1..) => [along, Nothing, Nothing],
            (Self::Rope, 1) => [along, Whole, factors],
            (Self::Rope, 2) if node.optional(1)?.ne[0] == len => [along, Along(0), factors],
            (Self::AddId, 0) => [along, along, Whole],
            (Self::AddId, 2) => [along, Whole, Along(1)],
            (Self::SetRows, 0) => [along, Whole, Nothing],
            _ => return None,
        };
        let (mut steps, run) = (len, if axis == 0 { RUN } else { 1 });
        let reaches = [along, sources[0], sources[1], sources[2]];
        for (slot, reach) in reaches.into_iter().enumerate().filter(|(_, reach)| *reach != Nothing) {
            let operand = node.operand(slot)?;
            if operand.overlaps(dst) && !(operand.coincides(dst) && reach == along) {
                return None;
            }
            if reach == Along(0) {
                let run = run.max(operand.dtype.block_len());
                steps = gcd(steps, len.is_multiple_of(run).then(|| len / run)?);
            }
        }
        (dst.is_contiguous() || dst.has_distinct_elements()).then_some(Cut { reaches, steps })
    }
}
