//! `PAD`, and a `CPY` that converts and perhaps permutes it. So llama.cpp pads the keys and values of a short text to
//! 256, when there is no cache.

use crate::error::Outcome;
use crate::nodes::{Node, Term};
use crate::operators::check::{is_float, sizes};
use crate::plan::members::Members;
use crate::tasks::{Context, apart, copy, zero};
use crate::tensors::{Tensor, part};
use std::array::from_fn;

pub struct Run<'a> {
    pub nodes: &'a [Node<'a>],
    /// The last result, with the axes of the first.
    to: Tensor<'a>,
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node<'a>]) -> Option<Self> {
        let [pad, convert, ..] = nodes else { return None };
        if !pad.is(Term::Pad)
            || pad.params[8] != 0
            || !pad.dst.is_plain()
            || !convert.consumes
            || !convert.is(Term::Copy)
        {
            return None;
        }
        let (padded, view, mut to) = (&pad.dst, convert.optional(0)?, convert.dst);
        for axis in 0..4 {
            let is_same = |&other: &usize| (view.ne[other], view.nb[other]) == (padded.ne[axis], padded.nb[axis]);
            let stride = if padded.ne[axis] == 1 { 0 } else { convert.dst.nb[(0..4).find(is_same)?] };
            (to.ne[axis], to.nb[axis]) = (padded.ne[axis], stride);
        }
        let whole = (view.address(), view.dtype, view.len()) == (padded.address(), padded.dtype, padded.len());
        // Otherwise filling all of the result first would be a waste.
        let mostly_zeros = 2 * pad.optional(0)?.len() <= padded.len();
        let fits = view.ne == convert.dst.ne && is_float(&to) && convert.dst.is_contiguous();
        (whole && mostly_zeros && fits).then_some(Self { nodes: &nodes[..2], to })
    }

    pub fn compute(self, mut members: Members<'a>, context: &Context) -> Outcome {
        let (dst, padding) = (&self.nodes[1].dst, sizes::<8>(&self.nodes[0], 0)?);
        let from = apart(context, self.nodes[0].source(0)?, dst)?;
        zero(context, members.output(*dst, []))?;
        Ok(copy(context, &from, members.output(part(&self.to, from_fn(|axis| padding[2 * axis]), from.ne)?, []))?)
    }
}
