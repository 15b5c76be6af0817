//! Runs of nodes in language models: fused, they leave what the nodes leave one by one, in all that is read later.

use crate::harness::tiers;
use crate::nodes::{assert_close, contents, node, noise, shaped, swapped, tensor};
use ggml_fat_engine::{Engine, NoHost, Node, Pool, PoolOptions, Tensor};
use ggml_fat_formats::DType::{F16, F32, I32};

/// Nodes in fresh memory, and the tensors that are read later.
type Graph = (Vec<Node>, Vec<Tensor>);

/// Asserts that `pattern` takes all the nodes, but not if their results are wanted.
#[track_caller]
fn check(pattern: &str, graph: &dyn Fn() -> Graph) {
    for kernels in tiers() {
        let run = |fused: bool, threads: usize| {
            let (mut nodes, kept) = graph();
            for node in nodes.iter_mut().filter(|_| !fused) {
                (node.consumes, node.readers) = (false, 0);
            }
            let pool = Pool::uncapped(PoolOptions { threads, poll: 0, ..PoolOptions::default() });
            let mut engine = Engine::new(kernels);
            engine.compute(&nodes, &pool, threads, &NoHost).unwrap();
            let stages = engine.plan().stages();
            assert_eq!(stages.iter().any(|stage| stage.name() == pattern), fused, "{}", engine.plan());
            assert!(!fused || stages.len() == 1, "{}", engine.plan());
            let floats = |tensor: &Tensor| {
                let mut floats = vec![0.0; tensor.len()];
                tensor.dtype.dequantize(&contents(tensor), &mut floats);
                floats
            };
            kept.iter().map(floats).collect::<Vec<_>>()
        };
        let (expected, found) = (run(false, 1), run(true, 1));
        found.iter().zip(&expected).for_each(|(found, expected)| assert_close(found, expected));
        assert!(run(true, 5) == found, "the result depends on the threads");
    }
}

fn read_by(readers: usize, mut node: Node) -> Node {
    node.readers = readers as u8;
    node
}

fn consuming(mut node: Node) -> Node {
    node.consumes = true;
    node
}

/// Contiguous floats of a tensor, from some element on.
fn at(tensor: &Tensor, first: usize, ne: [usize; 4]) -> Tensor {
    tensor.view(4 * first, F32, ne, Tensor::packed_strides(F32, ne)).unwrap()
}

/// Floats between two bounds.
fn between(low: f32, high: f32, shape: &[usize]) -> Tensor {
    let values = contents::<f32>(&noise(9, shape)).into_iter().map(|x| low + x.midpoint(1.0) * (high - low));
    tensor(F32, shape, &values.collect::<Vec<_>>())
}

/// Two sequences take their states from `slots` of a cache, and leave them in slots 1 and 2.
fn recurrence(op: &str, tokens: usize, slots: [i32; 2]) -> Graph {
    let (size, heads) = (32, 3);
    let (state, outputs) = (size * size * heads, size * heads * tokens * 2);
    let (cache, slots, gathered) = (noise(1, &[state, 4]), tensor(I32, &[2], &slots), noise(0, &[state, 2]));
    let each = |low, high, len| between(low, high, &[len, heads, tokens, 2]);
    let (x, small, decay) = (noise(2, &[size, heads, tokens, 2]), each(-0.2, 0.2, size), each(0.5, 1.0, size));
    let flat = |x: Tensor| shaped(&x, [size, heads, 2 * tokens, 1]);
    let (params, sources): (&[i32], _) = match op {
        "GATED_DELTA_NET" => {
            (&[1], vec![x, small, x, each(-1.0, 0.0, 1), each(0.0, 1.0, 1), shaped(&gathered, [size, size, heads, 2])])
        }
        "SSM_SCAN" => {
            let (steps, rates) = (noise(3, &[heads, tokens, 2]), between(-2.0, -0.1, &[1, heads]));
            (&[1], vec![shaped(&cache, [size, size, heads, 4]), x, steps, rates, small, decay, slots])
        }
        "RWKV_WKV6" => (&[], vec![flat(small), flat(x), flat(x), noise(3, &[size, heads]), flat(decay), gathered]),
        _ => (&[], [x, decay, small, x, small, small].map(flat).into_iter().chain([gathered]).collect()),
    };
    let (dst, to) = (noise(0, &[outputs + 2 * state]), at(&cache, state, [state, 2, 1, 1]));
    let nodes = [
        read_by(1, node("GET_ROWS", &[], gathered, &[cache, slots])),
        read_by(1, node(op, params, dst, &sources)),
        node("CPY", &[], to, &[at(&dst, outputs, [2 * state, 1, 1, 1]), to]),
    ];
    (nodes[usize::from(op == "SSM_SCAN")..].to_vec(), vec![at(&dst, 0, [outputs, 1, 1, 1]), cache])
}

#[test]
fn a_state_is_updated_in_the_cache_wherever_it_came_from() {
    for op in ["GATED_DELTA_NET", "SSM_SCAN", "RWKV_WKV6", "RWKV_WKV7"] {
        for (tokens, slots) in [(1, [1, 2]), (5, [1, 2]), (1, [3, 0]), (1, [2, 1]), (5, [1, 1])] {
            check("recurrence", &|| recurrence(op, tokens, slots));
        }
    }
}

#[test]
fn a_short_convolution_keeps_its_history_and_may_overwrite_its_input() {
    for (taps, channels, tokens, shift) in
        [(4, 200, 1, 0), (4, 70, 9, 0), (3, 600, 4, 0), (4, 130, 6, 50), (5, 33, 2, 9999)]
    {
        check("short convolution", &|| {
            let (history, memory) = (noise(1, &[taps - 1, channels, 2]), noise(2, &[20_000]));
            let [x, dst] = [0, shift].map(|first| at(&memory, first, [channels, tokens, 2, 1]));
            let (joined, sums) = (noise(0, &[taps - 1 + tokens, channels, 2]), noise(0, &dst.ne));
            let (kept, cleared) = ([3, 4].map(|seed| noise(seed, &[(taps - 1) * channels, 2])), noise(5, &[8]));
            let store = |time: usize, to| {
                node("CPY", &[], to, &[joined.view(4 * time, F32, history.ne, joined.nb).unwrap(), to])
            };
            let nodes = vec![
                read_by(4, node("CONCAT", &[], joined, &[history, swapped(x, 0, 1)])),
                store(tokens - 1, kept[0]),
                store(tokens, kept[1]),
                node("SCALE", &[0, 1.0_f32.to_bits() as i32], cleared, &[cleared]),
                node("SSM_CONV", &[], sums, &[joined, noise(6, &[taps, channels])]),
                consuming(node("ADD", &[], sums, &[sums, noise(7, &[channels])])),
                consuming(node("SILU", &[], dst, &[sums])),
            ];
            (nodes, vec![dst, kept[0], kept[1], cleared])
        });
    }
}

#[test]
fn experts_are_weighted_and_summed_at_once() {
    for (len, experts, tokens, in_place) in [(70, 2, 3, true), (2100, 5, 4, true), (70, 4, 33, false)] {
        check("weighted sum", &|| {
            let x = noise(1, &[len, experts, tokens]);
            // A product that is not in place frees its source for the sum.
            let (all, sum) = if in_place {
                (x, noise(0, &[len, tokens]))
            } else {
                (noise(0, &x.ne), at(&x, 8, [len, tokens, 1, 1]))
            };
            let expert = |index: usize| all.view(index * all.nb[1], F32, sum.ne, [4, all.nb[2], 0, 0]).unwrap();
            let product = read_by(experts - 1, node("MUL", &[], all, &[x, noise(2, &[1, experts, tokens])]));
            let add =
                |index| consuming(node("ADD", &[], sum, &[if index == 1 { expert(0) } else { sum }, expert(index)]));
            ([product].into_iter().chain((1..experts).map(add)).collect(), vec![sum])
        });
    }
}

#[test]
fn tokens_are_mixed_without_being_repeated() {
    check("mixed", &|| {
        let all = noise(0, &[70, 9, 1, 6]);
        let nodes = vec![
            node("REPEAT", &[], all, &[noise(1, &[70, 9])]),
            consuming(node("MUL", &[], all, &[all, noise(2, &[70, 1, 1, 6])])),
            consuming(node("ADD", &[], all, &[all, noise(3, &[70, 9])])),
        ];
        (nodes, vec![all])
    });
}

#[test]
fn padding_goes_straight_to_halves() {
    for (heads, before) in [(3, 0), (1, 2), (40, 1)] {
        check("padded", &|| {
            let (padded, halves) =
                (noise(0, &[32, heads, 40]), tensor(F16, &[32, 40, heads], &vec![0x3c00_u16; 1280 * heads]));
            let nodes = vec![
                node("PAD", &[0, 0, 0, 0, before, 33 - before], padded, &[noise(1, &[32, heads, 7])]),
                consuming(node("CPY", &[], halves, &[swapped(padded, 1, 2), halves])),
            ];
            (nodes, vec![halves])
        });
    }
}
