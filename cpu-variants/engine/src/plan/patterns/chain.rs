//! Norms, arithmetic and rotations that follow each other over many rows. A band goes through all of them while it is in
//! the cache, and the threads wait once.

use crate::error::Outcome;
use crate::nodes::Node;
use crate::plan::banded::{Banded, FirstFailure};
use crate::plan::banding::Banding;
use crate::plan::members::{Members, Role};
use crate::plan::stage::Pattern;
use crate::product::Epilogue;
use crate::tasks::Context;
use ggml_fat_formats::DType;

pub const PATTERN: Pattern = Pattern { name: "chain", find, run };

/// A smaller result stays in the cache, and on one thread, anyway.
const LEAST_LEN: usize = 32 << 10;
/// The elements of each operand in a band: a few such stay in a level 2 cache.
const BAND_LEN: usize = 16 << 10;
const FEWEST_SLICES: usize = 8;

fn find(nodes: &[Node], roles: &mut Vec<Role>) -> Option<usize> {
    let mut banding = Banding { nodes, roles, fewest_slices: FEWEST_SLICES, room: 0 };
    while nodes[0].dst.len() >= LEAST_LEN && banding.follow().is_some() {}
    Some(roles.len()).filter(|&len| len > 1)
}

fn run(members: Members, context: &Context) -> Outcome {
    let (nodes, failure) = (members.nodes, FirstFailure::default());
    let buffers = context.temporary(DType::I8, Banded::buffers_size(members.roles))?.share();
    let banded = Banded::new(members, buffers, &failure);
    let lens = nodes.iter().map(|node| node.dst.len() / banded.slices());
    // Each node can be cut more finely on its own.
    if banded.slices() < 2 * context.threads() {
        // SAFETY: this is the only call.
        unsafe { banded.run(0..banded.slices(), context) };
        return banded.finish();
    }
    let together = BAND_LEN.div_ceil(lens.clone().max().unwrap_or(1));
    context.split(banded.slices(), lens.sum(), |slices, scratch| {
        context.within_task(scratch, |context| {
            for first in slices.clone().step_by(together) {
                // SAFETY: the task has these slices to itself.
                unsafe { banded.run(first..slices.end.min(first + together), context) };
            }
            Ok(())
        })
    })?;
    banded.finish()
}
