//! stable-diffusion.cpp's products of 8-bit integers, with a scale for each row on either side.
//!
//! Activations may be rotated before they are quantised: each group of 4^n is multiplied by the n-th Kronecker power
//! of a 4 x 4 Hadamard matrix, and normalised. Once quantised they may be *packed* into one `I8` matrix: the rows,
//! zero rows up to a multiple of four, then the rows' scales as `f32`s.

use super::shape::{floats, reshaped, sized, sizes, sources, unused};
use super::transfer::{apart, as_floats, span};
use super::walk::{pieces, rows};
use crate::{Context, Error, Node, Op, PARAMS, Result, Tensor, matmul, require};
use ggml_fat_formats::DType;
use ggml_fat_kernels::row::Binary;

pub const OPS: &[Op] =
    &[Op::new(c"QUANTIZE_I8_CONVROT", 1, 1, check_pack, pack), Op::new(c"MUL_MAT_I8", 4, 5, check_product, product)];

/// The most activations that are multiplied at a time, since the product keeps each as a float.
const PART_FLOATS: usize = 512 << 10;
/// With fewer columns, most of the time would go to converting the weights.
const FEWEST_COLUMNS: usize = 48;

fn check_group(group: usize, len: usize) -> Result {
    require([1, 4, 16, 64, 256].contains(&group) && len.is_multiple_of(group), "groups of 4^n that fill a row")
}

/// The quantised rows and the scales in a packed matrix.
fn unpack(packed: &Tensor, len: usize, rows: usize) -> Result<[Tensor; 2]> {
    require(packed.dtype == DType::I8 && packed.is_contiguous() && len > 0, "a contiguous packed i8 matrix")?;
    let padded = rows.next_multiple_of(4);
    sized(packed, [len, padded + (4 * rows).div_ceil(len), 1, 1])?;
    let view = |offset, dtype, ne| packed.view(offset, dtype, ne, Tensor::packed_strides(dtype, ne));
    Ok([view(0, DType::I8, [len, rows, 1, 1])?, view(len * padded, DType::F32, [1, rows, 1, 1])?])
}

fn rotate(values: &mut [f32], group: usize) {
    let mut gap = 1;
    while gap < group {
        for block in values.chunks_exact_mut(4 * gap) {
            for i in 0..gap {
                // Row `r` of the matrix is all ones but for a minus one at `3 - r`; halving it makes it orthonormal.
                let quad = [0, 1, 2, 3].map(|r| block[r * gap + i]);
                let half_sum = 0.5 * ((quad[0] + quad[1]) + (quad[2] + quad[3]));
                (0..4).for_each(|r| block[r * gap + i] = half_sum - quad[3 - r]);
            }
        }
        gap *= 4;
    }
}

/// Rotates each row of `x`, and rounds it to integers of at most 127, in any type, times a scale.
fn quantize(context: &Context, x: &Tensor, group: usize, [integers, scales]: &[Tensor; 2]) -> Result {
    /// Adding this rounds to the nearest integer, ties to even.
    const ROUNDER: f32 = 12_582_912.0;
    rows(context, integers.ne, 16, |at, [values]| {
        context.read(x, x.row_start(at[1]), values);
        rotate(values, group);
        let scale = values.iter().fold(0.0, |max, value| value.abs().max(max)) / 127.0;
        let inverse = if scale == 0.0 { 0.0 } else { 1.0 / scale };
        for value in values.iter_mut() {
            *value = ((*value * inverse).clamp(-127.0, 127.0) + ROUNDER) - ROUNDER;
        }
        scales.set(at, scale);
        context.write(integers, at, values)
    })
}

fn check_pack(node: &Node) -> Result {
    let (x, [group]) = (node.source(0)?, sizes(node, 0)?);
    floats([x]).and(check_group(group, x.ne[0])).and(unpack(&node.dst, x.ne[0], x.rows()).map(drop))
}

fn pack(node: &Node, context: &Context) -> Result {
    let (x, [group], dst) = (node.source(0)?, sizes(node, 0)?, &node.dst);
    require(!context.in_place, "a result apart from its source")?;
    // SAFETY: no task is running, and the borrow ends here.
    unsafe { dst.bytes_mut(x.len(), dst.extent() - x.len()) }.fill(0);
    quantize(context, x, group, &unpack(dst, x.ne[0], x.rows())?)
}

/// Sources 2 and 3, a scale and a bias for each row of weights, may be absent. Parameter 2 is the rotation's group, or
/// 0 for none; parameter 4 is the group instead if the activations are already packed. Parameters 0 and 3 are
/// `MUL_MAT`'s precisions, which this always meets.
fn check_product(node: &Node) -> Result {
    let ([weights, x], [group, _, packed], dst) = (sources(node)?, sizes(node, 2)?, &node.dst);
    let [len, outputs, ..] = weights.ne;
    unused(node, 1)?;
    require(weights.dtype == DType::I8 && weights.rows() == outputs, "one matrix of i8 weights")?;
    require(dst.dtype == DType::F32 && dst.is_contiguous() && dst.ne[0] == outputs, "a contiguous f32 result")?;
    for vector in [2, 3].into_iter().filter_map(|index| node.optional(index)) {
        floats([vector]).and(require(vector.len() == outputs, "a scale and a bias for each row of weights"))?;
    }
    if packed > 0 {
        return check_group(packed, len).and(unpack(x, len, dst.rows()).map(drop));
    }
    floats([x]).and(check_group(group.max(1), len)).and(sized(x, [len, dst.ne[1], dst.ne[2], dst.ne[3]]))
}

/// The integers are multiplied as floats, which holds each product exactly.
fn product(node: &Node, context: &Context) -> Result {
    let ([weights, x], [group, _, packed]) = (sources(node)?, sizes(node, 2)?);
    let ([len, outputs, ..], count) = (weights.ne, node.dst.rows());
    let [integers, scales] = &if packed > 0 {
        unpack(x, len, count)?
    } else {
        let made =
            [context.temporary(DType::I8, [len, count, 1, 1])?, context.temporary(DType::F32, [1, count, 1, 1])?];
        quantize(context, x, group, &made).map(|()| made)?
    };
    let vector = |index| node.optional(index).map(|vector| as_floats(context, vector)).transpose();
    let steps = [(Binary::Mul, vector(2)?), (Binary::Add, vector(3)?)];
    let dst = reshaped(&node.dst, [outputs, count, 1, 1]).ok_or(Error::Internal)?;
    require(!weights.overlaps(&dst), "a result apart from the weights")?;
    let [integers, scales] = [apart(context, integers, &dst)?, apart(context, scales, &dst)?];
    let width = count.div_ceil(count.div_ceil((PART_FLOATS / len.max(1)).max(FEWEST_COLUMNS)));
    for first in (0..count).step_by(width) {
        let part = |all: &Tensor| {
            all.view(all.offset([0, first, 0, 0]), all.dtype, [all.ne[0], width.min(count - first), 1, 1], all.nb)
        };
        let mut product = Node::new(&matmul::OPS[0], [0; PARAMS], part(&dst)?);
        product.set_source(0, *weights);
        product.set_source(1, part(&integers)?);
        product.compute(context)?;
    }
    pieces(context, dst.ne, 3, [1, 1], |at, len, [mut spare, mut values]| {
        let scale = scales.get([0, at[1], 0, 0]);
        context.kernels.binary_scalar(Binary::Mul, context.borrow(&dst, at, spare), scale, values);
        for (op, vector) in steps.iter().filter_map(|(op, vector)| Some((*op, vector.as_ref()?))) {
            context.kernels.binary(op, values, span(vector, [at[0], 0, 0, 0], len), spare);
            std::mem::swap(&mut values, &mut spare);
        }
        context.write(&dst, at, values)
    })
}
