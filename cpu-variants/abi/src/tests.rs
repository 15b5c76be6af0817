//! The three exported functions, in a process that has no ggml.

use crate::{Api, Compiled, Variant};
use ggml_fat_sys::api::{MAX_SOURCES, Node, Status, Tensor, VERSION, status};
use ggml_fat_tiers::Token;
#[cfg(target_arch = "aarch64")]
use ggml_fat_tiers::table::Armv86 as Widest;
use ggml_fat_tiers::table::Baseline;
#[cfg(target_arch = "x86_64")]
use ggml_fat_tiers::table::Zen4 as Widest;
use std::ffi::CStr;
use std::ptr;

const BASELINE: Variant = Variant(const { &Compiled::of::<Baseline>() });

fn api() -> &'static Api {
    // SAFETY: the table is static.
    unsafe { BASELINE.api(VERSION).as_ref() }.unwrap()
}

fn vector<T>(dtype: u32, values: &mut [T]) -> Tensor {
    let size = size_of_val(values);
    Tensor {
        data: values.as_mut_ptr().cast(),
        size,
        dtype,
        ne: [values.len() as i64, 1, 1, 1],
        nb: [4, size, size, size],
    }
}

fn node(op: &CStr, dst: Tensor, sources: &[Tensor]) -> Node {
    let src: [_; MAX_SOURCES] = std::array::from_fn(|index| sources.get(index).map_or(ptr::null(), ptr::from_ref));
    Node { op: op.as_ptr(), params: [0; 16], dst, src }
}

fn compute(nodes: &[Node]) -> (Status, String) {
    let api = api();
    // SAFETY: the nodes' tensors are alive, and the text is copied before the context is freed.
    unsafe {
        let context = (api.context_new)(0);
        let status = (api.compute)(context, nodes.as_ptr(), nodes.len());
        let error = CStr::from_ptr((api.last_error)(context)).to_string_lossy().into_owned();
        (api.context_free)(context);
        (status, error)
    }
}

#[test]
fn with_no_ggml_the_cpu_alone_decides_and_there_is_no_backend() {
    // A score needs no kernels, which would take long to compile.
    let widest = Variant(&Compiled { tier: Widest::TIER, kernels: || None, mark: "" });
    assert_eq!(BASELINE.score(), 1);
    assert_eq!(widest.score() > 0, Widest::detect().is_some());
    assert!(BASELINE.init().is_null());
    assert!(BASELINE.api(VERSION + 1).is_null());
}

#[test]
fn the_table_names_its_tier_operators_and_types() {
    let api = api();
    // SAFETY: the names are static, or null.
    let name = |name: *const std::ffi::c_char| (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    // SAFETY: any number may be asked about.
    let (operators, types): (Vec<_>, _) = unsafe {
        ((0..).map_while(|index| name((api.op_name)(index))).collect(), [12, 4].map(|n| name((api.type_name)(n))))
    };
    assert_eq!(
        (name(api.tier).map(CStr::to_bytes), types),
        (Some(Baseline::TIER.name.as_bytes()), [Some(c"q4_K"), None])
    );
    assert!(operators.contains(&c"MUL_MAT") && operators.contains(&c"SWIGLU"));
}

#[test]
fn nodes_run_in_order_up_to_the_first_that_fails() {
    let (mut input, mut output) = ([1_f32, -2.0], [0_f32; 2]);
    let (a, b) = ([vector(0, &mut input)], [vector(0, &mut output)]);
    let nodes = [node(c"NEG", b[0], &a), node(c"SQR", b[0], &b), node(c"WARP", b[0], &b), node(c"NEG", b[0], &b)];
    assert_eq!(compute(&nodes), (status::UNSUPPORTED, "node 2: operator WARP is unknown".into()));
    assert_eq!(output, [1.0, 4.0]);
}

#[test]
fn bad_nodes_are_refused_with_their_cause() {
    let (mut input, mut output, mut indices) = ([1_f32, 2.0], [0_f32; 2], [5_i32]);
    let (a, dst, index) = (vector(0, &mut input), vector(0, &mut output), vector(26, &mut indices));
    for (op, sources, status, cause) in [
        (
            c"NEG",
            vec![Tensor { size: 7, ..a }],
            status::INVALID,
            "source 0: the view spans 8 bytes, and its buffer has 7",
        ),
        (c"NEG", vec![Tensor { data: ptr::null_mut(), ..a }], status::INVALID, "a tensor has no data"),
        (c"NEG", vec![Tensor { dtype: 99, ..a }], status::UNSUPPORTED, "type 99 is unknown"),
        (c"NEG", vec![Tensor { ne: [-2, 1, 1, 1], ..a }], status::UNSUPPORTED, "not negative"),
        (c"NEG", vec![a, a], status::UNSUPPORTED, "source 1 is unknown"),
        (c"GET_ROWS", vec![a, index], status::INVALID, "index 5 is outside 0..1"),
    ] {
        let (found, error) = compute(&[node(op, dst, &sources)]);
        assert!(found == status && error.ends_with(cause), "{found}, {error}");
    }
    assert_eq!(output, [0.0; 2]);
}

#[test]
fn null_pointers_are_refused() {
    let api = api();
    // SAFETY: each of these accepts null.
    unsafe {
        let context = (api.context_new)(1);
        assert_eq!((api.compute)(ptr::null_mut(), ptr::null(), 0), status::INVALID);
        assert_eq!((api.compute)(context, ptr::null(), 1), status::INVALID);
        assert_eq!((api.supports)(context, ptr::null()), status::INVALID);
        (api.context_free)(context);
        (api.context_free)(ptr::null_mut());
    }
}
