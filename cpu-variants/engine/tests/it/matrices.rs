//! Products on a matrix unit, which rounds both operands to bfloat16s.

use crate::harness::{check_on, compute, inputs, matrix_tiers};
use ggml_fat_reference::{Case, DType, Operand};

/// Enough columns for any type to go there.
const COLUMNS: usize = 56;

fn served() -> impl Iterator<Item = DType> {
    let is_served = |dtype: &DType| dtype.is_quantized() && ![DType::Q8_1, DType::Q8_K].contains(dtype);
    [DType::F16, DType::BF16].into_iter().chain(DType::ALL.iter().copied().filter(is_served))
}

/// The squared error, over the square, that rounding `operands` to so many significant `bits` gives at most on average.
fn rounding(operands: f64, bits: i32) -> f64 {
    operands * 4_f64.powi(1 - bits) / 12.0
}

#[test]
fn every_weight_comes_out_to_within_a_bfloat16s_last_place() {
    let tiers = matrix_tiers();
    for dtype in served() {
        // Each column picks one weight of every row. The second pass is ragged, where the type allows that.
        let (rows, depth) = (33, if dtype.is_quantized() { 512 + dtype.block_len() } else { 512 + 37 });
        let case = Case::mul_mat(dtype, rows, depth, depth);
        let (mut inputs, mut weights) = (inputs(&case), vec![0.0; rows * depth]);
        inputs[1] = (0..depth * depth).flat_map(|i| f32::from(i / depth == i % depth).to_le_bytes()).collect();
        dtype.dequantize(&inputs[0], &mut weights);
        for &kernels in &tiers {
            let (result, mut rounded) = (compute(&case, &inputs, kernels, 2).unwrap(), 0);
            for (index, &got) in result.as_chunks().0.iter().enumerate() {
                let (got, at) = (f32::from_le_bytes(got), index % rows * depth + index / rows);
                // A scale is no more than the greatest weight under it, unless all those are equal.
                let span = &weights[at - index / rows % 256..][..256.min(depth - index / rows / 256 * 256)];
                let greatest = span.iter().fold(0_f32, |most, weight| most.max(weight.abs()));
                let limit = if dtype.is_quantized() { weights[at].abs() / 128.0 + greatest / 512.0 } else { 0.0 };
                assert!((got - weights[at]).abs() <= limit, "{dtype} on {}: {got} for {}", kernels.tier(), weights[at]);
                rounded += usize::from(got.to_bits().trailing_zeros() >= 16);
            }
            assert!(dtype == DType::F16 || rounded == rows * depth, "{dtype} did not reach {}'s unit", kernels.tier());
        }
    }
}

#[test]
fn ragged_tiles_and_tall_blocks_lose_only_the_rounding() {
    let tiers = matrix_tiers();
    let limits = [(DType::F16, rounding(2.0, 16)), (DType::BF16, rounding(1.0, 8)), (DType::Q5_1, rounding(2.0, 8))];
    for (dtype, limit) in limits {
        // The last tile has one column, one left register's worth, one more, and both registers full.
        for (rows, columns, depth) in [(97, 65, 1120), (101, 80, 256), (500, 81, 288), (130, 64, 544)] {
            let case = Case::mul_mat(dtype, rows, columns, depth);
            check_on(&tiers, &case, &inputs(&case), limit);
        }
    }
}

#[test]
fn what_lies_between_rows_is_not_used() {
    let tiers = matrix_tiers();
    for (dtype, depth) in [(DType::F16, 261), (DType::BF16, 261), (DType::Q8_0, 288), (DType::Q1_0, 384)] {
        let mut case = Case::mul_mat(dtype, 96, COLUMNS, depth);
        let (row, weights) = (dtype.row_bytes(depth), case.src[0].as_mut().unwrap());
        weights.nb = [weights.nb[0], 2 * row, 192 * row, 192 * row];
        let mut inputs = inputs(&case);
        inputs[0].chunks_mut(2 * row).for_each(|padded| padded[row..].fill(0xff));
        check_on(&tiers, &case, &inputs, rounding(2.0, 8));
    }
}

#[test]
fn busy_experts_go_there_and_idle_ones_do_not_spoil_them() {
    let tokens = 2 * COLUMNS;
    let mut case = Case::new("MUL_MAT_ID", Operand::contiguous(DType::F32, [70, 1, tokens, 1]));
    case.src[0] = Some(Operand::contiguous(DType::Q4_0, [288, 70, 3, 1]));
    case.src[1] = Some(Operand::contiguous(DType::F32, [288, 1, tokens, 1]));
    case.src[2] = Some(Operand::contiguous(DType::I32, [1, tokens, 1, 1]));
    let mut inputs = inputs(&case);
    inputs[2] =
        (0..tokens as i32).flat_map(|token| (if token == 5 { 1 } else { token % 2 * 2 }).to_le_bytes()).collect();
    check_on(&matrix_tiers(), &case, &inputs, rounding(2.0, 8));
}
