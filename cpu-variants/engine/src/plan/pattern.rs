//! The table of fusions.

use super::{Members, Role, chain};
use crate::ops::fused;
use crate::{Context, Node, Outcome, spelled};

/// A way to compute several consecutive nodes together.
pub struct Pattern {
    pub name: &'static str,
    /// How many of the first nodes it takes, if any. It gets at least two, which are checked and have results that are
    /// not empty, and reads no data. It may leave a role for each in the list, which starts empty.
    pub find: fn(&[Node], &mut Vec<Role>) -> Option<usize>,
    /// Computes the nodes that `find` took. A failure counts nodes from the first of them.
    pub run: fn(Members, &Context) -> Outcome,
}

/// The first that matches at a node takes it.
pub const PATTERNS: &[&Pattern] = &[
    &spelled::CONVOLUTION,
    &spelled::ATTENTION,
    &spelled::GROUP_NORM,
    &crate::matmul::fused::PATTERN,
    &fused::RECURRENCE,
    &fused::SHORT_CONVOLUTION,
    &fused::WEIGHTED_SUM,
    &fused::MIXED,
    &fused::PADDED,
    &chain::PATTERN,
];

/// For a node that no pattern takes.
pub const ALONE: Pattern =
    Pattern { name: "node", find: |_, _| Some(1), run: |members, context| Ok(members.nodes[0].compute(context)?) };
