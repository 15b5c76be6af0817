//! Which kernel a node gets, and how it is cut into tasks.
//!
//! Cutting the keys changes the order of sums, so it follows from the shape alone. Cutting the queries changes nothing.

use super::problem::{Problem, Query};
use crate::Context;
use ggml_fat_kernels::attention::{ROW_STEP, TILE};
use ggml_fat_kernels::panel::PANEL_STEP;
use std::ops::Range;

/// The fewest keys that are worth a task and a merge of their own.
const CHUNK: usize = 4 * TILE;
/// Keys are cut until there are about this many tasks.
const ENOUGH_TASKS: usize = 64;
/// The most panels that share a decoded tile. With this many, decoding costs about 1%.
pub const MAX_PANELS: usize = 16;
/// A task's queries and sums stay below this many floats if they can: half of a 512 KiB level 2 cache.
const TASK_FLOATS: usize = 64 << 10;

pub struct Plan {
    /// Whether queries go in panels, rather than rows.
    pub panels: bool,
    /// The queries in one call of the kernel.
    pub width: usize,
    /// The lengths of a key and a value, padded for the kernel.
    pub lens: [usize; 2],
    /// The runs that the keys are cut into.
    pub chunks: usize,
    chunk_keys: usize,
    keys: usize,
    /// The runs that a group's queries are cut into.
    blocks: usize,
    block_queries: usize,
    queries: usize,
    group: usize,
    groups: usize,
    batches: usize,
}

/// A run of one group's queries, and a run of keys.
pub struct Task {
    pub chunk: usize,
    pub keys: Range<usize>,
    pub len: usize,
    first: usize,
    first_head: usize,
    group: usize,
    batch: usize,
}

impl Plan {
    pub fn new(problem: &Problem, context: &Context) -> Self {
        let [key_len, tokens, heads, batches] = problem.q.ne;
        let (value_len, keys, group) = (problem.v.ne[0], problem.keys, problem.group);
        let (queries, groups) = (tokens * group, heads / group);
        let panel = context.kernels.panel_width();
        // Rows are about two thirds as fast as a full panel, and need no decoding.
        let panels = 3 * queries > 2 * panel;
        let (width, lens) = if panels {
            (panel, [key_len, value_len.next_multiple_of(PANEL_STEP)])
        } else {
            (queries, [key_len, value_len].map(|len| len.next_multiple_of(ROW_STEP)))
        };
        let per_group = queries.div_ceil(width);
        let calls = per_group * groups * batches;
        let chunk_keys = keys.div_ceil(ENOUGH_TASKS.div_ceil(calls)).next_multiple_of(TILE).max(CHUNK);
        let chunks = keys.div_ceil(chunk_keys).max(1);
        let fitting = (TASK_FLOATS / (width * (lens[0] + lens[1]))).clamp(4, MAX_PANELS);
        let balanced = (calls * chunks / (6 * context.threads())).clamp(1, fitting);
        let block_queries = per_group.div_ceil(per_group.div_ceil(balanced)) * width;
        let blocks = queries.div_ceil(block_queries);
        Self { panels, width, lens, chunks, chunk_keys, keys, blocks, block_queries, queries, group, groups, batches }
    }

    pub fn tasks(&self) -> usize {
        self.blocks * self.groups * self.chunks * self.batches
    }

    /// Neighbouring tasks read neighbouring memory. Late tokens come first, since a causal mask leaves them most work.
    pub fn task(&self, index: usize) -> Task {
        let (block, index) = (self.blocks - 1 - index % self.blocks, index / self.blocks);
        let (group, index) = (index % self.groups, index / self.groups);
        let (chunk, batch) = (index % self.chunks, index / self.chunks);
        let (first, first_key) = (block * self.block_queries, chunk * self.chunk_keys);
        Task {
            chunk,
            keys: first_key..self.keys.min(first_key + self.chunk_keys),
            len: self.block_queries.min(self.queries - first),
            first,
            first_head: group * self.group,
            group: self.group,
            batch,
        }
    }
}

impl Task {
    /// The task's query number `index`.
    pub fn query(&self, index: usize) -> Query {
        let index = self.first + index;
        Query { token: index / self.group, head: self.first_head + index % self.group, batch: self.batch }
    }
}
