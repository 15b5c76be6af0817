//! Perhaps a `GET_ROWS` that takes states from the host's cache, a recurrent operator, and the `CPY` that puts the new
//! states back. A sequence nearly always keeps its place there, so its state is updated where it lies.

use super::{is, is_plain, one_by_one};
use crate::ops::shape::reshaped;
use crate::ops::state::Packed;
use crate::ops::transfer::copy;
use crate::ops::{delta, recurrent, scan};
use crate::{Context, Failure, MAX_SOURCES, Node, Outcome, Result, Tensor};
use ggml_fat_formats::DType;

/// An operator's layout, its function, and the source that holds its states.
type Kind = (fn(&Node) -> Result<Packed>, fn(&Node, &Context, Option<&Tensor>) -> Result, usize);

#[inline]
fn kind(node: &Node) -> Option<Kind> {
    Some(match node.op.c_name().to_bytes() {
        b"GATED_DELTA_NET" if node.optional(6).is_none() => (delta::layout, delta::delta_net, 5),
        b"SSM_SCAN" => (scan::layout, scan::scan, 0),
        b"RWKV_WKV6" => (|node| recurrent::layout::<6>(node, Some(3)), recurrent::wkv6, 5),
        b"GATED_LINEAR_ATTN" => (|node| recurrent::layout::<5>(node, None), recurrent::gated_attention, 4),
        b"RWKV_WKV7" => (|node| recurrent::layout::<7>(node, None), recurrent::wkv7, 6),
        _ => return None,
    })
}

/// The layout of a recurrent node that keeps only its last states.
#[inline]
pub fn layout(node: &Node) -> Option<Packed> {
    kind(node)?.0(node).ok().filter(|packed| packed.states.ne[3] == 1)
}

pub struct Run<'a> {
    pub nodes: &'a [Node],
    kind: Kind,
    /// A row for each slot that a first state may be in, and each sequence's slot, unless it is its own number.
    table: Tensor,
    slots: Option<&'a Tensor>,
    /// Where the last states go, as `[size, heads, sequences]`.
    to: Tensor,
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node]) -> Option<Self> {
        let gather = Some(&nodes[0]).filter(|node| is(node, "GET_ROWS"));
        let nodes = nodes.get(..2 + usize::from(gather.is_some()))?;
        let [.., node, store] = nodes else { return None };
        if node.readers != 1 || !is(store, "CPY") {
            return None;
        }
        let (kind, states) = (kind(node)?, layout(node)?.states);
        let (first, last, size) = (node.optional(kind.2)?, store.optional(0)?, states.ne[0] * states.ne[1]);
        let is_all =
            |a: &Tensor, b: &Tensor| is_plain(a) && is_plain(b) && (a.address(), a.len()) == (b.address(), b.len());
        let rows = reshaped(first, [size, first.len().checked_div(size)?, 1, 1]).filter(is_plain)?;
        let (table, slots) = match gather {
            None => (rows, node.optional(6).filter(|_| is(node, "SSM_SCAN"))),
            Some(gather) if gather.readers == 1 && !is(node, "SSM_SCAN") && is_all(first, &gather.dst) => {
                let only_first = node.sources().filter(|source| source.overlaps(first)).count() == 1;
                let table = gather.optional(0).filter(|table| table.dtype == DType::F32 && table.ne[0] == size)?;
                (*table, Some(gather.optional(1).filter(|slots| only_first && slots.rows() == 1)?))
            }
            Some(_) => return None,
        };
        let to = reshaped(&store.dst, states.ne).filter(is_plain)?;
        let mut others = (0..MAX_SOURCES).filter(|&index| index != kind.2).filter_map(|index| node.optional(index));
        let apart = others.all(|source| !source.overlaps(&to) && !source.overlaps(&node.dst))
            && slots.into_iter().chain([&node.dst]).all(|tensor| !tensor.overlaps(&to));
        (is_all(last, &states) && apart).then_some(Self { nodes, kind, table, slots, to })
    }

    /// A sequence's first state, and the place of its last.
    fn ends(&self, sequence: usize) -> Result<[Tensor; 2]> {
        let Self { table, to, .. } = self;
        let slot = self.slots.map_or(Ok(sequence), |slots| slots.get_index([sequence, 0, 0, 0], table.ne[1]))?;
        let row = |tensor: &Tensor, offset| tensor.view(offset, DType::F32, [table.ne[0], 1, 1, 1], tensor.nb);
        Ok([row(table, slot * table.nb[1])?, row(to, sequence * to.nb[2])?])
    }

    pub fn compute(self, context: &Context) -> Outcome {
        for sequence in 0..self.to.ne[2] {
            let [from, to] = self.ends(sequence)?;
            // Moving this state might overwrite another that has yet to move.
            if !from.coincides(&to) && from.overlaps(&self.to) {
                return one_by_one(self.nodes, context);
            }
        }
        for sequence in 0..self.to.ne[2] {
            let [from, to] = self.ends(sequence)?;
            copy(context, &from, &to)?;
        }
        let node = self.nodes.len() - 2;
        let run = |context: &Context| self.kind.1(&self.nodes[node], context, Some(&self.to));
        context.lend(false, run).map_err(|error| Failure { node, error })
    }
}
