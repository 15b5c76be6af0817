//! Who reads a result, as far as patterns need to know.

use crate::nodes::{Node, Term};
use crate::tensors::Tensor;

/// Smaller results stay in the level 1 cache, so skipping them would not pay for finding their readers.
const LEAST_LEN: usize = 4096;

impl Node<'_> {
    /// If knowing its [`readers`](Self::readers) could save work: the offset in the result from which they count.
    #[inline]
    pub fn skippable_from(&self) -> Option<usize> {
        match self.op.term {
            _ if self.dst.len() < LEAST_LEN => None,
            Some(Term::Concat) => (self.params[0] == 0).then_some(0),
            Some(Term::Mul) => {
                self.optional(1).is_some_and(|weights| weights.ne[0] == 1 && weights.ne[1] > 1).then_some(0)
            }
            _ => recurrent_parts(self).map(|[outputs, _]| outputs.extent()),
        }
    }
}

/// The outputs and the states of a recurrent node that keeps only its last states.
#[inline]
pub fn recurrent_parts<'a>(node: &Node<'a>) -> Option<[Tensor<'a>; 2]> {
    (node.op.recurrence?.parts)(node).ok().filter(|[_, states]| states.ne[3] == 1)
}

/// The node at `index`, if it is a `term` whose first source is the result before it, which nothing else reads.
pub fn follower<'a>(nodes: &'a [Node<'a>], index: usize, term: Term) -> Option<&'a Node<'a>> {
    let takes_last = |node: &Node| node.optional(0).is_some_and(|x| x.coincides(&nodes[index - 1].dst));
    nodes.get(index).filter(|node| node.consumes && node.is(term) && takes_last(node))
}
