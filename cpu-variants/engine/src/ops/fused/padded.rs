//! `PAD`, and a `CPY` that converts and perhaps permutes it. So llama.cpp pads the keys and values of a short text to
//! 256, when there is no cache.

use super::{is, is_plain};
use crate::ops::shape::{is_float, part, sizes};
use crate::ops::transfer::{apart, copy};
use crate::{Context, Node, Outcome, Tensor};
use std::array::from_fn;

pub struct Run<'a> {
    pub nodes: &'a [Node],
    /// The last result, with the axes of the first.
    to: Tensor,
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node]) -> Option<Self> {
        let [pad, convert, ..] = nodes else { return None };
        if !is(pad, "PAD") || pad.params[8] != 0 || !is_plain(&pad.dst) || !convert.consumes || !is(convert, "CPY") {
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

    pub fn compute(self, context: &Context) -> Outcome {
        let (dst, padding) = (&self.nodes[1].dst, sizes::<8>(&self.nodes[0], 0)?);
        let from = apart(context, self.nodes[0].source(0)?, dst)?;
        context.split(dst.extent().div_ceil(64), 4, |lines, _| {
            let bytes = 64 * lines.start..dst.extent().min(64 * lines.end);
            // SAFETY: the bytes are this task's, and the source is apart from them. In each type, zero has no bit set.
            unsafe { dst.bytes_mut(bytes.start, bytes.len()) }.fill(0);
            Ok(())
        })?;
        Ok(copy(context, &from, &part(&self.to, from_fn(|axis| padding[2 * axis]), from.ne)?)?)
    }
}
