//! Tests of the reference itself. Agreement with backends is the operator runner's job.

mod judging;
mod suite;
mod validation;
mod worked;

use ggml_fat_reference::{Case, DType, Operand};

fn floats(ne: [usize; 4]) -> Operand {
    Operand::contiguous(DType::F32, ne)
}

fn case(op: &str, dst: Operand, sources: &[Operand]) -> Case {
    let mut case = Case::new(op, dst);
    case.src.iter_mut().zip(sources).for_each(|(slot, source)| *slot = Some(*source));
    case
}

fn bytes(dtype: DType, values: &[f32]) -> Vec<u8> {
    let mut bytes = vec![0; dtype.row_bytes(values.len())];
    dtype.quantize(values, &mut bytes);
    bytes
}

fn values(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let mut values = vec![0.0; bytes.len() / dtype.block_bytes() * dtype.block_len()];
    dtype.dequantize(bytes, &mut values);
    values
}
