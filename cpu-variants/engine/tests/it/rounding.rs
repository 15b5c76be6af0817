//! The forms of a product round activations in different ways, so results depend on the batch. None may round more
//! coarsely than upstream does.

use crate::harness::{compute, inputs, tiers};
use ggml_fat_reference::{Case, DType, Random};

const ROWS: usize = 8;
const COLUMNS: usize = 512;
const DEPTH: usize = 256;

/// Bell-shaped values, of which one channel in `apart` is twenty times as large.
fn activations(apart: usize) -> Vec<f32> {
    let mut random = Random::new(7);
    let size = |i: usize| if i % DEPTH % apart == apart - 1 { 20.0 } else { 1.0 };
    (0..COLUMNS * DEPTH).map(|i| size(i) * (0..12).map(|_| random.between(-0.5, 0.5)).sum::<f64>() as f32).collect()
}

/// `x` after upstream has rounded it to meet weights of `dtype`.
fn as_upstream_rounds(dtype: DType, x: &[f32]) -> Vec<f32> {
    let rounded = if dtype.block_len() == 256 { DType::Q8_K } else { DType::Q8_0 };
    let (mut bytes, mut values) = (vec![0; rounded.row_bytes(x.len())], x.to_vec());
    rounded.quantize(x, &mut bytes);
    rounded.dequantize(&bytes, &mut values);
    values
}

fn exact_product(weights: &[f32], x: &[f32]) -> Vec<f64> {
    let dot = |row: &[f32], x: &[f32]| row.iter().zip(x).map(|(&w, &x)| f64::from(w) * f64::from(x)).sum();
    x.chunks(DEPTH).flat_map(|x| weights.chunks(DEPTH).map(move |row| dot(row, x))).collect()
}

fn squared_error(exact: &[f64], got: impl IntoIterator<Item = f64>) -> f64 {
    exact.iter().zip(got).map(|(exact, got)| (exact - got).powi(2)).sum()
}

#[test]
fn no_batch_is_further_from_the_exact_product_than_upstream() {
    use DType::{IQ2_XS, IQ2_XXS, IQ3_XXS, IQ4_NL, IQ4_XS, Q2_K, Q4_0, Q4_K, Q5_K, Q6_K, Q8_0};
    for x in [activations(DEPTH + 1), activations(100)] {
        // One type of each way to round.
        for dtype in [Q8_0, Q4_0, IQ4_NL, Q2_K, Q4_K, Q5_K, Q6_K, IQ4_XS, IQ2_XXS, IQ2_XS, IQ3_XXS] {
            let (stored, mut weights) = (inputs(&Case::mul_mat(dtype, ROWS, 1, DEPTH)).remove(0), [0.0; ROWS * DEPTH]);
            dtype.dequantize(&stored, &mut weights);
            let exact = exact_product(&weights, &x);
            let upstream = squared_error(&exact, exact_product(&weights, &as_upstream_rounds(dtype, &x)));
            for (batch, kernels) in [1, 8, 512].into_iter().flat_map(|n| tiers().into_iter().map(move |k| (n, k))) {
                // Each batch meets its own copy of the weights, and so is a product of its own.
                let mut case = Case::mul_mat(dtype, ROWS, batch, DEPTH);
                for operand in case.src.iter_mut().flatten().chain([&mut case.dst]) {
                    operand.ne[2] = COLUMNS / batch;
                    operand.nb[3] = operand.nb[2] * operand.ne[2];
                }
                let inputs = [stored.repeat(COLUMNS / batch), bytemuck::cast_slice(&x).to_vec()];
                let result = compute(&case, &inputs, kernels, 1).unwrap();
                let ours = squared_error(&exact, result.as_chunks().0.iter().map(|&y| f32::from_le_bytes(y).into()));
                // With equal steps, the two differ only in how the step itself is rounded.
                assert!(ours <= 1.01 * upstream, "{dtype} by {batch} on {}: {}", kernels.tier(), ours / upstream);
            }
        }
    }
}
