use crate::nodes::{compute, contents, float, node, noise, tensor};
use ggml_fat_engine::{Error, Node, Op, Tensor};
use ggml_fat_formats::DType;
use std::collections::HashSet;
use std::ffi::{c_int, c_void};
use std::sync::{Barrier, Mutex};

fn ints(shape: &[usize], values: &[i32]) -> Tensor {
    tensor(DType::I32, shape, values)
}

fn rope_params(mode: i32) -> [i32; 11] {
    [0, 64, mode, 0, 0, float(10000.0), float(1.0), 0, float(1.0), 0, 0]
}

#[test]
fn names_are_unique() {
    let mut names = HashSet::new();
    Op::all().for_each(|op| assert!(names.insert(op.name()), "{op:?} is listed twice"));
}

/// Nodes large enough to be shared among threads, whose result has the shape of source 0.
fn shape_keeping() -> Vec<Node> {
    const SHAPE: [usize; 3] = [70, 45, 33];
    let make = |name, params: &[i32], others: &[Tensor]| {
        node(name, params, noise(0, &SHAPE), &[&[noise(1, &SHAPE)], others].concat())
    };
    let positions = ints(&[33], &(100..133).collect::<Vec<_>>());
    vec![
        make("ADD", &[], &[noise(2, &[35, 1, 11])]),
        make("MUL", &[], &[noise(2, &[1, 1, 33])]),
        make("GELU", &[], &[]),
        make("SWIGLU", &[], &[noise(2, &SHAPE)]),
        make("NORM", &[float(1e-5)], &[]),
        make("RMS_NORM", &[float(1e-5)], &[]),
        make("GROUP_NORM", &[7, float(1e-5)], &[]),
        make("SOFT_MAX", &[float(0.5), float(8.0)], &[noise(2, &[70, 45])]),
        make("ROPE", &rope_params(0), &[positions]),
        make("ROPE", &rope_params(2), &[positions]),
        make("CUMSUM", &[], &[]),
        make("DIAG_MASK_INF", &[3], &[]),
        make("ACC", &[280, 0, 0, 8], &[noise(2, &[60, 900])]),
    ]
}

#[test]
fn results_do_not_depend_on_the_threads() {
    let (big, other) = (noise(1, &[301, 400]), noise(2, &[301, 400]));
    let ids = ints(&[400], &(0..400).map(|i| i * 7 % 50).collect::<Vec<_>>());
    let reducing = [
        node("SUM", &[], noise(0, &[1]), &[big]),
        node("CROSS_ENTROPY_LOSS", &[], noise(0, &[1]), &[big, other]),
        node("REPEAT_BACK", &[], noise(0, &[43, 20]), &[big]),
        node("GET_ROWS_BACK", &[], noise(0, &[301, 50]), &[big, ids]),
        node("OUT_PROD", &[], noise(0, &[301, 301]), &[big, other]),
    ];
    for node in shape_keeping().into_iter().chain(reducing) {
        let result = |threads| compute(&node, threads).map(|()| contents::<u32>(&node.dst)).unwrap();
        let alone = result(1);
        assert!([2, 3, 7].into_iter().all(|threads| result(threads) == alone), "{:?}", node.op);
    }
}

#[test]
fn results_are_the_same_in_place() {
    for mut node in shape_keeping() {
        compute(&node, 3).unwrap();
        let apart = contents::<u32>(&node.dst);
        node.dst = *node.source(0).unwrap();
        compute(&node, 3).unwrap();
        assert!(contents::<u32>(&node.dst) == apart, "{:?}", node.op);
    }
}

#[test]
fn short_rows_that_lie_apart_are_converted_in_order() {
    let (from, to) = (noise(1, &[32, 3, 70]), noise(2, &[32, 70, 3]));
    let permuted = from.view(0, DType::F32, to.ne, [4, from.nb[2], from.nb[1], from.nb[3]]).unwrap();
    for dtype in [DType::F16, DType::Q8_0] {
        let narrow = to.view(0, dtype, to.ne, Tensor::packed_strides(dtype, to.ne)).unwrap();
        compute(&node("CPY", &[], narrow, &[permuted, narrow]), 2).unwrap();
        let (values, mut expected) = (contents::<f32>(&from), vec![0; narrow.extent()]);
        let rows = (0..210).flat_map(|row| &values[32 * (row % 70 * 3 + row / 70)..][..32]);
        dtype.quantize(&rows.copied().collect::<Vec<_>>(), &mut expected);
        assert_eq!(contents::<u8>(&narrow), expected, "{dtype}");
    }
}

#[test]
fn a_copy_may_overlap_its_source() {
    let whole = tensor(DType::F32, &[6], &[0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0]);
    let four = |offset| whole.view(offset, DType::F32, [4, 1, 1, 1], whole.nb).unwrap();
    compute(&node("CPY", &[], four(8), &[four(0), four(8)]), 1).unwrap();
    assert_eq!(contents::<f32>(&whole), [0.0, 1.0, 0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn an_index_out_of_range_is_an_error_and_writes_nothing_outside() {
    for index in [3, -2, i32::MAX, i32::MIN] {
        let memory = noise(0, &[4, 9]);
        let before = contents::<f32>(&memory);
        let middle = |ne| memory.view(48, DType::F32, ne, Tensor::packed_strides(DType::F32, ne)).unwrap();
        let (row, table, id, one) = (noise(1, &[4]), noise(2, &[4, 3]), ints(&[1], &[index]), noise(3, &[1]));
        let nodes = [
            node("GET_ROWS", &[], middle([4, 1, 1, 1]), &[table, id]),
            node("ADD_ID", &[], middle([4, 1, 1, 1]), &[row, table, id]),
            node("SET_ROWS", &[], middle([4, 3, 1, 1]), &[row, id]),
            node("SET_ROWS", &[], middle([1, 3, 1, 1]), &[tensor(DType::F16, &[1], &[0x3c00_u16]), id]),
            node("GET_ROWS_BACK", &[], middle([4, 3, 1, 1]), &[row, id]),
            node("SSM_SCAN", &[1], middle([5, 1, 1, 1]), &[noise(4, &[4, 1, 1, 3]), one, one, one, row, row, id]),
        ];
        for node in nodes {
            assert_eq!(compute(&node, 2), Err(Error::OutOfRange { index: index.into(), len: 3 }), "{:?}", node.op);
            let after = contents::<f32>(&memory);
            assert!(after[..12] == before[..12] && after[24..] == before[24..], "{:?}", node.op);
        }
    }
}

#[test]
fn what_is_unknown_is_refused() {
    let (x, id) = (noise(1, &[64]), ints(&[1], &[0]));
    assert_eq!(node("ADD", &[], x, &[x, x, x]).check(), Err(Error::UnknownSource(2)));
    assert_eq!(node("ADD", &[], x, &[x]).check(), Err(Error::MissingSource(1)));
    assert_eq!(node("SCALE", &[0, 0, 1], x, &[x]).check(), Err(Error::UnknownParameter(2)));
    assert_eq!(node("SWIGLU_CLAMP", &[0, 0, 1], x, &[x, x]).check(), Err(Error::UnknownParameter(2)));
    for refused in [
        node("ROPE", &rope_params(4), x, &[x, id]),
        node("UPSCALE", &[3], x, &[x]),
        node("ADD", &[], x, &[x, noise(2, &[5])]),
        node("ACC", &[0, 0, 0, 4], x, &[x, x]),
    ] {
        assert!(matches!(refused.check(), Err(Error::Unsupported(_))), "{:?}", refused.op);
    }
}

#[test]
fn a_row_that_is_wholly_masked_becomes_zeros() {
    let (dst, mask) = (noise(0, &[5]), tensor(DType::F32, &[5], &[f32::NEG_INFINITY; 5]));
    compute(&node("SOFT_MAX", &[float(1.0)], dst, &[noise(1, &[5]), mask]), 1).unwrap();
    assert_eq!(contents::<f32>(&dst), [0.0; 5]);
}

#[test]
fn short_and_long_rows_are_sorted_alike_and_equal_values_keep_their_order() {
    let values = [0.0, -0.0, 1e-42, -1e-42, 1.5, -1.5, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    for (len, kinds, descending) in
        [(1, 8, 0), (70, 8, 0), (70, 8, 1), (70, 9, 0), (128, 8, 1), (128, 9, 1), (700, 8, 1)]
    {
        let x: Vec<_> = (0..len).map(|i| values[7 * i % kinds]).collect();
        let mut expected: Vec<_> = (0..len as i32).collect();
        expected.sort_by(|&a, &b| {
            let [a, b] = if descending == 1 { [b, a] } else { [a, b] }.map(|i| x[i as usize] + 0.0);
            a.total_cmp(&b)
        });
        assert_eq!(x.iter().any(|x| x.is_nan()), kinds == 9);
        let dst = ints(&[len], &vec![-1; len]);
        compute(&node("ARGSORT", &[descending], dst, &[tensor(DType::F32, &[len], &x)]), 1).unwrap();
        assert_eq!(contents::<i32>(&dst), expected);
    }
}

#[test]
fn rotation_stays_accurate_far_into_a_context() {
    let (x, dst) = (tensor(DType::F32, &[64], &[1.0_f32, 0.0].repeat(32)), noise(0, &[64]));
    compute(&node("ROPE", &rope_params(0), dst, &[x, ints(&[1], &[1_000_003])]), 1).unwrap();
    for (pair, got) in (0..).zip(contents::<[f32; 2]>(&dst)) {
        let (sin, cos) = (1_000_003.0 * 10000_f64.powf(f64::from(pair) / -32.0)).sin_cos();
        assert!((f64::from(got[0]) - cos).hypot(f64::from(got[1]) - sin) < 1e-6, "pair {pair} is {got:?}");
    }
}

#[test]
fn a_callback_gets_its_handles_and_its_tasks_run_at_once() {
    type Calls = (Barrier, Mutex<Vec<[usize; 5]>>);
    extern "C" fn callback(dst: *mut c_void, a: *mut c_void, b: *mut c_void, task: c_int, of: c_int, calls: &Calls) {
        calls.0.wait();
        let call = [dst.addr(), a.addr(), b.addr(), task as usize, of as usize];
        // Waiting for a lock happens in the standard library, where the thread sanitizer would not see it.
        while calls.1.try_lock().map(|mut calls| calls.push(call)).is_err() {}
    }
    let [mut dst, mut a, mut b] = [noise(0, &[1]); 3];
    for (asked, tasks) in [(-1, 3), (2, 2), (9, 3)] {
        let calls: Calls = (Barrier::new(tasks), Mutex::default());
        let addresses = [(callback as *const ()).expose_provenance(), 0, (&raw const calls).expose_provenance()];
        let mut params: [i32; 6] = bytemuck::cast(addresses);
        params[2] = asked;
        dst.origin = std::ptr::null_mut();
        assert_eq!(node("MAP_CUSTOM2", &params, dst, &[a, b]).check(), Err(Error::Unsupported("a ggml host")));
        [dst.origin, a.origin, b.origin] = [10, 20, 30].map(std::ptr::without_provenance_mut);
        compute(&node("MAP_CUSTOM2", &params, dst, &[a, b]), 3).unwrap();
        let mut calls = calls.1.into_inner().unwrap();
        calls.sort_unstable();
        assert_eq!(calls, (0..tasks).map(|task| [10, 20, 30, task, tasks]).collect::<Vec<_>>());
    }
}

#[test]
fn the_8_bit_product_rotates_quantises_and_scales() {
    const LEN: usize = 32;
    let bytes: Vec<i8> = (0..3 * LEN).map(|i| (i * 37 + 128) as i8).collect();
    let (weights, x) = (tensor(DType::I8, &[LEN, 3], &bytes), noise(1, &[LEN, 5]));
    let (scales, bias, dst) = (noise(2, &[3]), noise(3, &[3]), noise(0, &[3, 5]));
    let entry = |row: usize, column: usize| if row % 4 + column % 4 == 3 { -0.5 } else { 0.5 };
    let mut expected = Vec::new();
    for row in contents::<[f32; LEN]>(&x) {
        let term = |i: usize, j: usize| entry(i, j) * entry(i / 4, j / 4) * f64::from(row[i / 16 * 16 + j]);
        let rotated: Vec<f64> = (0..LEN).map(|i| (0..16).map(|j| term(i, j)).sum()).collect();
        let step = rotated.iter().fold(0.0, |max, x| x.abs().max(max)) / 127.0;
        for ((weights, scale), bias) in bytes.chunks(LEN).zip(contents::<f32>(&scales)).zip(contents::<f32>(&bias)) {
            let sum: f64 = weights.iter().zip(&rotated).map(|(&w, x)| f64::from(w) * (x / step).round()).sum();
            expected.push(sum * step * f64::from(scale) + f64::from(bias));
        }
    }
    let packed = tensor(DType::I8, &[LEN, 9], &[1_i8; 9 * LEN]);
    compute(&node("QUANTIZE_I8_CONVROT", &[16], packed, &[x]), 2).unwrap();
    assert_eq!(contents::<i8>(&packed)[5 * LEN..8 * LEN], [0; 3 * LEN]);
    for (params, input) in [([0, 0, 16, 0, 0], x), ([0, 0, 0, 0, 16], packed)] {
        compute(&node("MUL_MAT_I8", &params, dst, &[weights, input, scales, bias]), 2).unwrap();
        for (got, expected) in contents::<f32>(&dst).into_iter().zip(&expected) {
            assert!((f64::from(got) - expected).abs() <= 1e-6 * (1.0 + expected.abs()), "{got} is not {expected}");
        }
    }
}
