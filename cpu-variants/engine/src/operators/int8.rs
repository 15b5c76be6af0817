//! stable-diffusion.cpp's products of 8-bit integers, with a scale for each row on either side.
//!
//! Activations may be rotated before they are quantised: each group of 4^n is multiplied by the n-th Kronecker power
//! of a 4 x 4 Hadamard matrix, and normalised. Once quantised they may be *packed* into one `I8` matrix: the rows,
//! zero rows up to a multiple of four, then the rows' scales as `f32`s.

use super::check::{floats, sized, sizes, sources, unused};
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op};
use crate::product::multiply;
use crate::tasks::{ALL, Context, apart, as_floats, grids, pieces, span, zero};
use crate::tensors::{At, Output, Tensor, Tiles, part};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;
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

/// Where the quantised rows and the scales lie in a packed matrix: each as its offset, type, size and strides.
fn layout(packed: &Tensor, len: usize, rows: usize) -> Result<[(usize, DType, At, At); 2]> {
    require(packed.dtype == DType::I8 && packed.is_contiguous() && len > 0, "a contiguous packed i8 matrix")?;
    let padded = rows.next_multiple_of(4);
    sized(packed, [len, padded + (4 * rows).div_ceil(len), 1, 1])?;
    let parts = [(0, DType::I8, [len, rows, 1, 1]), (len * padded, DType::F32, [1, rows, 1, 1])];
    Ok(parts.map(|(offset, dtype, ne)| (offset, dtype, ne, Tensor::packed_strides(dtype, ne))))
}

/// The quantised rows and the scales in a packed matrix.
fn unpack<'a>(packed: &Tensor<'a>, len: usize, rows: usize) -> Result<[Tensor<'a>; 2]> {
    let [integers, scales] =
        layout(packed, len, rows)?.map(|(offset, dtype, ne, nb)| packed.view(offset, dtype, ne, nb));
    Ok([integers?, scales?])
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
fn quantize(context: &Context, x: &Tensor, group: usize, outputs: [Output; 2]) -> Result {
    /// Adding this rounds to the nearest integer, ties to even.
    const ROUNDER: f32 = 12_582_912.0;
    grids(
        context,
        outputs.map(|output| Tiles::new(output, [ALL, 1, 1, 1])),
        16 * x.ne[0] + 64,
        [x.ne[0]],
        |tiles, row, [values]| {
            let ([integers, Some(mut scales)], at) = (tiles, [0, row, 0, 0]) else { return Err(Error::Internal) };
            context.read(x, x.row_start(at[1]), values);
            rotate(values, group);
            let scale = values.iter().fold(0.0, |max, value| value.abs().max(max)) / 127.0;
            let inverse = if scale == 0.0 { 0.0 } else { 1.0 / scale };
            for value in values.iter_mut() {
                *value = ((*value * inverse).clamp(-127.0, 127.0) + ROUNDER) - ROUNDER;
            }
            scales.set(at, scale);
            integers.map_or(Ok(()), |mut integers| context.write(&mut integers, at, values))
        },
    )
}

fn check_pack(node: &Node) -> Result {
    let (x, [group]) = (node.source(0)?, sizes(node, 0)?);
    floats([x]).and(check_group(group, x.ne[0])).and(unpack(&node.dst, x.ne[0], x.rows()).map(drop))
}

fn pack(node: &Node, mut dst: Output, context: &Context) -> Result {
    let (x, [group]) = (node.source(0)?, sizes(node, 0)?);
    require(!dst.is_in_place(), "a result apart from its source")?;
    let (parts, padding) = (layout(&dst, x.ne[0], x.rows())?, [x.ne[0], dst.ne[1] - x.rows(), 1, 1]);
    zero(context, dst.reborrow().part([0, x.rows(), 0, 0], padding)?)?;
    quantize(context, x, group, dst.views(parts)?)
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
fn product(node: &Node, dst: Output, context: &Context) -> Result {
    let ([weights, x], [group, _, packed]) = (sources(node)?, sizes(node, 2)?);
    let ([len, outputs, ..], count) = (weights.ne, node.dst.rows());
    let [integers, scales] = &if packed > 0 {
        unpack(x, len, count)?
    } else {
        let mut made =
            [context.temporary(DType::I8, [len, count, 1, 1])?, context.temporary(DType::F32, [1, count, 1, 1])?];
        quantize(context, x, group, made.each_mut().map(Output::reborrow))?;
        made.map(Output::finish)
    };
    let vector = |index| node.optional(index).map(|vector| as_floats(context, vector)).transpose();
    let steps = [(Binary::Mul, vector(2)?), (Binary::Add, vector(3)?)];
    let mut dst = dst.reshaped([outputs, count, 1, 1])?;
    let [integers, scales] = [apart(context, integers, &dst)?, apart(context, scales, &dst)?];
    let width = count.div_ceil(count.div_ceil((PART_FLOATS / len.max(1)).max(FEWEST_COLUMNS)));
    for first in (0..count).step_by(width) {
        let (at, columns) = ([0, first, 0, 0], width.min(count - first));
        let (x, dst) = (part(&integers, at, [len, columns, 1, 1])?, dst.reborrow().part(at, [outputs, columns, 1, 1])?);
        multiply(context, weights, &x, dst, Precision::Exact)?;
    }
    pieces(context, dst, 3, [1, 1], |dst, at, len, [mut spare, mut values]| {
        let scale = scales.get([0, at[1], 0, 0]);
        context.kernels.binary_scalar(Binary::Mul, context.borrow(dst, at, spare), scale, values);
        for (op, vector) in steps.iter().filter_map(|(op, vector)| Some((*op, vector.as_ref()?))) {
            context.kernels.binary(op, values, span(vector, [at[0], 0, 0, 0], len), spare);
            std::mem::swap(&mut values, &mut spare);
        }
        context.write(dst, at, values)
    })
}
