//! What a plan holds, when it is kept, and what each pattern computes.

use crate::harness::tiers;
use crate::nodes::{assert_close, compute, contents, float, node, noise, tensor};
use ggml_fat_engine::{Engine, Error, Failure, Host, NoHost, Node, Revision, Tensor};
use ggml_fat_formats::DType::{F16, F32, I32};
use ggml_fat_scaling::{Machine, Model, Shape, replay};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub const DENSE: Shape = Shape { layers: 2, width: 512, heads: [8, 4], inner: 1024, experts: None, vocabulary: 16 };
pub const EXPERT: Shape = Shape { inner: 768, experts: Some([16, 4]), ..DENSE };

fn engine() -> Engine {
    Engine::new(tiers().pop().unwrap())
}

fn run(engine: &mut Engine, nodes: &[Node], machine: &Machine) -> Result<(), Failure> {
    engine.load(nodes).and_then(|()| engine.run_on(machine, &NoHost))
}

/// Every byte that the nodes write.
fn results(nodes: &[Node]) -> Vec<Vec<u8>> {
    nodes.iter().map(|node| contents(&node.dst)).collect()
}

/// Q, K and V of a model with no norms on its heads, where V and K get the memory that Q had before its rotation.
fn projections(position: i32) -> Vec<Node> {
    let (x, memory, positions) = (noise(1, &[256]), noise(2, &[1024]), tensor(I32, &[1], &[position]));
    let at = |start: usize, ne: [usize; 4]| memory.view(4 * start, F32, ne, Tensor::packed_strides(F32, ne)).unwrap();
    let (flat, heads) = (|start, len| at(start, [len, 1, 1, 1]), |start, len: usize| at(start, [64, len / 64, 1, 1]));
    let (rope, cache) =
        ([0, 64, 0, 0, 0, float(1e4), float(1.0), 0, float(1.0)], || tensor(F16, &[128, 4], &[0_u16; 512]));
    vec![
        node("MUL_MAT", &[], flat(0, 512), &[noise(3, &[256, 512]), x]),
        node("ROPE", &rope, heads(512, 512), &[heads(0, 512), positions]),
        node("MUL_MAT", &[], flat(0, 128), &[noise(4, &[256, 128]), x]),
        node("MUL_MAT", &[], flat(128, 128), &[noise(5, &[256, 128]), x]),
        node("ROPE", &rope, heads(256, 128), &[heads(128, 128), positions]),
        node("SET_ROWS", &[], cache(), &[flat(256, 128), positions]),
        node("SET_ROWS", &[], cache(), &[flat(0, 128), positions]),
    ]
}

#[test]
fn a_layer_is_planned_as_few_stages() {
    let mut engine = engine();
    run(&mut engine, &Model::new(DENSE, 8).layers(1, 8)[..21], &Machine::new(1, 1)).unwrap();
    let plan = "prologue: RMS_NORM[512]\nprologue: MUL[512]\n\
        products: MUL_MAT[1024]/0 RMS_NORM[128,8]/1 MUL[128,8]/1 ROPE[128,8]/1 MUL_MAT[512]/0* MUL_MAT[512]/0* \
        RMS_NORM[128,4]/1* MUL[128,4]/1 ROPE[128,4]/1 SET_ROWS[512,8]/0 SET_ROWS[512,8]/0\n\
        node: FLASH_ATTN_EXT[128,8]\nproducts: MUL_MAT[512]/0 ADD[512]/0\nprologue: RMS_NORM[512]\nprologue: MUL[512]\n\
        products: MUL_MAT[1024]/0 MUL_MAT[1024]/0 SWIGLU[1024]/0*\n";
    assert_eq!(engine.plan().to_string(), plan);
}

#[test]
fn whole_layers_give_the_bits_of_their_nodes_on_any_machine() {
    for (shape, tokens) in [(DENSE, 1), (DENSE, 3), (DENSE, 70), (EXPERT, 1), (EXPERT, 2), (EXPERT, 20)] {
        let (model, mut engine) = (Model::new(shape, 200), engine());
        let nodes = model.layers(tokens, 200);
        nodes.chunks(1).try_for_each(|node| run(&mut engine, node, &Machine::new(1, 1))).unwrap();
        let expected = results(&nodes);
        assert!(contents::<f32>(&nodes.last().unwrap().dst).iter().all(|value| value.is_finite() && *value != 0.0));
        for [threads, homes] in [[3, 1], [96, 4]] {
            let nodes = model.layers(tokens, 200);
            run(&mut engine, &nodes, &Machine::new(threads, homes)).unwrap();
            assert!(results(&nodes) == expected, "{tokens} tokens on {threads} threads:\n{}", engine.plan());
        }
    }
}

#[test]
fn generation_is_one_walk_that_waits_five_times_a_layer_and_once_more_for_a_router() {
    for (shape, waits) in [(DENSE, 5), (EXPERT, 6)] {
        let (model, mut engine) = (Model::new(shape, 1600), engine());
        for (threads, keys) in [(2, 50), (16, 1600), (192, 400)] {
            let (nodes, machine) = (model.layers(1, keys), Machine::new(threads, 1));
            let jobs = machine.record(|| run(&mut engine, &nodes, &machine).unwrap());
            assert_eq!(replay(&jobs, &machine).waits, 2 * waits, "{threads} threads");
            assert_eq!(jobs.iter().filter(|job| job.ends_walk).count(), 1, "{threads} threads");
        }
    }
}

#[test]
fn a_node_reads_the_rows_that_were_placed_on_it_in_prompts_and_in_generation() {
    for shape in [DENSE, EXPERT] {
        let model = Model::new(Shape { width: 768, heads: [12, 6], inner: 768, ..shape }, 64);
        for [threads, homes] in [[6, 2], [12, 4]] {
            let (mut engine, machine) = (engine(), Machine::new(threads, homes));
            for tokens in [50, 1] {
                let mut jobs = machine.record(|| run(&mut engine, &model.layers(tokens, 64), &machine).unwrap());
                // Even cores take as long as their work is.
                for work in jobs.iter_mut().flat_map(|job| &mut job.tasks) {
                    work.time = work.bytes.iter().sum::<usize>() as f64;
                }
                let [all, far] = replay(&jobs, &machine).bytes;
                assert!(20 * far < all, "{far} of {all} bytes, for {tokens} tokens on {homes} nodes");
            }
        }
    }
}

#[test]
fn a_matrix_of_few_panels_is_still_read_on_its_own_nodes() {
    let (weights, x) = (noise(1, &[1024, 104]), noise(2, &[1024, 200]));
    let [alone, shared] = [(); 2].map(|()| [node("MUL_MAT", &[], noise(3, &[104, 200]), &[weights, x])]);
    run(&mut engine(), &alone, &Machine::new(1, 1)).unwrap();
    let machine = Machine::new(48, 4);
    let mut jobs = machine.record(|| run(&mut engine(), &shared, &machine).unwrap());
    jobs.iter_mut().flat_map(|job| &mut job.tasks).for_each(|work| work.time = 1e6);
    let [all, far] = replay(&jobs, &machine).bytes;
    assert!(20 * far < all, "{far} of {all} bytes");
    assert!(results(&shared) == results(&alone));
}

#[test]
fn a_result_that_takes_a_members_memory_goes_through_a_buffer() {
    let (mut engine, [alone, fused]) = (engine(), [projections(2), projections(2)]);
    alone.chunks(1).try_for_each(|node| run(&mut engine, node, &Machine::new(1, 1))).unwrap();
    run(&mut engine, &fused, &Machine::new(4, 1)).unwrap();
    let plan = "products: MUL_MAT[512]/0 ROPE[64,8]/1 MUL_MAT[128]/0* MUL_MAT[128]/0* ROPE[64,2]/1* \
        SET_ROWS[128,4]/0 SET_ROWS[128,4]/0\n";
    assert_eq!(engine.plan().to_string(), plan);
    assert!(results(&fused) == results(&alone));
}

#[test]
fn a_failure_in_a_stage_names_its_node_and_leaves_those_before_it_computed() {
    let (mut engine, machine, [alone, fused]) = (engine(), Machine::new(4, 1), [projections(4), projections(4)]);
    alone[..5].chunks(1).try_for_each(|node| run(&mut engine, node, &machine)).unwrap();
    assert_eq!(
        run(&mut engine, &fused, &machine),
        Err(Failure { node: 5, error: Error::OutOfRange { index: 4, len: 4 } })
    );
    assert!(results(&fused) == results(&alone));

    let mut refused = projections(4);
    refused[5].params[3] = 1;
    assert_eq!(run(&mut engine, &refused, &machine), Err(Failure { node: 5, error: Error::UnknownParameter(3) }));
    assert!(results(&refused) == results(&alone));
}

#[test]
fn a_failure_between_two_steps_names_its_node_and_ends_the_walk() {
    let graph = |row: i32| {
        let [first, second, picked, last] = [1, 2, 3, 4].map(|seed| noise(seed, &[256]));
        vec![
            node("MUL_MAT", &[], first, &[noise(5, &[256, 256]), noise(6, &[256])]),
            node("SOFT_MAX", &[float(1.0)], second, &[first]),
            node("GET_ROWS", &[], picked, &[second, tensor(I32, &[1], &[row])]),
            node("MUL_MAT", &[], last, &[noise(7, &[256, 256]), picked]),
        ]
    };
    let (mut engine, machine, [alone, failing]) = (engine(), Machine::new(4, 1), [graph(1), graph(1)]);
    let jobs = machine.record(|| run(&mut engine, &graph(0), &machine).unwrap());
    assert_eq!(jobs.iter().map(|job| job.ends_walk).collect::<Vec<_>>(), [false, true, false]);
    alone[..2].chunks(1).try_for_each(|node| run(&mut engine, node, &machine)).unwrap();
    assert_eq!(
        run(&mut engine, &failing, &machine),
        Err(Failure { node: 2, error: Error::OutOfRange { index: 1, len: 1 } })
    );
    assert!(results(&failing) == results(&alone));
}

#[test]
fn one_plan_serves_a_token_whichever_experts_it_names() {
    let (weights, x, ids) = (noise(1, &[256, 256, 5]), noise(2, &[256]), tensor(I32, &[3], &[0; 3]));
    let (mut engine, machine, dst) = (engine(), Machine::new(4, 1), noise(3, &[256, 3]));
    for (round, experts) in [[0, 1, 2], [4, 2, 3], [3, 3, 1], [2, -1, 2], [1, 4, 0]].into_iter().enumerate() {
        compute(&node("CPY", &[], ids, &[tensor(I32, &[3], &experts), ids]), 1).unwrap();
        run(&mut engine, &[node("MUL_MAT_ID", &[], dst, &[weights, x, ids])], &machine).unwrap();
        assert_eq!(engine.plan().revision() == Revision::Kept, round > 0);
        let (weights, x) = (contents::<f32>(&weights), contents::<f32>(&x));
        let row = |expert: i32, row: usize| {
            let row = usize::try_from(expert).map_or(&[][..], |expert| &weights[256 * (256 * expert + row)..]);
            row.iter().zip(&x).map(|(weight, x)| weight * x).sum()
        };
        assert_close(&contents(&dst), &(0..3 * 256).map(|at| row(experts[at / 256], at % 256)).collect::<Vec<f32>>());
    }
}

#[test]
fn the_host_is_asked_to_stop_after_each_step_and_its_prologue() {
    struct Patience(AtomicUsize);
    impl Host for Patience {
        fn aborted(&self) -> bool {
            self.0.fetch_sub(1, Relaxed) == 1
        }
    }
    let (mut engine, nodes) = (engine(), Model::new(DENSE, 8).layers(1, 8));
    engine.load(&nodes).unwrap();
    assert_eq!(
        engine.run_on(&Machine::new(2, 1), &Patience(2.into())),
        Err(Failure { node: 13, error: Error::Aborted })
    );
}

#[test]
fn a_plan_is_kept_while_a_cache_grows_and_not_when_its_stages_stop_holding() {
    let (model, mut engine, machine) = (Model::new(DENSE, 64), engine(), Machine::new(2, 1));
    let mut revise = |nodes: &[Node]| run(&mut engine, nodes, &machine).map(|()| engine.plan().revision()).unwrap();
    let mut nodes = model.layers(1, 33);
    assert_eq!([revise(&nodes), revise(&nodes)], [Revision::New, Revision::Kept]);
    // Each of these graphs also lies at other addresses.
    assert!((34..40).all(|keys| revise(&model.layers(1, keys)) == Revision::Checked));
    assert_eq!(revise(&nodes), Revision::Checked);
    nodes[0].params[0] = float(0.5);
    assert_eq!([revise(&nodes), revise(&nodes)], [Revision::Checked, Revision::Kept]);
    // K now reads another vector than Q does.
    nodes[7].set_source(1, noise(1, &[512]));
    assert_eq!([revise(&nodes), revise(&nodes[..4]), revise(&nodes)], [Revision::New; 3]);
}

#[test]
fn a_product_or_attention_of_no_token_is_passed_over() {
    let (none, cache) = (tensor::<f32>(F32, &[64, 0], &[]), noise(2, &[64, 8]));
    let (queries, mixed) = (tensor::<f32>(F32, &[64, 0, 1], &[]), tensor::<f32>(F32, &[64, 1, 0], &[]));
    let nodes = [
        node("MUL_MAT", &[], none, &[noise(1, &[64, 64]), none]),
        node("FLASH_ATTN_EXT", &[], mixed, &[queries, cache, cache]),
    ];
    assert_eq!(run(&mut engine(), &nodes, &Machine::new(4, 1)), Ok(()));
}

#[test]
fn graphs_that_take_turns_each_keep_their_plan() {
    let (mut engine, machine) = (engine(), Machine::new(2, 1));
    let layers = [1, 2, 3].map(|seed| {
        let weights = noise(seed, &[64, 32]).stored_as(ggml_fat_engine::Storage::Weights);
        [node("MUL_MAT", &[], noise(0, &[32]), &[weights, noise(4, &[64])])]
    });
    for expected in [Revision::New, Revision::Kept, Revision::Kept] {
        for nodes in &layers {
            run(&mut engine, nodes, &machine).unwrap();
            assert_eq!(engine.plan().revision(), expected);
        }
    }
}
