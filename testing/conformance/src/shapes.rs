//! Short ways to write the cases that models make.

use ggml_fat_reference::{Case, DType, Operand};

/// A tensor with no gaps; sizes that are left out are 1.
pub(crate) fn tensor(dtype: DType, sizes: &[usize]) -> Operand {
    Operand::contiguous(dtype, std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1)))
}

pub(crate) fn floats(sizes: &[usize]) -> Operand {
    tensor(DType::F32, sizes)
}

/// The view with axes 1 and 2 exchanged, which turns tokens of heads into heads of tokens.
pub(crate) fn heads_outermost(mut operand: Operand) -> Operand {
    operand.ne.swap(1, 2);
    operand.nb.swap(1, 2);
    operand
}

/// A float as a parameter.
pub(crate) fn bits(value: f32) -> i32 {
    value.to_bits() as i32
}

pub(crate) fn case(name: &str, op: &str, dst: Operand, sources: &[Operand], params: &[i32]) -> Case {
    let mut case = Case::new(op, dst);
    name.clone_into(&mut case.name);
    case.src = std::array::from_fn(|index| sources.get(index).copied());
    case.params[..params.len()].copy_from_slice(params);
    case
}

pub(crate) fn product(name: &str, weights: Operand, input: Operand) -> Case {
    case(name, "MUL_MAT", floats(&[weights.ne[1], input.ne[1], input.ne[2], input.ne[3]]), &[weights, input], &[])
}

/// Attention in f32 precision. `sources` are the queries, keys and values, heads outermost, and perhaps a mask.
pub(crate) fn attention(name: &str, sources: &[Operand]) -> Case {
    const PRECISION_F32: i32 = 10;
    let [depth, queries, heads, _] = sources[0].ne;
    let params = [bits(1.0 / (depth as f32).sqrt()), 0, 0, PRECISION_F32];
    case(name, "FLASH_ATTN_EXT", floats(&[sources[2].ne[0], heads, queries]), sources, &params)
}
