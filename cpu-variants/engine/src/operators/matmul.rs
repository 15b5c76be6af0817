//! `MUL_MAT` and `MUL_MAT_ID`.

use super::{dots, hadamard};
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op, Term};
use crate::product::{Product, Target};
use crate::tasks::Context;
use crate::tensors::{Output, Storage, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;

pub const OPS: &[Op] = &[
    Op::new(c"MUL_MAT", 2, 4, check_plain, run).fusing_as(Term::Product),
    Op::new(c"MUL_MAT_ID", 3, 4, check_routed, run).fusing_as(Term::Product),
];

/// `GGML_PREC_F32` here asks that floats be multiplied as they are.
const SUM_PRECISION: usize = 0;
const FULL: i32 = 10;
/// The least precision that the activations may be rounded to; 0 leaves it to us.
const SOURCE_PRECISION: usize = 3;

/// Checks what the two operators share. Parameter 1 can say that the weights are a Hadamard matrix, which changes no
/// result.
fn check_operands<'a>(node: &'a Node) -> Result<[&'a Tensor<'a>; 2]> {
    let (weights, x) = (node.source(0)?, node.source(1)?);
    require(weights.dtype == DType::I8 || !weights.dtype.is_integer(), "weights that are not wide integers")?;
    require(!x.dtype.is_integer(), "activations that are not integers")?;
    require(matches!(node.dst.dtype, DType::F32 | DType::F16 | DType::BF16), "a result of floats")?;
    require(weights.ne[0] == x.ne[0], "sources with rows of one length")?;
    require(!node.sources().any(|source| source.overlaps(&node.dst)), "a result apart from its sources")?;
    require(matches!(node.params[1], 0 | 1), "a known hint")?;
    if node.params[2] != 0 {
        return Err(Error::UnknownParameter(2));
    }
    require(matches!(node.params[SOURCE_PRECISION], 0 | 10 | 15 | 20 | 30 | 40), "a known source precision")?;
    Ok([weights, x])
}

fn check_plain(node: &Node) -> Result {
    let [weights, x] = check_operands(node)?;
    let repeats = |axis: usize| x.ne[axis].is_multiple_of(weights.ne[axis]);
    require(repeats(2) && repeats(3), "weights that repeat over the activations")?;
    require(node.dst.ne == [weights.ne[1], x.ne[1], x.ne[2], x.ne[3]], "a result of the product's shape")
}

fn check_routed(node: &Node) -> Result {
    let ([experts, x], ids) = (check_operands(node)?, node.source(2)?);
    let [used, tokens, ..] = ids.ne;
    require(ids.dtype == DType::I32 && ids.ne[2..] == [1, 1], "a matrix of I32 ids")?;
    require(experts.ne[3] == 1 && x.ne[2..] == [tokens, 1], "activations for each token of the ids")?;
    require(used.is_multiple_of(x.ne[1]), "activations that repeat over the ids")?;
    require(node.dst.ne == [experts.ne[1], used, tokens, 1], "a result of the product's shape")
}

/// Whether a node is a product that goes to the block product. A few have shortcuts.
pub fn is_block_product(node: &Node) -> bool {
    node.op.is_product() && !hadamard::is_one(node) && !dots::are_all(node)
}

/// A node's weights with `dst`, which stands for its result.
pub fn target<'a>(node: &Node<'a>, dst: Output<'a>) -> Result<Target<'a>> {
    let weights = *node.source(0)?;
    let is_full = !weights.dtype.is_quantized() && node.params[SUM_PRECISION] == FULL;
    let precision = match weights.storage {
        _ if is_full || !node.may_round_activations() => Precision::Exact,
        Storage::Data => Precision::Activations,
        Storage::Weights | Storage::Packed => Precision::Weights,
    };
    Target::new(weights, node.source(1)?, dst, precision)
}

fn run(node: &Node, dst: Output, context: &Context) -> Result {
    if hadamard::is_one(node) {
        return hadamard::transform(node, dst, context);
    }
    if dots::are_all(node) {
        return dots::multiply(node, dst, context);
    }
    Product::new(node.source(1)?, node.optional(2), &[target(node, dst)?]).compute(context)
}
