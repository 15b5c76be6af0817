//! Matrix products. With activations that quantising leaves as they are, any wrong code, scale or sum shows.

use crate::harness::{check, compute, inputs, tiers};
use ggml_fat_engine::Error;
use ggml_fat_reference::{Case, DType, Operand, Values};

/// What is left of the error: the rounding of `f32` sums, and of activations to 15 bits.
pub const EXACT: f64 = 1e-8;

fn weight_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| !dtype.is_integer() && *dtype != DType::F64)
}

pub fn bytes(values: impl Iterator<Item = f32>) -> Vec<u8> {
    values.flat_map(f32::to_le_bytes).collect()
}

/// Seeded inputs whose activations are whole steps. Each 32 have one that is 127 steps, and others too small to limit
/// the step. It varies, except for types that may take one step for a whole span.
pub fn exact_inputs(case: &Case) -> Vec<Vec<u8>> {
    let mut inputs = inputs(case);
    let sizes = if case.src[0].unwrap().dtype.block_len() < 256 { 3 } else { 1 };
    let steps = |i: usize| match (i % 32) ^ (i / 32 % 32) {
        0 => 127.0,
        1 => 0.0,
        _ => ((i * i * 31 + i / 7) % 35) as f32 - 17.0,
    };
    inputs[1] = bytes((0..inputs[1].len() / 4).map(|i| steps(i) / (64 << (i / 32 % sizes)) as f32));
    inputs
}

/// A depth of two spans and a part, where the type's blocks allow a part.
fn ragged_depth(dtype: DType) -> usize {
    if dtype.is_quantized() { 512 + dtype.block_len() } else { 512 + 37 }
}

#[test]
fn every_type_is_decoded_exactly_in_both_forms() {
    for dtype in weight_types() {
        // 23 columns take every width of tile, 37 rows end inside a panel and inside the last stream, and 101 by 39
        // make blocks of several panels. Two rows take the dot form at any width: 12 columns share their decoding, and
        // 13 are too many to. With 512 bits, up to 6 do.
        for (rows, columns) in [(37, 1), (7, 2), (5, 3), (3, 4), (3, 5), (9, 6), (37, 23), (101, 39), (2, 12), (2, 13)]
        {
            let case = Case::mul_mat(dtype, rows, columns, ragged_depth(dtype));
            check(&case, &exact_inputs(&case), EXACT);
        }
    }
}

#[test]
fn the_greatest_codes_do_not_overflow() {
    for dtype in weight_types().filter(|dtype| dtype.is_quantized()) {
        for (columns, sign) in [1, 5, 13].into_iter().flat_map(|columns| [(columns, 1.0), (columns, -1.0)]) {
            let mut case = Case::mul_mat(dtype, 24, columns, 256);
            case.values = Values::Extreme;
            let mut inputs = inputs(&case);
            // In two rows every code is the same, and at an end of its range.
            let row = dtype.row_bytes(256);
            for (index, level) in [1.0, -1.0].into_iter().enumerate() {
                dtype.quantize(&[level; 256], &mut inputs[0][index * row..][..row]);
            }
            inputs[1] = bytes((0..256 * columns).map(|_| sign * 127.0 / 128.0));
            check(&case, &inputs, EXACT);
        }
    }
}

#[test]
fn every_ternary_byte_is_decoded_at_every_place() {
    for dtype in [DType::TQ1_0, DType::TQ2_0] {
        for columns in [1, 2, 13] {
            let case = Case::mul_mat(dtype, 256, columns, 256);
            let (mut inputs, len) = (exact_inputs(&case), dtype.block_bytes());
            for (row, block) in inputs[0].chunks_mut(len).enumerate() {
                // The scale is the last two bytes.
                (0..len - 2).for_each(|at| block[at] = (row + 37 * at) as u8);
            }
            check(&case, &inputs, EXACT);
        }
    }
}

#[test]
fn every_float_byte_is_decoded_in_both_forms() {
    for dtype in [DType::F8_E4M3, DType::F8_E5M2] {
        for (columns, kernels) in [1, 30].into_iter().flat_map(|n| tiers().into_iter().map(move |tier| (n, tier))) {
            // Row `r` holds the byte `r` among zeros, and the activation that it meets is its place.
            let (case, place) = (Case::mul_mat(dtype, 256, columns, 70), |row: usize| row % 70);
            let weights = (0..256 * 70).map(|i| if i % 70 == place(i / 70) { (i / 70) as u8 } else { 0 }).collect();
            let mut inputs = inputs(&case);
            (inputs[0], inputs[1]) = (weights, bytes((0..70 * columns).map(|i| (1 + i % 70) as f32)));
            let result = compute(&case, &inputs, kernels, 1).unwrap();
            for (row, &got) in result.as_chunks().0.iter().take(256).enumerate() {
                let mut weight = [0.0];
                dtype.dequantize(&[row as u8], &mut weight);
                let (got, expected) = (f32::from_le_bytes(got), weight[0] * (1 + place(row)) as f32);
                assert!(got == expected || got.is_nan() && expected.is_nan(), "{} {dtype} {row}", kernels.tier());
            }
        }
    }
}

#[test]
fn what_lies_between_rows_is_not_used() {
    for dtype in [DType::F16, DType::Q8_0, DType::Q4_1, DType::MXFP4, DType::Q1_0] {
        for columns in [1, 3, 13] {
            let mut case = Case::mul_mat(dtype, 9, columns, 128);
            let (row, weights) = (dtype.row_bytes(128), case.src[0].as_mut().unwrap());
            weights.nb = [weights.nb[0], 3 * row, 27 * row, 27 * row];
            let mut inputs = exact_inputs(&case);
            inputs[0].chunks_mut(3 * row).for_each(|padded| padded[row..].fill(0xff));
            check(&case, &inputs, EXACT);
        }
    }
}

#[test]
fn transposed_weights_are_gathered() {
    let mut case = Case::mul_mat(DType::F16, 19, 2, 300);
    case.src[0].as_mut().unwrap().nb = [2 * 19, 2, 2 * 19 * 300, 2 * 19 * 300];
    check(&case, &inputs(&case), EXACT);
}

#[test]
fn many_columns_are_cut_into_parts_and_batches() {
    let mut case = Case::mul_mat(DType::F32, 5, 700, 520);
    case.src[0] = Some(Operand::contiguous(DType::F32, [520, 5, 2, 1]));
    case.src[1] = Some(Operand::contiguous(DType::F32, [520, 175, 4, 2]));
    case.dst = Operand::contiguous(DType::F32, [5, 175, 4, 2]);
    check(&case, &inputs(&case), EXACT);
}

#[test]
fn a_fine_source_precision_keeps_the_activations() {
    let mut case = Case::mul_mat(DType::Q4_K, 9, 1, 256);
    case.params[3] = 10;
    check(&case, &inputs(&case), 1e-12);
}

#[test]
fn tiny_activations_give_tiny_results() {
    for columns in [1, 3, 4] {
        let case = Case::mul_mat(DType::Q4_0, 4, columns, 32);
        let mut inputs = inputs(&case);
        inputs[1] = bytes((0..32 * columns).map(|i| (i % 3) as f32 * 1e-39));
        for kernels in tiers() {
            let result = compute(&case, &inputs, kernels, 1).unwrap();
            assert!(result.as_chunks().0.iter().all(|&x| f32::from_le_bytes(x).abs() < 1e-30), "{}", kernels.tier());
        }
    }
}

fn routed(ids: &[i32]) -> (Case, Vec<Vec<u8>>) {
    let tokens = ids.len() / 2;
    let mut case = Case::new("MUL_MAT_ID", Operand::contiguous(DType::F32, [70, 2, tokens, 1]));
    case.src[0] = Some(Operand::contiguous(DType::Q8_0, [288, 70, 4, 1]));
    case.src[1] = Some(Operand::contiguous(DType::F32, [288, 1, tokens, 1]));
    case.src[2] = Some(Operand::contiguous(DType::I32, [2, tokens, 1, 1]));
    let mut inputs = exact_inputs(&case);
    inputs[2] = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
    (case, inputs)
}

#[test]
fn busy_idle_and_absent_experts_mix() {
    let (case, inputs) = routed(&[0, 3, 3, 0, 0, 1, -1, 0, 0, 3, 3, 0]);
    check(&case, &inputs, EXACT);
}

#[test]
fn an_expert_out_of_range_is_an_error() {
    let (case, inputs) = routed(&[0, 4]);
    assert_eq!(compute(&case, &inputs, tiers()[0], 2), Err(Error::OutOfRange { index: 4, len: 4 }));
}
