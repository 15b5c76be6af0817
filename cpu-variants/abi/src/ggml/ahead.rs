//! Looking ahead in a host's graph, for the engine's patterns, which see only consecutive nodes.

use super::Host;
use super::buffers::Usage;
use super::translate::{operator, view};
use super::types::Tensor;
use super::uses::Uses;
use ggml_fat_engine::MAX_SOURCES;
use std::iter::Peekable;
use std::ops::Range;
use std::ptr;

/// The most gathers that wait at once. A layer has two.
const MOST_WAITING: usize = 3;
/// The most nodes and views that are searched for a result's readers.
const HORIZON: usize = 192;
/// A shorter row is gathered in less time than its readers are found.
const LEAST_STATE: i64 = 32 << 10;

fn sources(node: &Tensor) -> impl Iterator<Item = &Tensor> {
    (0..MAX_SOURCES).filter_map(|index| node.source(index))
}

/// The addresses that a tensor spans, or all of them if that is not known.
fn bytes(host: &Host, tensor: &Tensor) -> Range<usize> {
    view(host, tensor).map_or(0..usize::MAX, |view| view.address()..view.address() + view.extent())
}

fn computes(host: &Host, node: &Tensor) -> bool {
    !matches!(operator(host, node), Ok(None))
}

/// [`Host::is_for`], or a test's stand-in for it.
type IsFor = fn(&Host, &Tensor, Usage) -> bool;

/// A `GET_ROWS` that has been put off.
#[derive(Clone)]
struct Gather<'a> {
    node: &'a Tensor,
    /// The addresses of its table and of its indices.
    reads: [Range<usize>; 2],
    has_one_reader: bool,
}

/// A graph's nodes, with each `GET_ROWS` from a cache put off until just before its first reader. llama.cpp gathers a
/// layer's recurrent state long before it uses it.
#[derive(Clone)]
pub(super) struct Reordered<'a, 'h, I: Iterator<Item = &'a Tensor>> {
    host: &'h Host,
    is_for: IsFor,
    nodes: Peekable<I>,
    reorders: bool,
    waiting: [Option<Gather<'a>>; MOST_WAITING],
}

impl<'a, 'h, I: Iterator<Item = &'a Tensor> + Clone> Reordered<'a, 'h, I> {
    /// Unless it `reorders`, the nodes come as they are.
    pub fn new(host: &'h Host, is_for: IsFor, nodes: I, reorders: bool) -> Self {
        Self { host, is_for, nodes: nodes.peekable(), reorders, waiting: Default::default() }
    }

    /// The node that was just taken, if it is a gather that may wait. Only the graph allocator's memory is sure to be
    /// reached through nothing but views of its owner.
    #[inline]
    fn gather(&self, node: &'a Tensor, uses: Option<&Uses>) -> Option<Gather<'a>> {
        let (host, table, indices) = (self.host, node.source(0)?, node.source(1)?);
        let is_gather = self.reorders && operator(host, node).ok()??.0.c_name() == c"GET_ROWS";
        let is_for = |tensor, usage| (self.is_for)(host, tensor, usage);
        let from_cache = is_gather && !is_for(table, Usage::Compute) && !is_for(table, Usage::Weights);
        (from_cache && node.view_src.is_null() && is_for(node, Usage::Compute)).then(|| {
            let uses = uses.filter(|_| node.ne[0] >= LEAST_STATE);
            let readers = uses.and_then(|uses| find_readers(host, uses, (node, 0), self.nodes.clone()));
            let has_one_reader = readers.is_some_and(|[count, _]| count == 1);
            Gather { node, reads: [table, indices].map(|source| bytes(host, source)), has_one_reader }
        })
    }

    /// The next node. With `uses`, it also says if that is a gather that only the node after it reads.
    #[inline]
    pub fn next(&mut self, uses: Option<&Uses>) -> Option<(&'a Tensor, bool)> {
        loop {
            let Some(&node) = self.nodes.peek() else {
                return Some((self.waiting.iter_mut().find_map(Option::take)?.node, false));
            };
            if self.waiting.iter().any(Option::is_some) && computes(self.host, node) {
                let written = bytes(self.host, node);
                let reads =
                    |gather: &Gather| sources(node).chain([node]).any(|tensor| ptr::eq(tensor.owner(), gather.node));
                let disturbs = |gather: &Gather| {
                    gather.reads.iter().any(|read| read.start < written.end && written.start < read.end)
                };
                let is_due = |gather: &Gather| disturbs(gather) || reads(gather);
                if let Some(gather) = self.waiting.iter_mut().find_map(|slot| slot.take_if(|gather| is_due(gather))) {
                    let is_last = !self.waiting.iter().flatten().any(is_due) && self.gather(node, None).is_none();
                    return Some((gather.node, gather.has_one_reader && reads(&gather) && is_last));
                }
            }
            self.nodes.next();
            match self.gather(node, uses).zip(self.waiting.iter_mut().find(|slot| slot.is_none())) {
                Some((gather, slot)) => *slot = Some(gather),
                None => return Some((node, false)),
            }
        }
    }

    /// For the node that was just taken, [`Node::readers`](ggml_fat_engine::Node::readers) from `offset` on.
    pub fn readers(&self, uses: &Uses, result: &Tensor, offset: usize) -> u8 {
        let mut rest = self.clone();
        let rest = std::iter::from_fn(|| Some(rest.next(None)?.0));
        let readers = (self.is_for)(self.host, result, Usage::Compute)
            .then(|| find_readers(self.host, uses, (result, offset), rest));
        readers.flatten().map_or(0, |[_, last]| last)
    }
}

/// How many of the nodes in `rest` that compute something read `result` from `offset` on, and how many there are up to
/// the last that does. There is no answer if the host or a later graph may read that.
fn find_readers<'a>(
    host: &Host,
    uses: &Uses,
    (result, offset): (&Tensor, usize),
    rest: impl Iterator<Item = &'a Tensor>,
) -> Option<[u8; 2]> {
    let uses_of = |tensor: &Tensor| uses.count(tensor).filter(|_| tensor.flags & Tensor::OUTPUT == 0);
    let reaches = |tensor: &Tensor| {
        ptr::eq(tensor.owner(), result)
            && !tensor.ne.contains(&0)
            && bytes(host, tensor).end > result.data.addr() + offset
    };
    // An empty view, or one of the first part, counts as a use of what it is made from. Its own uses do not matter.
    let (mut unseen, mut computed, mut found) = (uses_of(result).filter(|_| result.view_src.is_null())?, 0, [0; 2]);
    for node in rest.take(HORIZON) {
        let (read, is_computed) = (sources(node).filter(|source| reaches(source)).count() as i32, computes(host, node));
        unseen += if reaches(node) { uses_of(node)? - read } else { -read };
        computed += u8::from(is_computed);
        if is_computed && read > 0 {
            found = [found[0] + 1, computed];
        }
        if unseen == 0 {
            return Some(found);
        }
    }
    None
}
