//! Knowing the last graph again, so that it need not be translated for every token.
//!
//! Hosts may change any field of a graph between two runs, and say nothing. So all that a translation reads is kept, and compared.

use super::Host;
use super::buffers::Usage;
use super::types::Tensor;
use super::uses::Uses;
use ggml_fat_engine::{Engine, Revision};
use std::ptr;

/// A tensor up to its name.
type Fields = [u64; std::mem::offset_of!(Tensor, name) / 8];
/// After so many graphs in a row that did not come again, one is kept only once it has.
const MOST_MISSES: u8 = 2;
/// How many tensors ahead the comparison asks for. The weights have pushed them all out of the caches.
const AHEAD: usize = 8;

struct Kept {
    address: usize,
    uses: Option<i32>,
    fields: Fields,
}

/// A graph as it was when the engine was last given one.
#[derive(Default)]
pub(super) struct LastGraph {
    /// The nodes in order, then the other tensors that they name, then those that these are views of.
    tensors: Vec<Kept>,
    nodes: usize,
    /// For each buffer, a tensor in it, and what is known of the buffer.
    buffers: Vec<(usize, [bool; 3])>,
    /// The engine's count of graphs then.
    number: Option<u64>,
    misses: u8,
}

fn fields(tensor: &Tensor) -> Fields {
    // SAFETY: a tensor has these bytes, and ggml fills all of them when it makes one.
    unsafe { ptr::from_ref(tensor).cast::<Fields>().read() }
}

fn buffer_facts(host: &Host, tensor: &Tensor) -> [bool; 3] {
    let is_packed = host.packed().is_some_and(|packed| packed.holds_buffer(tensor.buffer));
    [host.is_for(tensor, Usage::Weights), host.is_for(tensor, Usage::Compute), is_packed]
}

impl Kept {
    /// # Safety
    /// The tensor must still be part of the host's graph.
    unsafe fn tensor<'a>(&self) -> &'a Tensor {
        // SAFETY: the caller's promise.
        unsafe { &*ptr::with_exposed_provenance(self.address) }
    }
}

impl LastGraph {
    /// Whether a graph is the one that the engine has.
    pub fn is<'a>(
        &mut self,
        mut graph: impl Iterator<Item = &'a Tensor>,
        uses: &Uses,
        host: &Host,
        engine: &Engine,
    ) -> bool {
        let is_same = |(index, kept): (usize, &Kept)| {
            let ahead = self.tensors.get(index + AHEAD).unwrap_or(kept).address;
            for line in (0..=size_of::<Fields>()).step_by(64) {
                ggml_fat_kernels::prefetch(&self.tensors, (ahead + line).wrapping_sub(self.tensors.as_ptr().addr()));
            }
            let is_there =
                index >= self.nodes || graph.next().is_some_and(|node| ptr::from_ref(node).addr() == kept.address);
            is_there && {
                // SAFETY: it is one of the graph's nodes, or is named by an earlier tensor that is as it was.
                let tensor = unsafe { kept.tensor() };
                fields(tensor) == kept.fields && (index >= self.nodes || uses.count(tensor) == kept.uses)
            }
        };
        let is_last = self.number == Some(engine.graphs())
            && self.tensors.iter().enumerate().all(is_same)
            && graph.next().is_none()
            // SAFETY: every tensor has been found in the graph.
            && self.buffers.iter().all(|&(index, facts)| buffer_facts(host, unsafe { self.tensors[index].tensor() }) == facts);
        self.misses = if is_last { 0 } else { self.misses.saturating_add(1) };
        is_last
    }

    /// Keeps a graph that the engine has just computed as one, if it may well come again.
    pub fn keep<'a>(&mut self, graph: impl Iterator<Item = &'a Tensor>, uses: &Uses, host: &Host, engine: &Engine) {
        self.number = None;
        if engine.takes_turns() || (self.misses > MOST_MISSES && engine.plan().revision() != Revision::Kept) {
            return;
        }
        let kept = |tensor: &Tensor| Kept {
            address: ptr::from_ref(tensor).expose_provenance(),
            uses: uses.count(tensor),
            fields: fields(tensor),
        };
        self.tensors.clear();
        self.tensors.extend(graph.map(kept));
        self.nodes = self.tensors.len();
        let (mut known, mut index): (std::collections::BTreeSet<_>, _) =
            (self.tensors.iter().map(|kept| kept.address).collect(), 0);
        self.buffers.clear();
        while let Some(next) = self.tensors.get(index) {
            // SAFETY: the host waits, and has not changed its graph.
            let tensor = unsafe { next.tensor() };
            let sources = (0..tensor.src.len()).filter(|_| index < self.nodes).filter_map(|index| tensor.source(index));
            let named = sources.chain([tensor.owner()]).filter(|&named| known.insert(ptr::from_ref(named).addr()));
            self.tensors.extend(named.map(kept));
            // SAFETY: as above.
            if self.buffers.iter().all(|&(other, _)| unsafe { self.tensors[other].tensor() }.buffer != tensor.buffer) {
                self.buffers.push((index, buffer_facts(host, tensor)));
            }
            index += 1;
        }
        self.number = Some(engine.graphs());
    }
}
