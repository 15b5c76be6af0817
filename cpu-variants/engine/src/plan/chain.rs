//! Norms, arithmetic and rotations that follow each other over many rows. A band goes through all of them while it is in
//! the cache, and the threads wait once.

use super::{Banded, Banding, Members, Pattern, Role};
use crate::{Context, Node, Outcome};

pub const PATTERN: Pattern = Pattern { name: "chain", find, run };

/// A smaller result stays in the cache, and on one thread, anyway.
const LEAST_LEN: usize = 32 << 10;
/// The elements of each operand in a band: a few such stay in a level 2 cache.
const BAND_LEN: usize = 16 << 10;
const FEWEST_STEPS: usize = 8;

fn find(nodes: &[Node], roles: &mut Vec<Role>) -> Option<usize> {
    let mut banding = Banding { nodes, roles, fewest_steps: FEWEST_STEPS, room: 0 };
    while nodes[0].dst.len() >= LEAST_LEN && banding.follow().is_some() {}
    Some(roles.len()).filter(|&len| len > 1)
}

fn run(members: Members, context: &Context) -> Outcome {
    let banded = Banded::new(members, context)?;
    let lens = members.nodes.iter().map(|node| node.dst.len() / banded.steps);
    // Each node can be cut more finely on its own.
    if banded.steps < 2 * context.threads() {
        banded.follow(0..banded.steps, context);
        return banded.finish();
    }
    let together = BAND_LEN.div_ceil(lens.clone().max().unwrap_or(1));
    context.split(banded.steps, lens.sum(), |steps, scratch| {
        context.within_task(scratch, |context| {
            for first in steps.clone().step_by(together) {
                banded.follow(first..steps.end.min(first + together), context);
            }
            Ok(())
        })
    })?;
    banded.finish()
}
