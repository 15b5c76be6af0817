//! A stage, and the pattern that computes it.

use super::members::{Members, Role};
use crate::error::Outcome;
use crate::nodes::Node;
use crate::tasks::Context;
use std::ops::Range;

/// A way to compute several consecutive nodes together.
pub struct Pattern {
    pub name: &'static str,
    /// How many of the first nodes it takes, if any. It gets at least two, which are checked and have results that are
    /// not empty, and reads no data. It may leave a role for each in the list, which starts empty.
    pub find: fn(&[Node], &mut Vec<Role>) -> Option<usize>,
    /// Computes the nodes that `find` took. A failure counts nodes from the first of them.
    pub run: fn(Members, &Context) -> Outcome,
}

/// Consecutive nodes that are computed together.
#[derive(Clone)]
pub struct Stage {
    pub(super) pattern: &'static Pattern,
    /// The nodes' indices.
    pub nodes: Range<usize>,
}

impl Stage {
    /// The name of its pattern.
    pub fn name(&self) -> &'static str {
        self.pattern.name
    }
}
