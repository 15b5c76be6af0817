//! Operations that hosts spell out: fused, they give what the nodes give one by one.

use crate::harness::tiers;
use crate::nodes::{assert_close, contents, float, node, noise, shaped, swapped};
use ggml_fat_engine::{Engine, NoHost, Node, Pool, PoolOptions, Tensor};
use ggml_fat_formats::DType::F32;

/// Makes a graph in fresh memory. It may give the last result the memory of a source, as ggml's allocator does.
type Graph<'a> = &'a dyn Fn(bool) -> Vec<Node>;

/// The last result, the first, and each stage's pattern and length.
fn run(
    mut nodes: Vec<Node>,
    consumes: impl Fn(usize) -> bool,
    threads: usize,
) -> ([Vec<f32>; 2], Vec<(&'static str, usize)>) {
    nodes.iter_mut().enumerate().skip(1).for_each(|(index, node)| node.consumes = consumes(index));
    let pool = Pool::uncapped(PoolOptions { threads, poll: 0, ..PoolOptions::default() });
    let mut engine = Engine::new(tiers().pop().unwrap());
    engine.compute(&nodes, &pool, threads, &NoHost).unwrap();
    let stages = engine.plan().stages().iter().map(|stage| (stage.name(), stage.nodes.len())).collect();
    ([nodes.len() - 1, 0].map(|index| contents(&nodes[index].dst)), stages)
}

/// `pattern` takes the first `len` nodes, and stops at any result that is wanted elsewhere.
#[track_caller]
fn check(graph: Graph, pattern: &str, len: usize) {
    let ([expected, _], _) = run(graph(false), |_| false, 1);
    for reuses in [false, true] {
        let ([last, _], stages) = run(graph(reuses), |_| true, 1);
        assert_eq!(stages[0], (pattern, len));
        assert_close(&last, &expected);
        assert_eq!(run(graph(reuses), |_| true, 3).0[0], last, "the result depends on the threads");
    }
    for wanted in 1..len {
        let ([last, _], stages) = run(graph(false), |index| index != wanted, 2);
        assert!(stages[0].0 != pattern || stages[0].1 <= wanted);
        assert_close(&last, &expected);
    }
}

/// The last third of the first result is as it was. What comes before may hold temporary tensors.
#[track_caller]
fn assert_mostly_unwritten(graph: &dyn Fn() -> Vec<Node>) {
    let (before, ([_, after], _)) = (contents::<f32>(&graph()[0].dst), run(graph(), |_| true, 1));
    assert!(after.ends_with(&before[before.len() * 2 / 3..]), "the first result was written");
}

/// The patches of `image`, and their product with the filters.
fn unfold(op: &str, params: &[i32], [filters, image]: [Tensor; 2], patches: [usize; 4]) -> Vec<Node> {
    let (patches, len) = (noise(0, &patches), patches[0]);
    let [rows, weights] = [patches, filters].map(|tensor| shaped(&tensor, [len, tensor.len() / len, 1, 1]));
    let product = noise(0, &[rows.ne[1], weights.ne[1]]);
    vec![node(op, params, patches, &[filters, image]), node("MUL_MAT", &[], product, &[rows, weights])]
}

#[test]
fn a_convolution_takes_its_scale_its_bias_and_a_residual() {
    for (side, taps, stride, channels, filters, batches) in
        [(13, 3, 1, 40, 35, 1), (4, 3, 1, 21, 19, 2), (23, 3, 2, 9, 5, 2), (11, 1, 1, 20, 9, 1)]
    {
        let graph = |reuses: bool| {
            let (image, out) = (noise(1, &[side, side, channels, batches]), (side - 1) / stride + 1);
            let params = [stride, stride, taps / 2, taps / 2, 1, 1, 1].map(|param| param as i32);
            let sources = [noise(2, &[taps, taps, channels, filters]), image];
            let mut nodes = unfold("IM2COL", &params, sources, [taps * taps * channels, out, out, batches]);
            let product = swapped(shaped(&nodes[1].dst, [out, out, batches, filters]), 2, 3);
            let (dst, residual) =
                (if reuses { shaped(&image, product.ne) } else { noise(0, &product.ne) }, noise(4, &product.ne));
            nodes.extend([
                node("CONT", &[], dst, &[product]),
                node("SCALE", &[float(0.5)], dst, &[dst]),
                node("ADD", &[], dst, &[dst, noise(3, &[1, 1, filters])]),
                node("ADD", &[], if reuses { dst } else { residual }, &[residual, dst]),
            ]);
            nodes
        };
        check(&graph, "convolution", 6);
    }
}

/// As in a VAE, the host has put the product and the result side by side, where the image was.
#[test]
fn a_convolution_over_its_own_image_needs_no_memory_of_ours() {
    const PLANE: usize = 32 * 32;
    // The image, the product and the result start at these planes of one buffer.
    for (channels, filters, starts) in
        [(32, 32, [24, 0, 32]), (32, 32, [8, 32, 0]), (64, 32, [0, 0, 32]), (32, 32, [0, 32, 0])]
    {
        let graph = || {
            let buffer = noise(1, &[64 * PLANE]);
            let at = |index: usize, ne| {
                buffer.view(4 * PLANE * starts[index], F32, ne, Tensor::packed_strides(F32, ne)).unwrap()
            };
            let sources = [noise(2, &[3, 3, channels, filters]), at(0, [32, 32, channels, 1])];
            let mut nodes = unfold("IM2COL", &[1; 7], sources, [9 * channels, 32, 32, 1]);
            nodes[1].dst = at(1, nodes[1].dst.ne);
            nodes.push(node("CONT", &[], at(2, [32, 32, filters, 1]), &[at(1, [32, 32, filters, 1])]));
            nodes
        };
        let (mut nodes, mut engine) = (graph(), Engine::new(tiers().pop().unwrap()));
        (nodes[1].consumes, nodes[2].consumes) = (true, true);
        engine
            .compute(&nodes, &Pool::uncapped(PoolOptions { threads: 1, ..PoolOptions::default() }), 1, &NoHost)
            .unwrap();
        assert_close(&contents(&nodes[2].dst), &run(graph(), |_| false, 1).0[0]);
        assert_eq!(engine.temporary_bytes(), 0);
        assert_mostly_unwritten(&graph);
    }
}

#[test]
fn a_bias_along_the_rows_is_not_taken_for_the_filters() {
    let graph = |_| {
        let mut nodes =
            unfold("IM2COL", &[1, 1, 0, 0, 1, 1, 1], [noise(2, &[1, 1, 3, 9]), noise(1, &[9, 9, 3])], [3, 9, 9, 1]);
        let dst = shaped(&nodes[1].dst, [9, 9, 9, 1]);
        nodes.push(node("ADD", &[], dst, &[dst, noise(3, &[1, 9])]));
        nodes
    };
    check(&graph, "convolution", 2);
}

#[test]
fn lines_and_volumes_are_convolved_too() {
    check(
        &|_| unfold("IM2COL", &[2, 0, 1, 0, 1, 0, 0], [noise(2, &[3, 5, 7]), noise(1, &[99, 5])], [15, 50, 1, 1]),
        "convolution",
        2,
    );
    let volume = |_| {
        let sources = [noise(2, &[3, 3, 2, 4 * 5]), noise(1, &[7, 6, 4, 4 * 2])];
        let mut nodes = unfold("IM2COL_3D", &[1, 1, 1, 1, 1, 0, 1, 1, 1, 4], sources, [72, 7, 6, 3 * 2]);
        let product = swapped(shaped(&nodes[1].dst, [42, 3, 2, 5]), 2, 3);
        nodes.push(node("CONT", &[], noise(0, &product.ne), &[product]));
        nodes
    };
    check(&volume, "convolution", 3);
}

fn attention([len, queries, keys, heads, key_heads]: [usize; 5], mask: Option<Tensor>, reuses: bool) -> Vec<Node> {
    let (q, scores, out) =
        (noise(1, &[len, queries, heads]), noise(0, &[keys, queries, heads]), noise(0, &[len, queries, heads]));
    let joined = swapped(out, 1, 2);
    vec![
        node("MUL_MAT", &[], scores, &[noise(2, &[len, keys, key_heads]), q]),
        node("SCALE", &[float(0.3)], scores, &[scores]),
        node("SOFT_MAX", &[float(0.7)], scores, &[scores].into_iter().chain(mask).collect::<Vec<_>>()),
        node("MUL_MAT", &[], out, &[noise(3, &[keys, len, key_heads]), scores]),
        node("CONT", &[], if reuses { shaped(&q, joined.ne) } else { noise(0, &joined.ne) }, &[joined]),
    ]
}

#[test]
fn attention_writes_no_scores() {
    for shape in [[40, 70, 77, 4, 4], [9, 33, 200, 6, 2], [64, 100, 100, 1, 1]] {
        check(&|reuses| attention(shape, None, reuses), "attention", 5);
    }
    assert_mostly_unwritten(&|| attention([8, 100, 100, 1, 1], None, true));
}

#[test]
fn attention_with_a_mask_is_left_to_its_nodes() {
    let (_, stages) = run(attention([8, 40, 40, 2, 2], Some(noise(4, &[40, 40])), false), |_| true, 1);
    assert!(stages.iter().all(|&(name, _)| name != "attention"));
}

#[test]
fn a_group_norm_takes_its_weights_its_bias_and_silu() {
    for (side, len) in [(5, 4), (50, 3)] {
        let graph = |reuses: bool| {
            let (x, normal) = (noise(1, &[side, side, 10, 2]), noise(0, &[side, side, 10, 2]));
            let dst = if reuses { x } else { noise(0, &x.ne) };
            let nodes = [
                node("GROUP_NORM", &[4, float(1e-6)], normal, &[x]),
                node("MUL", &[], dst, &[normal, noise(2, &[1, 1, 10])]),
                node("ADD", &[], dst, &[dst, noise(3, &[1, 1, 10])]),
                node("SILU", &[], dst, &[dst]),
            ];
            nodes[..len].to_vec()
        };
        check(&graph, "group norm", len);
        assert_mostly_unwritten(&|| graph(false));
    }
}
