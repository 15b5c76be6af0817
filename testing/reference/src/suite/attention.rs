//! Cases of attention, and of the operators that make it sparse.

use super::Suite;
use super::build::{Draft, floats, halves, ints, op, tensor};
use crate::DType::{self, BF16, F16, F32, IQ4_NL, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};

const CACHE_TYPES: [DType; 9] = [F16, F32, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL];

#[derive(Clone, Copy)]
struct Attention {
    /// The types and the row lengths of the keys and of the values.
    types: [DType; 2],
    sizes: [usize; 2],
    /// The heads of the queries and of the cache.
    heads: [usize; 2],
    queries: usize,
    keys: usize,
    streams: usize,
}

const BASE: Attention = Attention { types: [F16; 2], sizes: [64; 2], heads: [6, 2], queries: 1, keys: 113, streams: 1 };

/// Queries and keys: generation over a short and a long cache, a few drafted tokens, and prompts.
const LOADS: [(usize, usize); 5] = [(1, 113), (1, 4133), (3, 517), (35, 113), (100, 421)];

impl Attention {
    /// With a causal mask, and laid out as llama.cpp has it.
    fn draft(self) -> Draft {
        let q = floats([self.sizes[0], self.queries, self.heads[0], self.streams]);
        let [k, v] = [0, 1].map(|n| tensor(self.types[n], [self.sizes[n], self.keys, self.heads[1], self.streams]));
        let mask = halves([self.keys, self.queries, 1, self.streams]);
        let draft = op("FLASH_ATTN_EXT", [q.permuted(), k.permuted(), v.permuted(), mask]);
        draft.floats(0, [(self.sizes[0] as f32).sqrt().recip()]).ints(3, [10])
    }

    /// With ALiBi, soft-capping and sinks.
    fn with_options(self) -> Draft {
        self.draft().floats(1, [8.0, 3.0]).with(4, floats([self.heads[0]]))
    }

    fn with_indexed_bias(self, draft: Draft) -> Draft {
        let tokens = self.queries * self.streams;
        draft.ints(5, [1]).with(6, floats([9, self.heads[0], tokens])).with(7, ints([self.keys, tokens]))
    }

    /// Each stream lists its own rows of one longer cache.
    fn with_row_lists(self) -> Draft {
        let [k, v] = [0, 1].map(|n| tensor(self.types[n], [self.sizes[n], self.keys + 50, self.heads[1]]).permuted());
        self.draft().with(1, k).with(2, v).with(5, ints([self.keys, self.streams]))
    }
}

pub fn add(suite: &mut Suite) {
    for (queries, keys) in LOADS {
        let base = Attention { queries, keys, ..BASE };
        types_and_sizes(suite, base);
        options(suite, base);
    }
    for dtype in CACHE_TYPES {
        for queries in [1, 19] {
            let small = Attention { types: [dtype; 2], sizes: [32; 2], heads: [2, 1], queries, keys: 70, ..BASE };
            suite.add_small(if dtype == F16 { small.with_options() } else { small.draft() });
        }
    }
    suite.add_small(Attention { sizes: [40, 24], heads: [2, 2], queries: 33, keys: 45, ..BASE }.draft().extreme());
    suite.add_small(Attention { sizes: [40, 24], heads: [4, 1], keys: 600, ..BASE }.draft());
    suite.add(Attention { heads: [2, 1], keys: 33_000, ..BASE }.draft());
    suite.add(Attention { keys: 1, ..BASE }.draft());
    // An image or a sound attends to all of itself.
    suite.add(Attention { sizes: [40; 2], heads: [2, 2], queries: 600, keys: 600, ..BASE }.draft().with(3, None));
    sparse(suite);
}

fn types_and_sizes(suite: &mut Suite, base: Attention) {
    for dtype in CACHE_TYPES {
        let typed = Attention { types: [dtype; 2], ..base };
        suite.add(typed.draft());
        suite.add(typed.draft().extreme());
        suite.add(Attention { sizes: [96; 2], heads: [3, 3], ..typed }.with_options());
    }
    for types in [[Q8_0, Q4_0], [F16, Q8_0], [Q4_0, F16], [F32, F16]] {
        suite.add(Attention { types, sizes: [128, 64], heads: [4, 1], ..base }.draft());
    }
    for sizes in [[40, 40], [72, 72], [80, 80], [128, 128], [192, 128], [256, 256], [576, 512], [13, 7]] {
        suite.add(Attention { sizes, heads: [2, 1], ..base }.draft());
    }
    for heads in [[1, 1], [8, 1], [20, 1], [10, 2]] {
        suite.add(Attention { sizes: [32; 2], heads, ..base }.draft());
    }
}

fn options(suite: &mut Suite, base: Attention) {
    let Attention { queries, keys, .. } = base;
    let sinks = floats([6]);
    suite.add(base.draft().with(3, None));
    suite.add(base.draft().with(3, None).with(4, sinks).extreme());
    suite.add(base.draft().floats(1, [8.0]));
    suite.add(base.draft().floats(2, [3.0]));
    suite.add(base.draft().with(4, sinks));
    suite.add(base.with_options().extreme());
    suite.add(base.draft().ints(3, [0]));
    suite.add(base.draft().ints(4, [20]));
    suite.add(base.draft().with(3, halves([keys, queries + 13, 3])));
    let (q, cache) = (floats([64, queries, 6]), halves([64, keys, 2]));
    suite.add(base.draft().with(0, q).with(1, cache).with(2, cache));
    suite.add(base.draft().with(0, q.gapped()).with(1, cache.gapped()).with(2, cache.gapped()));

    let streams = Attention { heads: [4, 2], streams: 3, ..base };
    suite.add(streams.draft());
    suite.add(streams.with_options().with(3, halves([keys, queries])));
    suite.add(streams.with_row_lists());
    suite.add(Attention { types: [Q8_0; 2], ..streams }.with_row_lists().with(4, floats([4])));
    suite.add(streams.with_indexed_bias(streams.draft()));
    suite.add(streams.with_indexed_bias(streams.with_row_lists()).with(4, floats([4])));
}

fn sparse(suite: &mut Suite) {
    for dtype in CACHE_TYPES {
        for (tokens, keys, streams) in [(3, 21, 2), (1, 300, 1), (20, 150, 4)] {
            let (q, k) = (floats([96, 5, tokens, streams]), tensor(dtype, [96, 1, keys, streams]));
            let mask = halves([keys, tokens, 1, streams.min(2)]);
            suite.add(op("LIGHTNING_INDEXER", [q, k, floats([5, tokens, 1, streams]), mask]).result_type(F32));
        }
    }
    for dtype in [F16, F32] {
        let picked = op("TOP_K_MASK", [tensor(dtype, [150, 5, 1, 2]), ints([12, 5, 3, 2])]);
        let blocks = picked.clone().with(3, ints([4, 40]));
        suite.add(blocks.clone().with(2, floats([40, 5, 3, 2])).with(4, ints([3, 5, 3, 2])));
        suite.add(blocks);
        suite.add(picked.clone().with(2, floats([150, 5, 3, 2])));
        suite.add(picked);
    }
}
