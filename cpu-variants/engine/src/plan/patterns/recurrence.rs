//! Perhaps a `GET_ROWS` that takes states from the host's cache, a recurrent operator, and the `CPY` that puts the new
//! states back. A sequence nearly always keeps its place there, so its state is updated where it lies.

use super::terms::recurrent_parts;
use crate::error::{Failure, Outcome, Result};
use crate::nodes::MAX_SOURCES;
use crate::nodes::{Node, Recurrence, Term};
use crate::plan::members::Members;
use crate::tasks::{Context, copy};
use crate::tensors::{Output, Tensor, reshaped};
use ggml_fat_formats::DType;

pub struct Run<'a> {
    pub nodes: &'a [Node<'a>],
    kind: Recurrence,
    /// A row for each slot that a first state may be in, and each sequence's slot, unless it is its own number.
    table: Tensor<'a>,
    slots: Option<&'a Tensor<'a>>,
    /// Where the last states go, as `[size, heads, sequences]`.
    to: Tensor<'a>,
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node<'a>]) -> Option<Self> {
        let gather = Some(&nodes[0]).filter(|node| node.is(Term::GetRows));
        let nodes = nodes.get(..2 + usize::from(gather.is_some()))?;
        let [.., node, store] = nodes else { return None };
        if node.readers != 1 || !store.is(Term::Copy) {
            return None;
        }
        let (kind, [_, states]) = (node.op.recurrence?, recurrent_parts(node)?);
        let (first, last, size) = (node.optional(kind.states)?, store.optional(0)?, states.ne[0] * states.ne[1]);
        let is_all =
            |a: &Tensor, b: &Tensor| a.is_plain() && b.is_plain() && (a.address(), a.len()) == (b.address(), b.len());
        let rows = reshaped(first, [size, first.len().checked_div(size)?, 1, 1]).filter(Tensor::is_plain)?;
        let (table, slots) = match gather {
            None => (rows, kind.slots.and_then(|index| node.optional(index))),
            Some(gather) if gather.readers == 1 && kind.slots.is_none() && is_all(first, &gather.dst) => {
                let only_first = node.sources().filter(|source| source.overlaps(first)).count() == 1;
                let table = gather.optional(0).filter(|table| table.dtype == DType::F32 && table.ne[0] == size)?;
                (*table, Some(gather.optional(1).filter(|slots| only_first && slots.rows() == 1)?))
            }
            Some(_) => return None,
        };
        let to = reshaped(&store.dst, states.ne).filter(Tensor::is_plain)?;
        let mut others =
            (0..MAX_SOURCES).filter(|&index| index != kind.states).filter_map(|index| node.optional(index));
        let apart = others.all(|source| !source.overlaps(&to) && !source.overlaps(&node.dst))
            && slots.into_iter().chain([&node.dst]).all(|tensor| !tensor.overlaps(&to));
        (is_all(last, &states) && apart).then_some(Self { nodes, kind, table, slots, to })
    }

    /// A sequence's first state, and the place of its last.
    fn ends(&self, sequence: usize) -> Result<[Tensor<'a>; 2]> {
        let Self { table, to, .. } = self;
        let slot = self.slots.map_or(Ok(sequence), |slots| slots.get_index([sequence, 0, 0, 0], table.ne[1]))?;
        let row = |tensor: &Tensor<'a>, offset| tensor.view(offset, DType::F32, [table.ne[0], 1, 1, 1], tensor.nb);
        Ok([row(table, slot * table.nb[1])?, row(to, sequence * to.nb[2])?])
    }

    pub fn compute(self, mut members: Members<'a>, context: &Context) -> Outcome {
        for sequence in 0..self.to.ne[2] {
            let [from, to] = self.ends(sequence)?;
            // Moving this state might overwrite another that has yet to move.
            if !from.coincides(&to) && from.overlaps(&self.to) {
                return members.compute_each(context);
            }
        }
        for sequence in 0..self.to.ne[2] {
            let [from, to] = self.ends(sequence)?;
            copy(context, &from, members.output(to, [&from]))?;
        }
        let node = self.nodes.len() - 2;
        // SAFETY: both are the stage's to write, and were found to be apart from each other and from every source but the first states,
        // which are not read.
        let [dst, states] = [self.nodes[node].dst, self.to].map(|tensor| unsafe { Output::new(tensor, false) });
        (self.kind.update)(&self.nodes[node], dst, Some(states), context).map_err(|error| Failure { node, error })
    }
}
