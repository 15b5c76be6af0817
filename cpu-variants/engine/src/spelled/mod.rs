//! Operations that hosts spell out as several nodes, computed as one. What lies between is never computed, and in an
//! image model that is most of the memory. A little of it is [spare](crate::spare) room for temporary tensors.
//!
//! Each module's `fuse` gives the one node that stands for the first few of a list, and their number.

mod attention;
mod convolution;
mod group_norm;

use crate::ops::transfer::copy;
use crate::ops::walk::merge_axes;
use crate::plan::Pattern;
use crate::{Context, Error, Node, Result, Tensor};
use ggml_fat_formats::DType;

macro_rules! pattern {
    ($module:ident, $name:literal, $compute:expr) => {
        Pattern {
            name: $name,
            find: |nodes, _| Some($module::fuse(nodes)?.1),
            run: |members, context| {
                let (node, len) = $module::fuse(members.nodes).ok_or(Error::Internal)?;
                Ok($compute(node, &members.nodes[..len - 1], context)?)
            },
        }
    };
}

pub const ATTENTION: Pattern = pattern!(attention, "attention", attention::compute);
pub const CONVOLUTION: Pattern = pattern!(convolution, "convolution", convolution::compute);
pub const GROUP_NORM: Pattern = pattern!(group_norm, "group norm", |node: Node, _, context| node.compute(context));

/// Offers the results of the nodes that are `skipped`, where they are apart from the fused node's operands.
fn offer(skipped: &[Node], fused: &Node, context: &Context) {
    context.offer(skipped.iter().map(|node| &node.dst), fused.sources().chain([&fused.dst]));
}

/// Computes a node through a temporary result if `clashes`: the host may have given the last result the memory of a
/// source that the first node had finished with.
fn compute_apart(mut node: Node, clashes: bool, context: &Context) -> Result {
    let dst = node.dst;
    if clashes {
        node.dst = context.temporary(DType::F32, dst.ne)?;
    }
    node.compute(context)?;
    copy(context, &node.dst, &dst)
}

/// The nodes taken so far, each of which passes its result to the next and to no other.
struct Run<'a> {
    nodes: &'a [Node],
    len: usize,
}

impl<'a> Run<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        Self { nodes, len: 1 }
    }

    fn result(&self) -> &'a Tensor {
        &self.nodes[self.len - 1].dst
    }

    /// Takes the next node, if it is an `op` that gives contiguous `f32`s, and `fits` finds something in it.
    fn take<T>(&mut self, op: &str, fits: impl FnOnce(&'a Node, &'a Tensor) -> Option<T>) -> Option<T> {
        let node =
            self.nodes.get(self.len).filter(|node| node.consumes && is_plain(&node.dst) && node.op.name() == op)?;
        let found = fits(node, self.result())?;
        self.len += 1;
        Some(found)
    }

    /// Like [`take`](Self::take), for a node whose first source is the last result, in any shape.
    fn pass<T>(&mut self, op: &str, fits: impl FnOnce(&'a Node) -> Option<T>) -> Option<T> {
        self.take(op, |node, last| in_same_order(node.optional(0)?, last).then(|| fits(node))?)
    }

    /// A `SCALE` with no bias, or else 1.
    fn scale(&mut self) -> f32 {
        self.pass("SCALE", |node| (node.float(1) == 0.0).then(|| node.float(0))).unwrap_or(1.0)
    }

    /// An `op` with one value for each of `channels` planes, which have `plane` elements each.
    fn per_channel(&mut self, op: &str, [plane, channels]: [usize; 2]) -> Option<&'a Tensor> {
        self.pass(op, |node| {
            let values = node.optional(1).filter(|values| is_plain(values) && values.len() == channels)?;
            let fits = |axis: usize| {
                [values.ne[axis], node.dst.ne[axis], node.dst.ne[..axis].iter().product()]
                    == [channels, channels, plane]
            };
            (0..4).any(fits).then_some(values)
        })
    }
}

fn is_plain(tensor: &Tensor) -> bool {
    tensor.dtype == DType::F32 && tensor.is_contiguous() && tensor.address().is_multiple_of(4)
}

/// Whether two views go through the same elements in the same order.
fn in_same_order(a: &Tensor, b: &Tensor) -> bool {
    let [a, b] = [*a, *b].map(|mut view| {
        merge_axes(&mut view, &mut []);
        view
    });
    a.coincides(&b)
}
