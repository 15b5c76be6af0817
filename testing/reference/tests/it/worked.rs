//! Results that are small enough to work out from the definitions.

use crate::{bytes, case, floats};
use ggml_fat_reference::{DType, Operand};

/// A tensor's type, shape and elements.
type Data<'a> = (DType, [usize; 4], &'a [f32]);

fn row(values: &[f32]) -> Data<'_> {
    (DType::F32, [values.len(), 1, 1, 1], values)
}

fn shaped(ne: [usize; 4], values: &[f32]) -> Data<'_> {
    (DType::F32, ne, values)
}

fn bits(value: f32) -> i32 {
    value.to_bits() as i32
}

#[track_caller]
fn check(op: &str, params: &[i32], sources: &[Data], (_, ne, result): Data) {
    let layouts: Vec<_> = sources.iter().map(|&(dtype, ne, _)| Operand::contiguous(dtype, ne)).collect();
    let mut case = case(op, floats(ne), &layouts);
    case.params[..params.len()].copy_from_slice(params);
    case.validate().unwrap();
    let inputs: Vec<_> = sources.iter().map(|&(dtype, _, values)| bytes(dtype, values)).collect();
    let error = case.compare(&case.expect(&inputs), &bytes(DType::F32, result)).unwrap();
    assert!(error < 1e-12, "{error}");
}

#[test]
fn activations() {
    // The normal distribution's integral is 0.8413447 at 1, and 0.02275013 at -2.
    check("GELU_ERF", &[], &[row(&[1.0, -2.0])], row(&[0.841_344_7, -0.045_500_26]));
    check("GELU", &[], &[row(&[1.0])], row(&[0.841_192]));
    check("ROUND", &[], &[row(&[0.5, -2.5, 1.4])], row(&[1.0, -3.0, 1.0]));
    check("REGLU", &[0, 1], &[row(&[2.0, 3.0, -1.0, 5.0])], row(&[0.0, 15.0]));
}

#[test]
fn norms() {
    check("RMS_NORM", &[bits(3.5)], &[row(&[3.0, 4.0])], row(&[0.75, 1.0]));
    check("NORM", &[], &[row(&[1.0, 5.0])], row(&[-1.0, 1.0]));
}

#[test]
fn products() {
    let (weights, x) = ([1.0, 2.0, 3.0, 4.0], [1.0, 10.0]);
    check("MUL_MAT", &[], &[shaped([2, 2, 1, 1], &weights), row(&x)], row(&[21.0, 43.0]));
    let ids = (DType::I32, [3, 1, 1, 1], &[1.0, -1.0, 0.0][..]);
    check("MUL_MAT_ID", &[], &[shaped([2, 1, 2, 1], &weights), row(&x), ids], shaped([1, 3, 1, 1], &[43.0, 0.0, 21.0]));
    check("CONV_2D", &[2, 1, 1, 0, 1, 1], &[row(&x), row(&weights)], row(&[10.0, 32.0, 4.0]));
}

#[test]
fn attention_shares_with_a_sink_and_gives_zeros_for_a_hidden_row() {
    let hidden = f32::NEG_INFINITY;
    let (q, k, v) = ([1.0, 1.0], [0.0, 2_f32.ln(), 50.0], [4.0, 10.0, 100.0]);
    let mask = (DType::F16, [3, 2, 1, 1], &[0.0, 0.0, hidden, hidden, hidden, hidden][..]);
    let sources = [shaped([1, 2, 1, 1], &q), shaped([1, 3, 1, 1], &k), shaped([1, 3, 1, 1], &v), mask, row(&[0.0])];
    check("FLASH_ATTN_EXT", &[bits(1.0)], &sources[..4], shaped([1, 1, 2, 1], &[8.0, 0.0]));
    check("FLASH_ATTN_EXT", &[bits(1.0)], &sources, shaped([1, 1, 2, 1], &[6.0, 0.0]));
}

#[test]
fn rope_pairs_neighbours_or_halves() {
    let params = |mode| [0, 4, mode, 0, 0, bits(4.0), bits(1.0), 0, bits(1.0)];
    let sources = [row(&[1.0, 0.0, 0.0, 1.0]), (DType::I32, [1; 4], &[2.0][..])];
    let ((sin2, cos2), (sin1, cos1)) = (2_f32.sin_cos(), 1_f32.sin_cos());
    check("ROPE", &params(0), &sources, row(&[cos2, sin2, -sin1, cos1]));
    check("ROPE", &params(2), &sources, row(&[cos2, -sin1, sin2, cos1]));
}

#[test]
fn resampling() {
    check("UPSCALE", &[1], &[row(&[0.0, 4.0])], row(&[0.0, 1.0, 3.0, 4.0]));
    check("PAD_REFLECT_1D", &[2, 1], &[row(&[1.0, 2.0, 3.0])], row(&[3.0, 2.0, 1.0, 2.0, 3.0, 2.0]));
    check("POOL_1D", &[1, 2, 2, 1], &[row(&[2.0, 4.0, 8.0])], row(&[2.0, 6.0]));
}
