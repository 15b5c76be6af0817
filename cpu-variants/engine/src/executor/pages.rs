//! The pages under a graph: large ones for its results, and on a machine of several NUMA nodes, each row of the weights on the one whose
//! workers multiply it.

use super::Host;
use crate::error::Result;
use crate::nodes::Node;
use crate::plan::Plan;
use crate::tasks::Context;
use crate::tensors::Tensor;
use crate::threads::{Team, share};
use ggml_fat_platform::model_memory;
use std::collections::BTreeSet;
use std::io;
use std::sync::OnceLock;

/// A node's rows of one matrix are moved only if they fill a few pages.
const LEAST_BYTES: usize = 16 << 10;
/// About so much moves at once. Each move interrupts every CPU, but several threads can move memory side by side.
const BATCH_BYTES: usize = 256 << 20;

/// The weights that have been seen.
#[derive(Default)]
pub struct Pages {
    homes: usize,
    seen: BTreeSet<[usize; 2]>,
    refusal: OnceLock<io::Error>,
}

impl Pages {
    /// Moves the weights that are new. What a node writes, such as a cache, is not a weight.
    pub fn settle(&mut self, nodes: &[Node], changed: bool, context: &Context, host: &dyn Host) -> Result {
        let homes = context.team.homes().len();
        if homes == 1 || (homes == self.homes && !changed) {
            return Ok(());
        }
        if homes != self.homes {
            self.homes = homes;
            self.seen.clear();
        }
        let sources = nodes.iter().filter(|node| node.op.is_product()).filter_map(|node| node.optional(0));
        let is_new = |weights: &&Tensor| {
            weights.is_contiguous()
                && weights.ne[1].saturating_mul(weights.nb[1]) >= homes * LEAST_BYTES
                && self.seen.insert([weights.address(), weights.extent()])
                && !nodes.iter().any(|node| node.dst.overlaps(weights))
        };
        let batches = batches(&sources.filter(is_new).collect::<Vec<_>>(), context.team);
        let was_refused = self.refusal.get().is_some();
        context.tasks(batches.len(), |index, _| {
            let (runs, home) = &batches[index];
            if let Err(cause) = context.team.place(runs, *home) {
                self.refusal.get_or_init(|| cause);
            }
            Ok(())
        })?;
        self.refusal.get().filter(|_| !was_refused).inspect(|cause| host.unplaced(cause));
        Ok(())
    }
}

/// Each node's rows of every matrix, gathered into batches, each with its node.
fn batches<'a>(weights: &[&Tensor<'a>], team: &dyn Team) -> Vec<(Vec<&'a [u8]>, usize)> {
    let (homes, mut batches) = (team.homes(), Vec::<(Vec<_>, _)>::new());
    for (home, &first) in homes.iter().enumerate() {
        let (threads, mut room) = ([first, homes.get(home + 1).copied().unwrap_or(team.threads())], 0);
        for weights in weights {
            let [depth, rows, ne2, ne3] = weights.ne;
            let row = weights.dtype.row_bytes(depth);
            let [start, end] = threads.map(|thread| share(rows, thread, team.threads()).start);
            for run in (0..ne2 * ne3).map(|matrix| weights.bytes(row * (matrix * rows + start), row * (end - start))) {
                if let Some((runs, _)) = batches.last_mut().filter(|_| room > 0) {
                    runs.push(run);
                } else {
                    batches.push((vec![run], home));
                    room = BATCH_BYTES;
                }
                room = room.saturating_sub(run.len());
            }
        }
    }
    batches
}

/// Asks for large pages under the results that will be written whole. A host's memory for them is often untouched, and the system
/// takes several times as long to hand it out in small pages.
pub fn enlarge(plan: &Plan) {
    const LARGE: usize = 2 << 20;
    let written = plan.stages().iter().flat_map(|stage| plan.written(stage));
    let mut last = 0..0;
    for dst in written.filter(|dst| dst.extent() >= LARGE && dst.is_contiguous()) {
        let whole = dst.address().next_multiple_of(LARGE)..(dst.address() + dst.extent()) / LARGE * LARGE;
        if !whole.is_empty() && (whole.start < last.start || last.end < whole.end) {
            model_memory::prefer_large_pages(std::ptr::without_provenance_mut(whole.start), whole.len());
            last = whole;
        }
    }
}
