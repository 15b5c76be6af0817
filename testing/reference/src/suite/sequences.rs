//! Cases of the state-space, recurrent and hyper-connection operators.

use super::Suite;
use super::build::{floats, ints, op};

/// A head's size, then how many heads, tokens in a sequence and sequences there are.
const LOADS: [[usize; 4]; 5] = [[20, 2, 3, 2], [64, 4, 1, 1], [64, 3, 1, 3], [32, 4, 70, 2], [128, 2, 9, 1]];

pub fn add(suite: &mut Suite) {
    for load in LOADS {
        state_space(suite, load);
        linear_attention(suite, load);
        delta_net(suite, load);
    }
    hyper_connections(suite);
}

fn state_space(suite: &mut Suite, [size, heads, tokens, sequences]: [usize; 4]) {
    for taps in [4, 3, 9] {
        let channels = size * heads + 1;
        suite.add(op("SSM_CONV", [floats([taps - 1 + tokens, channels, sequences]), floats([taps, channels])]));
    }
    // Mamba 2 has one decay for a head; Mamba 1 has one for each state, and heads of one channel.
    let whole_bands = (size % 32 == 0).then_some((64, heads, 1, 1));
    for (channels, heads, decays, groups) in
        whole_bands.into_iter().chain([(5, 2 * heads, 1, 2), (1, 9 * heads, size, 1)])
    {
        let (x, bc) = (floats([channels, heads, tokens, sequences]), floats([size, groups, tokens, sequences]));
        let (state, dt) = (floats([size, channels, heads, sequences + 2]), floats([heads, tokens, sequences]));
        let scan = op("SSM_SCAN", [state, x, dt, floats([decays, heads]), bc, bc, ints([sequences])]).ints(0, [1]);
        suite.add_small_if(size == 20, scan.clone());
        suite.add(scan.clone().extreme());
        // Models cut these three from one tensor, so there are gaps between tokens.
        let cut = |mut part: crate::Operand| {
            part.nb[2..].iter_mut().for_each(|stride| *stride *= 2);
            part
        };
        suite.add(scan.clone().with(1, cut(x)).with(4, cut(bc)).with(5, cut(bc)));
        if decays == 1 {
            suite.add(scan.ints(0, [3]));
        }
    }
}

fn linear_attention(suite: &mut Suite, [size, heads, tokens, sequences]: [usize; 4]) {
    let (x, state) = (floats([size, heads, tokens * sequences]), floats([size * size * heads, sequences]));
    suite.add(op("RWKV_WKV6", [x, x, x, floats([size, heads]), x, state]));
    suite.add(op("GATED_LINEAR_ATTN", [x, x, x, x, state]).floats(0, [0.125]));
    suite.add(op("RWKV_WKV7", [x, x, x, x, x, x, state]));
}

fn delta_net(suite: &mut Suite, [size, key_heads, tokens, sequences]: [usize; 4]) {
    for (heads, gates) in [(key_heads, 1), (2 * key_heads, size)] {
        let each = |len, heads, tokens| floats([len, heads, tokens, sequences]);
        let (k, v) = (each(size, key_heads, tokens), each(size, heads, tokens));
        let sources = [k, k, v, each(gates, heads, tokens), each(1, heads, tokens), each(size, size, heads)];
        let draft = op("GATED_DELTA_NET", sources).ints(0, [1]);
        suite.add_small_if(size == 20, draft.clone());
        suite.add(draft.clone().extreme());
        suite.add(draft.clone().with(0, k.permuted()).with(1, k.gapped()).with(2, v.permuted()));
        suite.add(draft.clone().ints(0, [3]));
        let replay = draft.with(6, each(size, key_heads, 3)).with(7, each(size, heads, 3));
        for keep in [0, 1] {
            suite.add(replay.clone().with(8, each(gates, heads, 6)).with(9, ints([sequences])).ints(1, [3, keep]));
        }
    }
}

fn hyper_connections(suite: &mut Suite) {
    for (n, tokens, iterations) in [(37, 3, 4), (1, 1, 1), (256, 70, 20)] {
        let comb = op("DSV4_HC_COMB", [floats([24, tokens]), floats([3]), floats([24])]);
        suite.add(comb.floats(0, [1e-6]).ints(1, [iterations]));
        let (streams, weights) = (floats([n, 4, tokens]), floats([4, tokens]));
        suite.add(op("DSV4_HC_PRE", [streams, weights.padded()]).floats(0, [1.0]));
        suite.add(op("DSV4_HC_PRE", [streams, streams]).floats(0, [0.25]).ints(1, [1]));
        let post = op("DSV4_HC_POST", [floats([n, tokens]), streams, weights.padded()]);
        suite.add(post.clone().with(3, floats([4, 4, tokens])));
        suite.add(post);
    }
}
