//! Translating nodes.

use super::mock::{self, EXTENSION, FORK, HOSTS_BYTE, NEWEST, OLDEST, QUARTERS};
use super::session::{F32, I32, Session, floats, leaf, log, node, noise, unary};
use crate::ggml::types::status::{ALLOC_FAILED, FAILED, SUCCESS};

#[test]
fn what_is_unknown_is_refused_by_name_once_and_never_computed() {
    let session = Session::new(NEWEST);
    let (x, odd) = (noise([4, 1, 1, 1]), leaf(QUARTERS, [4, 1, 1, 1], &[0_i8; 4]));
    let (with_parameter, extension) = (node(c"SQR", x.ne, &[x]), node(c"CUSTOM", x.ne, &[x]));
    (with_parameter.params[9], extension.params[0]) = (1, EXTENSION);
    for (node, name, cause) in [
        (node(c"WARP", x.ne, &[x]), "WARP", "the operator is unknown"),
        (unary(c"WOBBLE", x), "WOBBLE", "the operator is unknown"),
        (node(c"ADD", x.ne, &[x, x, x]), "ADD", "source 2 is unknown"),
        (node(c"ADD", x.ne, &[odd, x]), "ADD", "type quarters is unknown"),
        (with_parameter, "SQR", "parameter 9 is unknown"),
        (extension, "CUSTOM", "it is an extension, which the application must compute"),
    ] {
        assert!(!session.supports(node) && !session.supports(node));
        assert_eq!(session.compute(&[node]), FAILED);
        let failure = format!("cannot compute {name} for tensor 'it's\tme': {cause}");
        assert_eq!(log(), [format!("{name} is not supported: {cause}"), failure]);
        assert_eq!(floats(node), [0.0; 4]);
    }
    assert!(session.supports(mock::tensor(c"VIEW", QUARTERS, x.ne, &[odd, x])));
}

#[test]
fn a_failure_names_its_own_node() {
    let session = Session::new(NEWEST);
    let table = unary(c"NEG", noise([2, 2, 1, 1]));
    let rows = node(c"GET_ROWS", [2, 1, 1, 1], &[table, leaf(I32, [1; 4], &[2])]);
    assert_eq!(session.compute(&[node(c"VIEW", [1; 4], &[]), table, rows, unary(c"RELU", rows)]), FAILED);
    assert_eq!(log(), ["cannot compute GET_ROWS for tensor 'it's\tme': index 2 is outside 0..2"]);
}

#[test]
fn weights_of_a_newer_type_are_decoded_by_the_host() {
    let session = Session::new(NEWEST);
    let bytes = [4_i8, 8, -4, 2, 12, 0, 1, 3];
    let (matrix, experts) = (leaf(QUARTERS, [2, 4, 1, 1], &bytes), leaf(QUARTERS, [2, 2, 2, 1], &bytes));
    let input = unary(c"NEG", leaf(F32, [2, 1, 1, 1], &[-1_f32, -2.0]));
    let product = node(c"MUL_MAT", [4, 1, 1, 1], &[matrix, input]);
    let routed = node(c"MUL_MAT_ID", [2, 1, 1, 1], &[experts, input, leaf(I32, [1; 4], &[1])]);
    let rows = node(c"GET_ROWS", [2, 2, 1, 1], &[matrix, leaf(I32, [2, 1, 1, 1], &[3, 1])]);
    assert!(session.supports(product) && session.supports(routed) && session.supports(rows));
    assert_eq!(session.compute(&[input, product, routed, rows]), SUCCESS);
    assert_eq!(floats(product), [5.0, 0.0, 3.0, 1.75]);
    assert_eq!(floats(routed), [3.0, 1.75]);
    assert_eq!(floats(rows), [0.25, 0.75, -1.0, 0.5]);
    assert_eq!(session.compute(&[node(c"GET_ROWS", [2, 1, 1, 1], &[matrix, leaf(I32, [1; 4], &[-1])])]), FAILED);
}

#[test]
fn a_failed_allocation_is_a_status_and_a_log_line() {
    let session = Session::new(NEWEST);
    // As floats these weights exceed any address space, so neither they nor the result are ever touched.
    let weights = mock::tensor(c"NONE", QUARTERS, [1 << 33, 1 << 20, 1, 1], &[]);
    weights.data = std::ptr::dangling_mut();
    let rows = mock::tensor(c"GET_ROWS", F32, [1 << 33, 1, 1, 1], &[weights, leaf(I32, [1; 4], &[0])]);
    (rows.data, rows.flags) = (std::ptr::dangling_mut(), crate::ggml::types::Tensor::COMPUTE);
    assert_eq!(session.compute(&[rows]), ALLOC_FAILED);
    assert!(log()[0].contains("cannot allocate"));
}

#[test]
fn searched_types_are_written_by_the_hosts_quantiser() {
    const Q4_K: u32 = 12;
    let (session, mut bytes) = (Session::new(OLDEST), [0_u8; 144]);
    let target = mock::tensor(c"NONE", Q4_K, [256, 1, 1, 1], &[]);
    target.data = bytes.as_mut_ptr().cast();
    let copy = mock::tensor(c"CPY", Q4_K, target.ne, &[noise(target.ne), target]);
    copy.data = target.data;
    assert_eq!(session.compute(&[copy]), SUCCESS);
    assert_eq!(bytes, [HOSTS_BYTE; 144]);
}

#[test]
fn an_old_scan_keeps_one_snapshot() {
    let session = Session::new(OLDEST);
    let (state, x, steps, decay, b) = ([4, 2, 2, 1], [2, 2, 3, 1], [2, 3, 1, 1], [1, 2, 1, 1], [4, 1, 3, 1]);
    let sources = [noise(state), noise(x), noise(steps), noise(decay), noise(b), noise(b), leaf(I32, [1; 4], &[0])];
    let [old, new] = [0, 1].map(|snapshots| {
        let scan = node(c"SSM_SCAN", [12 + 16, 1, 1, 1], &sources);
        scan.params[0] = snapshots;
        assert_eq!(session.compute(&[scan]), SUCCESS, "{:?}", log());
        floats(scan)
    });
    assert!(old == new && !old.contains(&0.0));
}

#[test]
fn old_delta_nets_get_their_state_read_and_their_snapshots_ordered() {
    let session = Session::new(OLDEST);
    let (size, heads, tokens, sequences) = (4, 2, 3, 2);
    let (vectors, gates) = (noise([size, heads, tokens, sequences]), noise([1, heads, tokens, sequences]));
    let (state, each) = (noise([size, size, heads, sequences]), size * size * heads);
    let run = |state, snapshots: i64, parameter| {
        let ne = [size * heads, (tokens + snapshots * size) * sequences, 1, 1];
        let net = node(c"GATED_DELTA_NET", ne, &[vectors, vectors, vectors, gates, gates, state]);
        net.params[0] = parameter;
        assert_eq!(session.compute(&[net]), SUCCESS, "{:?}", log());
        let mut scores = floats(net);
        let states = scores.split_off((size * heads * tokens * sequences) as usize);
        (scores, states.chunks((each * sequences) as usize).map(<[f32]>::to_vec).collect::<Vec<_>>())
    };
    assert_eq!(run(leaf(F32, [each, sequences, 1, 1], &floats(state)), 1, 0), run(state, 1, 1));
    for snapshots in [2, 3, 4] {
        // Only each sequence's first slot is read.
        let pad = |first: &[f32]| [first, &vec![f32::NAN; (each * (snapshots - 1)) as usize]].concat();
        let padded: Vec<f32> = floats(state).chunks(each as usize).flat_map(pad).collect();
        let (scores, mut states) = run(state, snapshots, snapshots as i32);
        states.reverse();
        assert_eq!(run(leaf(F32, [each, snapshots, sequences, 1], &padded), snapshots, 0), (scores, states));
    }
}

#[test]
fn only_the_diffusion_fork_has_scaled_int8_products() {
    const I8: u32 = 24;
    let weights = leaf(I8, [4, 2, 1, 1], &[1_i8, 2, 3, 4, -1, 0, 0, 1]);
    let input = leaf(F32, [4, 1, 1, 1], &[127_f32, 1.0, 2.0, -3.0]);
    let (scales, bias) = (leaf(F32, [2, 1, 1, 1], &[0.5_f32, 2.0]), leaf(F32, [2, 1, 1, 1], &[10_f32, 20.0]));
    let product = node(c"MUL_MAT", [2, 1, 1, 1], &[weights, input, scales, bias]);
    assert!(!Session::new(OLDEST).supports(product));
    assert_eq!(Session::new(FORK).compute(&[product]), SUCCESS, "{:?}", log());
    assert_eq!(floats(product), [71.5, -240.0]);
}
