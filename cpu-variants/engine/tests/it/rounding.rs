//! The forms of a product round activations in different ways, so results depend on the batch. None may round more
//! coarsely than upstream does.

use crate::harness::{compute, compute_stored, inputs, matrix_tiers};
use ggml_fat_engine::{Kernels, Packer, Storage};
use ggml_fat_reference::{Case, DType, Operand, Random};

const ROWS: usize = 32;
const COLUMNS: usize = 128;
const DEPTH: usize = 256;

fn tiers() -> Vec<&'static dyn Kernels> {
    [crate::harness::tiers(), matrix_tiers()].concat()
}

/// Bell-shaped values, of which one channel in `apart` is twenty times as large.
fn activations(apart: usize) -> Vec<f32> {
    let mut random = Random::new(7);
    let size = |i: usize| if i % DEPTH % apart == apart - 1 { 20.0 } else { 1.0 };
    (0..COLUMNS * DEPTH).map(|i| size(i) * (0..12).map(|_| random.between(-0.5, 0.5)).sum::<f64>() as f32).collect()
}

/// `x` after upstream has rounded it to meet weights of `dtype`.
fn as_upstream_rounds(dtype: DType, x: &[f32]) -> Vec<f32> {
    let rounded = match dtype.block_len() {
        1 => dtype,
        256 => DType::Q8_K,
        _ => DType::Q8_0,
    };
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

/// Enough rows and columns for float weights to be rounded to integers, or to go to a matrix unit.
const ROUNDED: [usize; 2] = [100, 57];

fn float_product(dtype: DType, weights: &[f32], x: &[f32], kernels: &'static dyn Kernels) -> Vec<f64> {
    let case = Case::mul_mat(dtype, ROUNDED[0], ROUNDED[1], DEPTH);
    floats(&compute(&case, &[stored(dtype, weights), stored(DType::F32, x)], kernels, 1).unwrap())
}

fn floats(result: &[u8]) -> Vec<f64> {
    result.as_chunks().0.iter().map(|&y| f32::from_le_bytes(y).into()).collect()
}

/// The ways in which a tier may find `ROWS` rows of weights.
fn storages(kernels: &dyn Kernels, dtype: DType) -> impl Iterator<Item = Storage> {
    [Storage::Weights].into_iter().chain(Packer::packs(kernels, dtype, [DEPTH, ROWS]).then_some(Storage::Packed))
}

fn stored(dtype: DType, values: &[f32]) -> Vec<u8> {
    let mut bytes = vec![0; dtype.row_bytes(values.len())];
    dtype.quantize(values, &mut bytes);
    bytes
}

#[test]
fn a_channel_that_is_large_in_the_activations_and_small_in_the_weights_costs_no_accuracy() {
    let plain = activations(DEPTH + 1);
    for (dtype, factor) in
        [DType::F16, DType::BF16].into_iter().flat_map(|d| [30.0, 1e3, 1e4].map(|factor| (d, factor)))
    {
        // In every column, and then in one alone.
        for spoilt in [0..ROUNDED[1], 5..6] {
            let scaled = |i: usize, factor: f32| plain[i] * if i % DEPTH == 7 { factor } else { 1.0 };
            let weights: Vec<f32> =
                (0..ROUNDED[0] * DEPTH).map(|i| 0.02 * scaled(i + 20 * DEPTH, 1.0 / factor)).collect();
            let size = |i: usize| if spoilt.contains(&(i / DEPTH)) { factor } else { 1.0 };
            let x: Vec<f32> = (0..ROUNDED[1] * DEPTH).map(|i| scaled(i, size(i))).collect();
            let weights = as_upstream_rounds(dtype, &weights);
            let [exact, upstream] = [&x, &as_upstream_rounds(dtype, &x)].map(|x| exact_product(&weights, x));
            for kernels in tiers() {
                let ours = float_product(dtype, &weights, &x, kernels);
                for column in 0..ROUNDED[1] {
                    let of = |results: &[f64]| results[column * ROUNDED[0]..][..ROUNDED[0]].to_vec();
                    let ratio = squared_error(&of(&exact), of(&ours)) / squared_error(&of(&exact), of(&upstream));
                    assert!(ratio <= 10.0, "{dtype}, {factor} times, column {column} on {}: {ratio}", kernels.tier());
                }
            }
        }
    }
}

#[test]
fn floats_are_not_rounded_where_upstream_loses_nothing_or_the_host_forbids_it() {
    const FULL_PRECISION: i32 = 10;
    let values = activations(100);
    for (dtype, kernels) in [DType::F16, DType::BF16].into_iter().flat_map(|d| tiers().into_iter().map(move |k| (d, k)))
    {
        let weights = as_upstream_rounds(dtype, &values[20 * DEPTH..][..ROUNDED[0] * DEPTH]);
        let x = &values[..ROUNDED[1] * DEPTH];
        let whole = as_upstream_rounds(dtype, x);
        for (x, x_type, precision) in [(x, DType::F32, FULL_PRECISION), (&whole, DType::F32, 0), (&whole, dtype, 0)] {
            let mut case = Case::mul_mat(dtype, ROUNDED[0], ROUNDED[1], DEPTH);
            (case.src[1], case.params[0]) = (Some(Operand::contiguous(x_type, [DEPTH, ROUNDED[1], 1, 1])), precision);
            let ours = floats(&compute(&case, &[stored(dtype, &weights), stored(x_type, x)], kernels, 1).unwrap());
            let exact = exact_product(&weights, x);
            let error = squared_error(&exact, ours) / squared_error(&exact, vec![0.0; exact.len()]);
            assert!(error < 1e-12, "{dtype} by {x_type} on {}: {error:e}", kernels.tier());
        }
    }
}

#[test]
fn a_cell_of_a_cache_that_is_multiplied_by_zero_changes_no_bit() {
    const HIDDEN: usize = 20;
    let values = activations(DEPTH + 1);
    let mut x = values[..ROUNDED[1] * DEPTH].to_vec();
    x.chunks_mut(DEPTH).for_each(|column| column[HIDDEN] = 0.0);
    for (dtype, kernels) in [DType::F16, DType::BF16].into_iter().flat_map(|d| tiers().into_iter().map(move |k| (d, k)))
    {
        let [clean, stale @ ..] = [0.0, 1000.0, 60000.0].map(|cell| {
            let mut cache = values[20 * DEPTH..][..ROUNDED[0] * DEPTH].to_vec();
            cache.chunks_mut(DEPTH).for_each(|row| row[HIDDEN] = cell);
            let case = Case::mul_mat(dtype, ROUNDED[0], ROUNDED[1], DEPTH);
            compute_stored(&case, &[stored(dtype, &cache), stored(DType::F32, &x)], Storage::Data, kernels, 1).unwrap()
        });
        assert!(stale.iter().all(|result| *result == clean), "{dtype} on {}", kernels.tier());
    }
}

#[test]
fn tiny_activations_are_as_accurate_as_others() {
    let values = activations(DEPTH + 1);
    for dtype in [DType::F16, DType::BF16, DType::Q8_0, DType::Q4_K, DType::Q6_K, DType::IQ4_XS] {
        // Weights this large keep the terms out of the subnormals, which bfloat16 instructions take for 0, upstream's
        // too.
        let mut weights: Vec<f32> = values[..128 * DEPTH].iter().map(|value| 1000.0 * value).collect();
        let stored = stored(dtype, &weights);
        dtype.dequantize(&stored, &mut weights);
        for (columns, kernels) in [1, 5, 57].into_iter().flat_map(|n| tiers().into_iter().map(move |k| (n, k))) {
            for storage in storages(kernels, dtype) {
                let [usual, tiny] = [1.0, 1e-36].map(|size| {
                    let x: Vec<f32> = values[..columns * DEPTH].iter().map(|value| size * value).collect();
                    let inputs = [stored.clone(), bytemuck::cast_slice(&x).to_vec()];
                    let ours = compute_stored(&Case::mul_mat(dtype, 128, columns, DEPTH), &inputs, storage, kernels, 1);
                    let exact = exact_product(&weights, &x);
                    squared_error(&exact, floats(&ours.unwrap())) / squared_error(&exact, vec![0.0; exact.len()])
                });
                assert!(tiny <= 2.0 * usual + 2e-5, "{dtype} by {columns} on {}: {tiny:e}", kernels.tier());
            }
        }
    }
}

#[test]
fn float_weights_of_any_size_lose_less_than_upstreams_rounding_does() {
    let sizes = [(DType::F16, [1e-6, 0.02, 500.0]), (DType::BF16, [1e-30, 0.02, 1e30])];
    for (dtype, size) in sizes.into_iter().flat_map(|(dtype, sizes)| sizes.map(|size| (dtype, size))) {
        for [in_weights, in_x] in [[DEPTH + 1; 2], [DEPTH + 1, 100], [90, 100], [100; 2]] {
            let weights: Vec<f32> = activations(in_weights).iter().rev().map(|weight| weight * size).collect();
            let weights = as_upstream_rounds(dtype, &weights[..ROUNDED[0] * DEPTH]);
            let x = &activations(in_x)[..ROUNDED[1] * DEPTH];
            let exact = exact_product(&weights, x);
            let upstream = squared_error(&exact, exact_product(&weights, &as_upstream_rounds(dtype, x)));
            for kernels in tiers() {
                let ours = squared_error(&exact, float_product(dtype, &weights, x, kernels));
                assert!(ours <= 1.01 * upstream, "{dtype} of {size} on {}: {}", kernels.tier(), ours / upstream);
            }
        }
    }
}

#[test]
fn equal_float_weights_do_not_overflow_whatever_their_size() {
    // Each row's size is a little more than the last one's, so some have the finest step that there is.
    let weights: Vec<f32> = (0..ROUNDED[0] * DEPTH).map(|i| 1.0 + (i / DEPTH) as f32 / 99.5).collect();
    let x: Vec<f32> = (0..ROUNDED[1] * DEPTH).map(|i| if (i / DEPTH).is_multiple_of(2) { 3.0 } else { -3.0 }).collect();
    for (dtype, kernels) in [DType::F16, DType::BF16].into_iter().flat_map(|d| tiers().into_iter().map(move |k| (d, k)))
    {
        let exact = exact_product(&as_upstream_rounds(dtype, &weights), &x);
        for (got, exact) in float_product(dtype, &weights, &x, kernels).into_iter().zip(exact) {
            assert!((got / exact - 1.0).abs() < 1e-5, "{dtype} on {}: {got} for {exact}", kernels.tier());
        }
    }
}

#[test]
fn what_is_not_finite_spoils_its_own_row_or_column_of_a_float_product() {
    for (dtype, kernels) in [DType::F16, DType::BF16].into_iter().flat_map(|d| tiers().into_iter().map(move |k| (d, k)))
    {
        let (mut weights, mut x) = (vec![0.5; ROUNDED[0] * DEPTH], vec![0.25; ROUNDED[1] * DEPTH]);
        for (index, value) in [f32::NAN, f32::INFINITY, f32::NAN, f32::NEG_INFINITY].into_iter().enumerate() {
            (weights[index * (DEPTH + 37)], x[index * (DEPTH + 45)]) = (value, value);
        }
        for (index, got) in float_product(dtype, &weights, &x, kernels).into_iter().enumerate() {
            let is_spoilt = index % ROUNDED[0] < 4 || index / ROUNDED[0] < 4;
            assert!(
                if is_spoilt { !got.is_finite() } else { (got - 32.0).abs() < 1e-4 },
                "{dtype} on {}",
                kernels.tier()
            );
        }
    }
}

#[test]
fn no_batch_is_further_from_the_exact_product_than_upstream() {
    use DType::{IQ2_XS, IQ2_XXS, IQ3_XXS, IQ4_NL, IQ4_XS, Q2_K, Q4_0, Q4_K, Q5_K, Q6_K, Q8_0};
    for x in [activations(DEPTH + 1), activations(100)] {
        // One type of each way to round.
        for dtype in [Q8_0, Q4_0, IQ4_NL, Q2_K, Q4_K, Q5_K, Q6_K, IQ4_XS, IQ2_XXS, IQ2_XS, IQ3_XXS] {
            let (stored, mut weights) =
                (inputs(&Case::mul_mat(dtype, ROWS, 1, DEPTH)).remove(0), vec![0.0; ROWS * DEPTH]);
            dtype.dequantize(&stored, &mut weights);
            let exact = exact_product(&weights, &x);
            let upstream = squared_error(&exact, exact_product(&weights, &as_upstream_rounds(dtype, &x)));
            for (batch, kernels) in [1, 8, COLUMNS].into_iter().flat_map(|n| tiers().into_iter().map(move |k| (n, k))) {
                // Each batch meets its own copy of the weights, and so is a product of its own.
                let mut case = Case::mul_mat(dtype, ROWS, batch, DEPTH);
                for operand in case.src.iter_mut().flatten().chain([&mut case.dst]) {
                    operand.ne[2] = COLUMNS / batch;
                    operand.nb[3] = operand.nb[2] * operand.ne[2];
                }
                let inputs = [stored.repeat(COLUMNS / batch), bytemuck::cast_slice(&x).to_vec()];
                for storage in storages(kernels, dtype) {
                    let ours =
                        squared_error(&exact, floats(&compute_stored(&case, &inputs, storage, kernels, 1).unwrap()));
                    // With equal steps, the two differ only in how the step itself is rounded.
                    assert!(ours <= 1.01 * upstream, "{dtype} by {batch} on {}: {}", kernels.tier(), ours / upstream);
                }
            }
        }
    }
}
