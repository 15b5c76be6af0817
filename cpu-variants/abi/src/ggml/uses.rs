//! Which results only the next node reads, by the counts that ggml keeps in a graph for its backends' fusions.
//!
//! No function gives a count, so the graph is read directly, once a probe has found it laid out as expected. In any
//! other host, and for a node that was added to its graph by hand, every result counts as wanted.

use super::types::{Graph, Handle, InitParams, Tensor};
use ggml_fat_engine::MAX_SOURCES;
use ggml_fat_sys::imports;
use ggml_fat_sys::imports::Symbols;
use std::{ptr, slice};

imports!(struct Probes {
    init,
    free,
    get_mem_buffer,
    new_tensor_2d,
    concat,
    new_graph_custom,
    build_forward_expand,
});

/// Whether the host counts uses as [`Uses`] reads them.
pub(super) fn are_counted(symbols: impl Symbols) -> bool {
    const SIZE: usize = 16 << 10;
    let Ok(probes) = Probes::find(symbols) else { return false };
    // SAFETY: the calls are valid in any ggml, and a pointer in the graph is followed only within the context's memory.
    unsafe {
        let context = (probes.init)(InitParams { size: SIZE, memory: ptr::null_mut(), no_alloc: true });
        if context.is_null() {
            return false;
        }
        let twice = (probes.new_tensor_2d)(context, 0, 1, 1);
        let once = (probes.concat)(context, twice, twice, 0);
        let (last, graph) = ((probes.concat)(context, once, twice, 0), (probes.new_graph_custom)(context, 8, false));
        (probes.build_forward_expand)(graph, last);
        let (Graph { counts, slots, taken, tensors, .. }, start) =
            (*graph.cast(), (probes.get_mem_buffer)(context).addr());
        let inside = |at: usize| at.is_multiple_of(4) && at.wrapping_sub(start) < SIZE - 8 * slots;
        let holds = slots < 256 && [counts.addr(), taken.addr(), tensors.addr()].into_iter().all(inside) && {
            let uses = Uses::of(graph);
            tensors.is_aligned() && [twice, once, last].map(|tensor| uses.count(&*tensor)) == [3, 1, 0].map(Some)
        };
        (probes.free)(context);
        holds
    }
}

/// A graph's counts, followed node by node. The default knows of no use.
#[derive(Default)]
pub(super) struct Uses<'a> {
    pub counts: &'a [i32],
    pub taken: &'a [u32],
    pub tensors: &'a [*const Tensor],
    /// The last node, unless it wrote to memory that others may read.
    pub previous: Option<&'a Tensor>,
}

impl<'a> Uses<'a> {
    /// # Safety
    /// `graph` outlives `'a`, and its host's uses [are counted](are_counted).
    pub unsafe fn of(graph: Handle) -> Self {
        // SAFETY: the caller's promise. Each array has an entry for each slot.
        unsafe {
            let Graph { counts, slots, taken, tensors, .. } = *graph.cast();
            if slots == 0 || counts.is_null() {
                return Self::default();
            }
            let (counts, taken) =
                (slice::from_raw_parts(counts, slots), slice::from_raw_parts(taken, slots.div_ceil(32)));
            Self { counts, taken, tensors: slice::from_raw_parts(tensors, slots), previous: None }
        }
    }

    /// The set is searched in order from the address's slot, up to the first that is free.
    pub fn count(&self, tensor: &Tensor) -> Option<i32> {
        let first = (ptr::from_ref(tensor).addr() >> 4).checked_rem(self.counts.len())?;
        let mut slots =
            (first..self.counts.len()).chain(0..first).take_while(|slot| self.taken[slot / 32] >> (slot % 32) & 1 == 1);
        slots.find(|&slot| ptr::eq(self.tensors[slot], tensor)).map(|slot| self.counts[slot])
    }

    /// Whether `source` is `result` or a view of it, and is the only way to it.
    fn is_only_way(&self, mut source: &Tensor, result: &Tensor) -> bool {
        while ptr::eq(source.owner(), result.owner())
            && source.flags & Tensor::OUTPUT == 0
            && self.count(source) == Some(1)
        {
            match source.source(0) {
                _ if ptr::eq(source, result) => return true,
                Some(viewed) => source = viewed,
                None => break,
            }
        }
        false
    }

    /// Takes the next node that computes something, and says whether it alone reads the result of the one before. The
    /// host may read any result afterwards, unless it `is_recycled`: its memory is lent by the host's graph allocator.
    pub fn consumes(&mut self, node: &'a Tensor, is_recycled: bool) -> bool {
        let sources = || (0..MAX_SOURCES).map_while(|index| node.source(index));
        let consumed = self.previous.filter(|result| sources().any(|source| self.is_only_way(source, result)));
        let is_private =
            node.view_src.is_null() || consumed.is_some_and(|result| ptr::eq(result.owner(), node.view_src));
        self.previous = (is_private && is_recycled).then_some(node);
        consumed.is_some()
    }
}
