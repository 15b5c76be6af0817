//! Which kernel a node gets, and how it is cut into tasks.
//!
//! Cutting the keys changes the order of sums, so it never depends on the threads. Cutting the queries changes nothing.

use super::mask;
use super::problem::{Problem, Query};
use crate::Context;
use ggml_fat_kernels::attention::{ROW_STEP, TILE};
use ggml_fat_kernels::panel::PANEL_STEP;
use std::ops::Range;

/// Keys are not cut beyond about this many tasks.
const ENOUGH_TASKS: usize = 64;
/// The keys in a panel's tile. Its scores and queries then stay in a 32 KiB cache.
const PANEL_TILE: usize = 96;
/// The most panels that share a decoded tile. With this many, decoding costs about 1%.
const MAX_PANELS: usize = 32;
/// A task's queries and sums stay below this many floats if they can: half of a 512 KiB level 2 cache.
const TASK_FLOATS: usize = 64 << 10;
/// For rows, the keys and values of a tile's heads stay below this many bytes if they can, since two tiles are cached.
const TILE_BYTES: usize = 64 << 10;

/// The multiply-adds for which it is worth taking another thread.
const THREAD_WORK: usize = 16 << 10;

/// A task calls the kernel for some panels of one group, or for the rows of some groups.
pub struct Division {
    /// Whether queries go in panels, rather than rows.
    pub panels: bool,
    /// The queries in one call of the kernel.
    pub width: usize,
    /// The lengths of a key and a value, padded for the kernel.
    pub lens: [usize; 2],
    /// The keys in a tile.
    pub tile: usize,
    /// The runs that the keys are cut into.
    pub chunks: usize,
    /// The most groups in a task.
    pub task_groups: usize,
    /// The keys up to the last that any query sees.
    keys: usize,
    /// The most queries in a task, and the tasks that share a chunk and a batch.
    task_queries: usize,
    blocks: usize,
    /// The queries of a group, and its heads.
    queries: usize,
    group: usize,
    groups: usize,
    batches: usize,
}

/// A run of queries, and a run of keys.
pub struct Task {
    /// Numbers the run of queries.
    pub block: usize,
    pub chunk: usize,
    pub keys: Range<usize>,
    pub len: usize,
    pub first: Query,
    tokens: usize,
    group: usize,
}

impl Division {
    pub fn new(problem: &Problem, context: &Context) -> Self {
        let [key_len, tokens, heads, batches] = problem.q.ne;
        let (value_len, mut group, threads) = (problem.v.ne[0], problem.group, context.threads());
        let (mut queries, mut groups) = (tokens * group, heads / group);
        let panel = context.kernels.panel_width();
        // Rows are about two thirds as fast as a full panel, and need no decoding.
        let panels = 3 * queries > 2 * panel;
        let keys = if panels { problem.keys } else { mask::keys_in_use(problem) };
        let evenly = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)).max(1));
        // Merging grows with the chunks and waiting with their length. A power of two suits most thread counts. Each
        // chunk of a panel also transposes its queries and its sums, so those are longer.
        let least = if panels { PANEL_TILE } else { 24 };
        let cut = |others: usize| 1 << (keys / least).isqrt().min(ENOUGH_TASKS / others).max(1).ilog2();
        let (width, lens, chunks, tile, task_groups, task_queries, blocks);
        if panels {
            (width, lens, tile, task_groups) =
                (panel, [key_len, value_len.next_multiple_of(PANEL_STEP)], PANEL_TILE, 1);
            let per_group = queries.div_ceil(width);
            chunks = cut(per_group * groups * batches);
            let fitting = (TASK_FLOATS / (width * (lens[0] + lens[1]))).clamp(4, MAX_PANELS);
            task_queries =
                width * evenly(per_group, fitting.min(per_group * groups * batches * chunks / (6 * threads)));
            blocks = queries.div_ceil(task_queries) * groups;
        } else {
            lens = [key_len, value_len].map(|len| len.next_multiple_of(ROW_STEP));
            chunks = cut(batches);
            let key_bytes = groups * (problem.k.dtype.row_bytes(key_len) + problem.v.dtype.row_bytes(value_len));
            tile =
                evenly(keys.div_ceil(chunks), (TILE_BYTES / key_bytes).clamp(16, TILE) & !3).max(1).next_multiple_of(4);
            let threads =
                threads.min((problem.q.rows() * (lens[0] + lens[1])).saturating_mul(keys) / THREAD_WORK).max(1);
            // Threads that would find no group get half of one.
            while group.is_multiple_of(2) && 2 * groups * chunks * batches <= threads {
                (group, queries, groups) = (group / 2, queries / 2, groups * 2);
            }
            width = queries;
            task_groups = evenly(groups, groups / threads.div_ceil(chunks * batches));
            (task_queries, blocks) = (task_groups * width, groups.div_ceil(task_groups));
        }
        Self {
            panels,
            width,
            lens,
            tile,
            chunks,
            task_groups,
            keys,
            task_queries,
            blocks,
            queries,
            group,
            groups,
            batches,
        }
    }

    pub fn tasks(&self) -> usize {
        self.blocks * self.chunks * self.batches
    }

    /// Neighbouring tasks read neighbouring memory. Late tokens come first, since a causal mask leaves them most work.
    pub fn task(&self, index: usize) -> Task {
        let (block, chunk, batch) =
            (index % self.blocks, index / self.blocks % self.chunks, index / self.blocks / self.chunks);
        let (group, first, len) = if self.panels {
            let per_group = self.blocks / self.groups;
            let first = (per_group - 1 - block % per_group) * self.task_queries;
            (block / per_group, first, self.task_queries.min(self.queries - first))
        } else {
            let group = block * self.task_groups;
            (group, 0, self.task_groups.min(self.groups - group) * self.queries)
        };
        Task {
            block: batch * self.blocks + block,
            chunk,
            keys: self.keys * chunk / self.chunks..self.keys * (chunk + 1) / self.chunks,
            len,
            first: Query { token: first / self.group, head: group * self.group + first % self.group, batch },
            tokens: self.queries / self.group,
            group: self.group,
        }
    }
}

impl Task {
    /// The task's queries, as `[token, head]`.
    pub fn list(&self, queries: &mut [[usize; 2]]) {
        let Query { mut token, mut head, .. } = self.first;
        let mut end = (head / self.group + 1) * self.group;
        for query in queries {
            *query = [token, head];
            head += 1;
            if head == end {
                (token, head) = (token + 1, head - self.group);
            }
            if token == self.tokens {
                (token, head, end) = (0, end, end + self.group);
            }
        }
    }

    /// A query from the list.
    pub fn query(&self, [token, head]: [usize; 2]) -> Query {
        Query { token, head, batch: self.first.batch }
    }
}
