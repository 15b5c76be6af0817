//! On a machine of several nodes, moving each row of the weights to the node whose threads multiply it.

use crate::{Context, Node, Result, Tensor, share};
use std::collections::BTreeSet;

/// A node's rows of one matrix are moved only if they fill a few pages.
const LEAST_BYTES: usize = 16 << 10;

/// The weights that have been seen.
#[derive(Default)]
pub(crate) struct Pages {
    homes: usize,
    seen: BTreeSet<[usize; 2]>,
}

impl Pages {
    /// Moves the weights that are new. What a node writes, such as a cache, is not a weight.
    pub fn settle(&mut self, nodes: &[Node], changed: bool, context: &Context) -> Result {
        let homes = context.team.homes().len();
        if homes == 1 || (homes == self.homes && !changed) {
            return Ok(());
        }
        if homes != self.homes {
            *self = Self { homes, seen: BTreeSet::new() };
        }
        for weights in nodes.iter().filter(|node| crate::matmul::is_product(node)).filter_map(|node| node.optional(0)) {
            if weights.is_contiguous()
                && weights.ne[1].saturating_mul(weights.nb[1]) >= homes * LEAST_BYTES
                && self.seen.insert([weights.address(), weights.extent()])
                && !nodes.iter().any(|node| node.dst.overlaps(weights))
            {
                place(weights, context)?;
            }
        }
        Ok(())
    }
}

fn place(weights: &Tensor, context: &Context) -> Result {
    let (team, [depth, rows, ne2, ne3]) = (context.team, weights.ne);
    let (homes, matrices) = (team.homes(), ne2 * ne3);
    context.tasks(homes.len() * matrices, |task, _| {
        let (home, matrix) = (task / matrices, task % matrices);
        let threads = [homes[home], homes.get(home + 1).copied().unwrap_or(team.threads())];
        let [start, end] = threads.map(|thread| {
            weights.address()
                + weights.dtype.row_bytes(depth) * (matrix * rows + share(rows, thread, team.threads()).start)
        });
        team.place(start..end, home);
        Ok(())
    })
}
