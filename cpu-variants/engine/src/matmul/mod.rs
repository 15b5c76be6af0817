//! `MUL_MAT` and `MUL_MAT_ID`. Each sorts its columns by the matrix that they meet, and hands them to a [`Batch`].

mod batch;
mod block;
pub(crate) mod fused;
mod line;
mod paging;
mod product;
mod records;
mod routes;
mod tiles;

use crate::{Context, Error, Node, Op, Result, Storage, Tensor, require};
use batch::{Batch, Products};
use ggml_fat_formats::DType;
use ggml_fat_formats::float::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
use ggml_fat_kernels::product::Precision;
use product::{Column, Product, Target};
use routes::Routes;

pub(crate) const OPS: &[Op] =
    &[Op::new(c"MUL_MAT", 2, 4, check_plain, run).product(), Op::new(c"MUL_MAT_ID", 3, 4, check_routed, run).product()];

/// `GGML_PREC_F32` here asks that floats be multiplied as they are.
const SUM_PRECISION: usize = 0;
const FULL: i32 = 10;
/// The least precision that the activations may be rounded to; 0 leaves it to us.
const SOURCE_PRECISION: usize = 3;
/// `GGML_PREC_Q8`. Finer precisions have lower numbers.
const EIGHT_BITS: i32 = 30;

pub(crate) fn may_round_activations(node: &Node) -> bool {
    !(1..EIGHT_BITS).contains(&node.params[SOURCE_PRECISION])
}

/// Checks what the two operators share. Parameter 1 can say that the weights are a Hadamard matrix, which changes no
/// result.
fn check_operands(node: &Node) -> Result<[&Tensor; 2]> {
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

fn target(node: &Node, dst: Tensor) -> Result<Target<'_>> {
    let (weights, x) = (node.source(0)?, node.source(1)?);
    let is_float = !weights.dtype.is_quantized();
    let precision = match weights.storage {
        _ if !may_round_activations(node) || (is_float && node.params[SUM_PRECISION] == FULL) => Precision::Exact,
        // Rounding such activations to the weights' type costs nothing, but any other rounding would show.
        _ if is_exact_as(x, weights.dtype) => {
            if weights.dtype == DType::BF16 {
                Precision::Activations
            } else {
                Precision::Exact
            }
        }
        Storage::Data => Precision::Activations,
        Storage::Weights | Storage::Packed => Precision::Weights,
    };
    Ok(Target { weights, dst, precision })
}

/// Whether upstream, which converts activations to the type of float weights, loses nothing by that. The first value
/// nearly always tells.
fn is_exact_as(x: &Tensor, dtype: DType) -> bool {
    let round_trip: fn(f32) -> f32 = match dtype {
        DType::F16 => |value| f16_to_f32(f32_to_f16(value)),
        DType::BF16 => |value| bf16_to_f32(f32_to_bf16(value)),
        _ => return false,
    };
    let is_exact =
        |at: [usize; 4]| (0..x.ne[0]).map(|i| x.get_f32([i, at[1], at[2], at[3]])).all(|v| round_trip(v) == v);
    x.dtype == dtype || (x.dtype == DType::F32 && (0..x.rows()).all(|row| is_exact(x.row_start(row))))
}

fn run(node: &Node, context: &Context) -> Result {
    if crate::ops::hadamard::is_one(node) {
        return crate::ops::hadamard::transform(node, context);
    }
    if crate::ops::dots::are_all(node) {
        return crate::ops::dots::multiply(node, context);
    }
    multiply(node, Products { x: node.source(1)?, targets: &[target(node, node.dst)?], followers: None }, context)
}

/// Computes products whose columns meet their matrices as `node`'s do.
fn multiply(node: &Node, products: Products, context: &Context) -> Result {
    if node.optional(2).is_some() { routed(node, products, context) } else { plain(node, products, context) }
}

fn check_plain(node: &Node) -> Result {
    let [weights, x] = check_operands(node)?;
    let repeats = |axis: usize| x.ne[axis].is_multiple_of(weights.ne[axis]);
    require(repeats(2) && repeats(3), "weights that repeat over the activations")?;
    require(node.dst.ne == [weights.ne[1], x.ne[1], x.ne[2], x.ne[3]], "a result of the product's shape")
}

fn plain(node: &Node, products: Products, context: &Context) -> Result {
    let ([_, _, matrices2, matrices3], [_, n, x2, x3]) = (node.source(0)?.ne, node.dst.ne);
    let (shared2, shared3) = (x2 / matrices2, x3 / matrices3);
    let columns = n * shared2 * shared3;
    let column = |index: usize| {
        if index < n {
            return Column { x: [0, index, 0, 0], dst: [0, index, 0, 0] };
        }
        let (matrix, plane) = (index / columns, index % columns / n);
        let at = [
            0,
            index % n,
            matrix % matrices2 * shared2 + plane % shared2,
            matrix / matrices2 * shared3 + plane / shared2,
        ];
        Column { x: at, dst: at }
    };
    let mut batch = Batch::new(Product { context, x: products.x, column: &column }, products);
    for matrix in 0..matrices2 * matrices3 {
        batch.add([matrix % matrices2, matrix / matrices2], matrix * columns..(matrix + 1) * columns)?;
    }
    batch.finish()
}

fn check_routed(node: &Node) -> Result {
    let ([experts, x], ids) = (check_operands(node)?, node.source(2)?);
    let [used, tokens, ..] = ids.ne;
    require(ids.dtype == DType::I32 && ids.ne[2..] == [1, 1], "a matrix of I32 ids")?;
    require(experts.ne[3] == 1 && x.ne[2..] == [tokens, 1], "activations for each token of the ids")?;
    require(used.is_multiple_of(x.ne[1]), "activations that repeat over the ids")?;
    require(node.dst.ne == [experts.ne[1], used, tokens, 1], "a result of the product's shape")
}

fn routed(node: &Node, products: Products, context: &Context) -> Result {
    let (experts, per_token, ids) = (node.source(0)?.ne[2], node.source(1)?.ne[1], node.source(2)?);
    let routes = Routes::sorted(ids, experts, |[slot, token]| {
        for Target { dst, .. } in products.targets {
            (0..dst.ne[0]).for_each(|row| dst.set_f32([row, slot, token, 0], 0.0));
        }
    })?;
    if paging::may_be_absent(node.source(0)?) {
        for (expert, _) in routes.by_expert() {
            products.targets.iter().for_each(|target| paging::request(target.weights, expert));
        }
    }
    let column = |index: usize| {
        let [slot, token] = routes.place(index);
        Column { x: [0, slot % per_token, token, 0], dst: [0, slot, token, 0] }
    };
    let mut batch = Batch::new(Product { context, x: products.x, column: &column }, products);
    for (expert, columns) in routes.by_expert() {
        batch.add([expert, 0], columns)?;
    }
    batch.finish()
}
