//! Finds the stored vector that is most like a query, on the best CPU variant and with no ggml.

use ggml_fat_loader::{DType, Error, Loader, Tensor};
use std::process::ExitCode;

const LENGTH: usize = 256;
const COUNT: usize = 64;

fn wave(frequency: usize) -> impl Iterator<Item = f32> {
    (0..LENGTH).map(move |at| (std::f32::consts::TAU * (frequency * at) as f32 / LENGTH as f32).sin())
}

fn search() -> Result<(), Error> {
    let variant = Loader::new().load()?.variant;
    let mut context = variant.context(0)?;

    let vectors: Vec<f32> = (0..COUNT).flat_map(wave).collect();
    let mut packed = vec![0_u8; DType::Q4_0.row_bytes(vectors.len())];
    context.quantize(DType::Q4_0, &vectors, &mut packed)?;

    let query: Vec<f32> = wave(42).collect();
    let (mut scores, mut odds) = ([0.0_f32; COUNT], [0.0_f32; COUNT]);
    let weights = Tensor::contiguous(DType::Q4_0, &[LENGTH, COUNT], &packed)?;
    context.mul_mat(weights, Tensor::contiguous(DType::F32, &[LENGTH], &query)?, &mut scores)?;
    context.soft_max(Tensor::contiguous(DType::F32, &[COUNT], &scores)?, None, 0.1, &mut odds)?;

    let best = (0..COUNT).max_by(|&a, &b| odds[a].total_cmp(&odds[b])).unwrap_or(0);
    println!("{}: vector {best} matches, with probability {:.2}", variant.tier(), odds[best]);
    Ok(())
}

pub(crate) fn main() -> ExitCode {
    if let Err(error) = search() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
