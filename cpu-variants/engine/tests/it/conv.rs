//! `CONV_2D` and `CONV_3D`, by each method.

use crate::harness::{check, compute, inputs, tiers};
use ggml_fat_engine::Error;
use ggml_fat_reference::DType::{self, F16, F32};
use ggml_fat_reference::{Case, Operand};

/// Nothing is rounded below `f32`, so the limit is far tighter than upstream's.
const LIMIT: f64 = 1e-10;

/// Each axis is `[input, taps, stride, padding, dilation]`.
fn conv<const N: usize>(dtype: DType, axes: [[usize; 5]; N], [channels, filters, batches]: [usize; 3]) -> Case {
    let shape = |size: fn([usize; 5]) -> usize, inner: usize, outer: usize| {
        let [x, y] = [size(axes[0]), size(axes[1])];
        axes.get(2).map_or([x, y, inner, outer], |&z| [x, y, size(z), inner * outer])
    };
    let output = |[input, taps, stride, padding, dilation]: [usize; 5]| {
        (input + 2 * padding - dilation * (taps - 1) - 1) / stride + 1
    };
    let mut case = Case::new(&format!("CONV_{N}D"), Operand::contiguous(F32, shape(output, filters, batches)));
    case.src[0] = Some(Operand::contiguous(dtype, shape(|axis| axis[1], channels, filters)));
    case.src[1] = Some(Operand::contiguous(F32, shape(|axis| axis[0], channels, batches)));
    let counts = [channels, batches, filters].into_iter().filter(|_| N == 3);
    let params = (2..5).flat_map(|kind| axes.map(|axis| axis[kind])).chain(counts);
    case.params.iter_mut().zip(params).for_each(|(to, param)| *to = param as i32);
    case
}

fn check_seeded(case: &Case) {
    check(case, &inputs(case), LIMIT);
}

#[test]
fn takes_any_stride_padding_and_dilation() {
    for x in [[19, 3, 1, 1, 1], [19, 1, 1, 0, 1], [40, 2, 3, 5, 2], [1, 3, 1, 1, 1], [33, 11, 1, 0, 3]] {
        for y in [[13, 3, 1, 1, 1], [9, 2, 2, 3, 4]] {
            check_seeded(&conv(F32, [x, y], [3, 5, 2]));
        }
    }
}

#[test]
fn sums_over_many_channels_for_many_filters() {
    check_seeded(&conv(F16, [[9, 3, 2, 1, 1]; 2], [83, 261, 1]));
    check_seeded(&conv(F16, [[8, 3, 1, 1, 1], [4, 3, 1, 1, 1]], [1100, 5, 2]));
    check_seeded(&conv(F16, [[19, 3, 2, 1, 1]; 2], [83, 261, 1]));
    check_seeded(&conv(F16, [[32, 16, 16, 0, 1]; 2], [3, 9, 1]));
}

#[test]
fn three_by_three_filters_work_at_every_edge_of_a_block() {
    for (width, height, padding, counts) in
        [(8, 9, 1, [131, 53, 2]), (11, 13, 0, [16, 32, 1]), (3, 2, 5, [17, 33, 1]), (127, 38, 1, [16, 32, 1])]
    {
        check_seeded(&conv(F16, [width, height].map(|len| [len, 3, 1, padding, 1]), counts));
    }
}

#[test]
fn the_image_may_have_its_channels_innermost() {
    let mut case = conv(F32, [[10, 3, 1, 1, 1]; 2], [16, 32, 2]);
    case.src[1].as_mut().unwrap().nb = [64, 640, 4, 6400];
    check_seeded(&case);
}

#[test]
fn convolves_volumes() {
    check_seeded(&conv(F16, [[11, 3, 1, 1, 1], [7, 2, 2, 0, 1], [6, 3, 1, 2, 2]], [9, 5, 2]));
    check_seeded(&conv(F32, [[8, 3, 1, 1, 1], [8, 3, 1, 1, 1], [1, 1, 1, 0, 1]], [16, 32, 2]));
}

#[test]
fn a_filter_with_no_taps_gives_zeros() {
    let mut case = conv(F32, [[2, 1, 1, 0, 1]; 2], [1, 1, 1]);
    (case.src[0], case.dst) = (Some(Operand::contiguous(F32, [0, 1, 1, 1])), Operand::contiguous(F32, [3, 2, 1, 1]));
    assert_eq!(compute(&case, &[vec![], vec![0x3f; 16]], tiers()[0], 1), Ok(vec![0; 24]));
}

#[test]
fn refuses_a_result_of_another_size() {
    let mut case = conv(F32, [[8, 3, 1, 1, 1]; 2], [2, 2, 1]);
    let inputs = inputs(&case);
    case.params[0] = 2;
    assert!(matches!(compute(&case, &inputs, tiers()[0], 1), Err(Error::Unsupported(need)) if need.contains("size")));
}
