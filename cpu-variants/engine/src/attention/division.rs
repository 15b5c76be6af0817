//! How a node is cut into tasks.
//!
//! Cutting the keys changes the order of sums, so it never depends on the threads. Cutting the queries changes nothing.

use super::problem::{Problem, Query};
use crate::threads::share;
use ggml_fat_kernels::attention::KEY_STEP;
use std::ops::Range;

/// The most keys in a tile, unless they are [distant](super::distant).
const TILE: usize = 128;
/// The numbers of runs that the keys may be cut into. The usual numbers of threads divide them, or twice them.
const CHUNKS: [usize; 8] = [1, 2, 4, 8, 12, 24, 48, 96];
/// Keys are not cut further once there are this many pieces of work. With many queries there is more to merge, so half
/// as many will do.
const ENOUGH_PIECES: usize = 96;
/// Up to this many queries of a group go through the kernels in one call, and a task may take several groups.
const FEW_QUERIES: usize = 64;
/// More go in calls of this many, which fills every tier's registers.
const CALL_QUERIES: usize = 24;
/// A task's queries and sums stay below this many floats if they can: half of a 512 KiB level 2 cache.
const TASK_FLOATS: usize = 64 << 10;
/// With few queries, the keys and values of a tile's heads stay below this many bytes if they can, since two tiles are
/// cached.
const TILE_BYTES: usize = 128 << 10;
/// The multiply-adds for which it is worth taking another thread.
const THREAD_WORK: usize = 16 << 10;

/// A task makes some *calls* of the kernels for each tile: for runs of one group's queries, or for some whole groups.
pub struct Division {
    /// Whether a call takes a whole group.
    pub few: bool,
    /// The queries of a group before any is halved, which does not depend on the threads.
    pub group_queries: usize,
    /// The most queries in a call.
    pub width: usize,
    /// The keys in a tile.
    pub tile: usize,
    /// The runs that the keys are cut into.
    pub chunks: usize,
    /// The keys in use.
    pub keys: Range<usize>,
    /// The tasks that share a chunk and a batch.
    blocks: usize,
    /// The queries of a group, and its heads.
    queries: usize,
    group: usize,
    groups: usize,
    batches: usize,
    threads: usize,
}

/// A run of queries, and a run of keys.
pub struct Task {
    /// Numbers the run of queries.
    pub block: usize,
    pub chunk: usize,
    pub keys: Range<usize>,
    /// Whether no task before it on its thread is likely to have asked for its first keys, and up to where it should
    /// ask for those of the next.
    pub cold: bool,
    pub followed_to: usize,
    pub len: usize,
    pub first: Query,
    tokens: usize,
    group: usize,
}

/// Of `choices`, the number of parts for `calls` with which the threads end soonest, when there are so many `sets` of
/// them to do. A part costs `overhead` calls more.
fn best_cut(calls: usize, sets: usize, threads: usize, overhead: f32, choices: Range<usize>) -> usize {
    let time = |parts: usize| (parts * sets).div_ceil(threads) as f32 * (calls.div_ceil(parts) as f32 + overhead);
    choices.min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(1)
}

impl Division {
    pub fn new(problem: &Problem, keys: Range<usize>, threads: usize) -> Self {
        let [key_len, tokens, heads, batches] = problem.q.ne;
        let (value_len, mut group) = (problem.v.ne[0], problem.group);
        let (mut queries, mut groups) = (tokens * group, heads / group);
        let (keys, few) = (keys.start / KEY_STEP * KEY_STEP..keys.end, queries <= FEW_QUERIES);
        let calls = if few { 1 } else { queries.div_ceil(CALL_QUERIES) };

        // Merging grows with the chunks, and waiting with their length.
        let most = (keys.len() / if few { 24 } else { TILE }).isqrt().max(keys.len() / 320);
        let pieces = if few { ENOUGH_PIECES } else { ENOUGH_PIECES / 2 };
        let enough = CHUNKS.iter().find(|&chunks| chunks * calls * groups * batches >= pieces);
        let chunks = CHUNKS.into_iter().rfind(|chunks| *chunks <= most && enough.is_none_or(|enough| chunks <= enough));
        let chunks = chunks.unwrap_or(1);

        let (width, tile, blocks);
        if few {
            let key_bytes = groups * (problem.k.dtype.row_bytes(key_len) + problem.v.dtype.row_bytes(value_len));
            // Rows that lie a large power of two apart are in few of the cache's sets. One query is too little work to
            // hide that.
            let tile_bytes =
                if queries == 1 && problem.v.nb[1].is_multiple_of(1024) { TILE_BYTES / 2 } else { TILE_BYTES };
            let longest = (tile_bytes / key_bytes / KEY_STEP * KEY_STEP).clamp(KEY_STEP, TILE);
            let chunk = keys.len().div_ceil(KEY_STEP * chunks).max(1) * KEY_STEP;
            tile = chunk.div_ceil(chunk.div_ceil(longest)).next_multiple_of(KEY_STEP);
            let work = (problem.q.rows() * (key_len + value_len)).saturating_mul(keys.len());
            let threads = threads.min(work / THREAD_WORK).max(1);
            // Threads that would find no group get half of one.
            while group.is_multiple_of(2) && 2 * groups * chunks * batches <= threads {
                (group, queries, groups) = (group / 2, queries / 2, groups * 2);
            }
            (width, blocks) = (queries, best_cut(groups, chunks * batches, threads, 0.1, 1..groups + 1));
        } else {
            (width, tile) = (CALL_QUERIES, TILE);
            // A causal mask makes tasks uneven, so each thread has several.
            let (sets, fitting) = (groups * chunks * batches, (TASK_FLOATS / (width * (key_len + value_len))).max(8));
            let fewest = calls.div_ceil(fitting).max((6 * threads).div_ceil(sets)).min(calls);
            blocks = groups * best_cut(calls, sets, threads, 0.2, fewest..calls.min(2 * fewest) + 1);
        }
        Self {
            few,
            group_queries: tokens * problem.group,
            width,
            tile,
            chunks,
            keys,
            blocks,
            queries,
            group,
            groups,
            batches,
            threads,
        }
    }

    pub fn tasks(&self) -> usize {
        self.blocks * self.chunks * self.batches
    }

    /// The most queries in a task.
    pub fn task_queries(&self) -> usize {
        let calls = self.groups * self.queries.div_ceil(self.width);
        calls.div_ceil(self.blocks) * self.width
    }

    /// Neighbouring tasks read neighbouring memory. Late tokens come first, since a causal mask leaves them most work.
    pub fn task(&self, index: usize) -> Task {
        let (block, chunk, batch) =
            (index % self.blocks, index / self.blocks % self.chunks, index / self.blocks / self.chunks);
        let (group, first, len) = if self.few {
            let groups = share(self.groups, block, self.blocks);
            (groups.start, 0, groups.len() * self.queries)
        } else {
            let parts = self.blocks / self.groups;
            let calls = share(self.queries.div_ceil(self.width), parts - 1 - block % parts, parts);
            let first = calls.start * self.width;
            (block / parts, first, self.queries.min(calls.end * self.width) - first)
        };
        let steps = share(self.keys.len().div_ceil(KEY_STEP), chunk, self.chunks);
        let key = |step: usize| self.keys.end.min(self.keys.start + step * KEY_STEP);
        let (streams, threads) = (self.few && self.blocks == 1, self.threads.min(self.tasks()));
        let starts_share = |index: usize| {
            index.is_multiple_of(self.chunks)
                || (index * threads).div_ceil(self.tasks()) * self.tasks() / threads == index
        };
        Task {
            block: batch * self.blocks + block,
            chunk,
            keys: key(steps.start)..key(steps.end),
            cold: !streams || starts_share(index),
            followed_to: if streams && !starts_share(index + 1) { self.keys.end } else { 0 },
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
