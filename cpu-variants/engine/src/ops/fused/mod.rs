//! Runs of nodes that language models spell out around a small computation, which would spend most of its time moving
//! memory. Each is computed in one pass, and what only its own nodes read is never written.

mod mixed;
mod padded;
mod recurrence;
mod short_convolution;
mod weighted_sum;

use crate::plan::Pattern;
use crate::{Context, Error, Failure, Node, Outcome, Tensor};
use ggml_fat_formats::DType;

/// A module's `Run::of` finds its nodes at the start of a list.
macro_rules! pattern {
    ($module:ident, $name:literal) => {
        Pattern {
            name: $name,
            find: |nodes, _| Some($module::Run::of(nodes)?.nodes.len()),
            run: |members, context| $module::Run::of(members.nodes).ok_or(Error::Internal)?.compute(context),
        }
    };
}

pub const MIXED: Pattern = pattern!(mixed, "mixed");
pub const PADDED: Pattern = pattern!(padded, "padded");
pub const RECURRENCE: Pattern = pattern!(recurrence, "recurrence");
pub const SHORT_CONVOLUTION: Pattern = pattern!(short_convolution, "short convolution");
pub const WEIGHTED_SUM: Pattern = pattern!(weighted_sum, "weighted sum");

/// Smaller results stay in the level 1 cache, so skipping them would not pay for finding their readers.
const LEAST_LEN: usize = 4096;

impl Node {
    /// If knowing its [`readers`](Self::readers) could save work: the offset in the result from which they count.
    #[inline]
    pub fn skippable_from(&self) -> Option<usize> {
        match self.op.c_name().to_bytes() {
            _ if self.dst.len() < LEAST_LEN => None,
            b"CONCAT" => (self.params[0] == 0).then_some(0),
            b"MUL" => self.optional(1).is_some_and(|weights| weights.ne[0] == 1 && weights.ne[1] > 1).then_some(0),
            _ => recurrence::layout(self).map(|packed| packed.outputs.extent()),
        }
    }
}

#[inline]
fn is(node: &Node, op: &str) -> bool {
    node.op.c_name().to_bytes() == op.as_bytes()
}

/// The node at `index`, if it is an `op` whose first source is the result before it, which nothing else reads.
fn follower<'a>(nodes: &'a [Node], index: usize, op: &str) -> Option<&'a Node> {
    let takes_last = |node: &Node| node.optional(0).is_some_and(|x| x.coincides(&nodes[index - 1].dst));
    nodes.get(index).filter(|node| node.consumes && is(node, op) && takes_last(node))
}

/// Whether a tensor is contiguous, aligned `f32`s.
fn is_plain(tensor: &Tensor) -> bool {
    tensor.dtype == DType::F32 && tensor.is_contiguous() && tensor.address().is_multiple_of(4)
}

/// Computes nodes that turn out not to suit their pattern.
fn one_by_one(nodes: &[Node], context: &Context) -> Outcome {
    (0..).zip(nodes).try_for_each(|(node, member)| member.compute(context).map_err(|error| Failure { node, error }))
}
