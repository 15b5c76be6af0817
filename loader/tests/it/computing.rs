//! The safe interface, against sums in f64. The operators themselves are the conformance crate's to test.

use crate::support::{BUILT, alone, says};
use ggml_fat_loader::{Context, DType, Error, Layout, Loader, Tensor, TensorMut};
use std::process::ExitCode;

fn context() -> Context {
    Loader::new().dir(&*BUILT).load().unwrap().variant.context(2).unwrap()
}

fn wave(count: usize, step: f32) -> Vec<f32> {
    (0..count).map(|at| (at as f32 * step + 1.0).sin()).collect()
}

fn floats<'a>(shape: &[usize], values: &'a [f32]) -> Tensor<'a> {
    Tensor::contiguous(DType::F32, shape, values).unwrap()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn soft_max(scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let powers: Vec<_> = scores.map(f64::exp).collect();
    powers.iter().map(|power| power / powers.iter().sum::<f64>()).collect()
}

#[track_caller]
fn close(got: &[f32], expected: impl IntoIterator<Item = f64>, limit: f64) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(got.len(), expected.len());
    for (at, (&got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((f64::from(got) - expected).abs() <= limit, "value {at} is {got}, not {expected}");
    }
}

#[test]
fn values_survive_quantisation() {
    let mut context = context();
    for (dtype, count, limit) in [
        (DType::F16, 37, 5e-4),
        (DType::Q8_0, 96, 5e-3),
        (DType::Q4_0, 3 << 13, 0.13),
        (DType::Q4_K, 768, 0.1),
        (DType::Q8_0, 0, 0.0),
    ] {
        let (values, mut bytes, mut back) = (wave(count, 0.7), vec![0; dtype.row_bytes(count)], vec![9.0; count]);
        context.quantize(dtype, &values, &mut bytes).unwrap();
        context.dequantize(dtype, &bytes, &mut back).unwrap();
        close(&back, values.into_iter().map(f64::from), limit);
    }
}

#[test]
fn a_product_repeats_its_weights_over_a_batch() {
    let (weights, input, mut output) = (wave(20 * 3, 0.3), wave(20 * 4, 1.1), [0.0; 12]);
    context().mul_mat(floats(&[20, 3], &weights), floats(&[20, 2, 2], &input), &mut output).unwrap();
    close(&output, input.chunks(20).flat_map(|column| weights.chunks(20).map(|row| dot(row, column))), 1e-4);
}

#[test]
fn attention_shares_keys_between_heads_and_obeys_the_mask() {
    const MINUS_INFINITY: u16 = 0xfc00;
    let (q, k, v, mut output) = (wave(32 * 2, 0.3), wave(32 * 5, 0.9), wave(16 * 5, 1.3), [0.0; 32]);
    let mask = Tensor::contiguous(DType::F16, &[5, 1], &[0, 0, 0, 0, MINUS_INFINITY]).unwrap();
    let sources = [floats(&[32, 1, 2], &q), floats(&[32, 5], &k), floats(&[16, 5], &v)];
    context().attention(sources, Some(mask), 0.25, &mut output).unwrap();
    for (query, output) in q.chunks(32).zip(output.chunks(16)) {
        let shares = soft_max(k.chunks(32).take(4).map(|key| 0.25 * dot(query, key)));
        let value = |at: usize| shares.iter().zip(v.chunks(16)).map(|(share, row)| share * f64::from(row[at])).sum();
        close(output, (0..16).map(value), 1e-3);
    }
}

#[test]
fn rows_are_normalised() {
    let (mut context, row, mut output) = (context(), [1.0, 2.0, 3.0, 6.0], [0.0; 4]);
    let (input, values) = (floats(&[4], &row), row.map(f64::from));
    context.rms_norm(input, 3.5, &mut output).unwrap();
    close(&output, values.map(|x| x / 4.0), 1e-6);
    context.layer_norm(input, 0.5, &mut output).unwrap();
    close(&output, values.map(|x| (x - 3.0) / 2.0), 1e-6);
    context.soft_max(input, Some(floats(&[4], &[0.0, 0.0, 0.0, f32::NEG_INFINITY])), 2.0, &mut output).unwrap();
    close(&output, soft_max([2.0, 4.0, 6.0, f64::NEG_INFINITY].into_iter()), 1e-6);
}

#[test]
fn any_operator_runs_by_name_and_in_place() {
    let (mut context, mut values) = (context(), [1.0_f32, -2.0, 3.0]);
    let layout = Layout::contiguous(DType::F32, &[3]).unwrap();
    context.compute("RELU", &[], TensorMut::new(layout, &mut values), &[Some(Tensor::destination(layout))]).unwrap();
    assert_eq!(values, [1.0, 0.0, 3.0]);
    assert!(context.variant().operators().contains(&"RELU".into()) && context.variant().types().contains(&DType::Q6_K));
    says(context.supports("FROB", &[], &layout, &[Some(layout)]).unwrap_err(), "FROB");
}

#[test]
fn a_wrong_shape_or_a_short_buffer_is_an_error_and_writes_nothing() {
    let (mut context, values, mut output) = (context(), wave(64, 0.5), [7.0; 4]);
    let (matrix, vector) = (floats(&[16, 4], &values), floats(&[16], &values[..16]));
    let short = Tensor::new(matrix.layout(), &values[..63]);
    let huge = Tensor::new(Layout { nb: [4, usize::MAX, 0, 0], ..matrix.layout() }, &values);
    let negative = Tensor::new(Layout { ne: [16, -4, 1, 1], ..matrix.layout() }, &values);
    for (outcome, expected) in [
        (context.mul_mat(matrix, floats(&[8], &values[..8]), &mut output), "do not fit"),
        (context.mul_mat(matrix, vector, &mut output[..3]), "has 4 values, but the output has 3"),
        (context.mul_mat(short, vector, &mut output), "source 0 needs 256 bytes, but has 252"),
        (context.mul_mat(huge, vector, &mut output), "too large"),
        (context.mul_mat(negative, vector, &mut output), "too large"),
        (context.attention([vector, matrix, vector], None, 1.0, &mut output), "do not fit each other"),
        (context.soft_max(matrix, Some(vector), 1.0, &mut output), "the mask"),
        (context.rms_norm(vector, f32::NAN, &mut output), "epsilon"),
        (context.quantize(DType::Q8_0, &values[..33], &mut [0; 68]), "not whole q8_0 blocks"),
        (context.dequantize(DType::F16, &[0; 7], &mut output), "take 8 bytes, but the buffer has 7"),
        (Tensor::contiguous(DType::F32, &[5, 13], &values).map(drop), "takes 260 bytes"),
    ] {
        assert!(matches!(outcome, Err(Error::Invalid(_))), "{expected}: {outcome:?}");
        says(outcome.unwrap_err(), expected);
    }
    assert_eq!(output, [7.0; 4]);
}

#[test]
fn the_rust_example_runs() {
    let example = || assert_eq!(crate::rust_app::main(), ExitCode::SUCCESS);
    if let Some(output) = alone("computing::the_rust_example_runs", &[("GGML_FAT_PATH", &BUILT)], example) {
        says(output, ": vector 42 matches, with probability 1.00");
    }
}

#[test]
#[cfg_attr(windows, ignore = "it runs Cargo, which Wine cannot")]
fn the_loader_needs_no_archive_network_or_command_line_crate() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["tree", "--offline", "--edges=normal", "--prefix=none", "--package=ggml-fat-loader"]);
    let tree = crate::support::run(&mut cargo);
    says(&tree, "ggml-fat-platform");
    for name in ["zip", "tar", "flate2", "ureq", "rustls", "clap", "indicatif", "ggml-fat-kernels"] {
        assert!(!tree.lines().any(|line| line.split(' ').next() == Some(name)), "{name} is in:\n{tree}");
    }
}
