//! Operators that copy a tensor whole, or into part of another.

use super::check::{all_floats, flag, is_real, repeats, sized, sizes, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Reads, Term};
use crate::tasks::{Context, bands, copy, copy_run, map, pieces, rows_together, spread};
use crate::tensors::{Output, Tensor, swapped, wrap};
use ggml_fat_formats::DType;
use ggml_fat_kernels::row::Binary;

pub const OPS: &[Op] = &[
    Op::new(c"DUP", 1, 0, check_copy, run_copy).staging_overlaps(),
    Op::new(c"CONT", 1, 0, check_copy, run_copy).fusing_as(Term::Contiguous).staging_overlaps(),
    // Source 1 is the tensor that the result is a view of.
    Op::new(c"CPY", 2, 0, check_copy, run_copy).reading(Reads::Copy).fusing_as(Term::Copy).staging_overlaps(),
    Op::new(c"CONCAT", 2, 1, check_concat, concat).fusing_as(Term::Concat),
    Op::new(c"REPEAT", 1, 0, check_repeat, repeat).fusing_as(Term::Repeat),
    Op::new(c"SET", 2, 5, check_set, set),
    Op::new(c"ACC", 2, 5, |node| all_floats(node).and(window(node).map(drop)), accumulate),
];

/// Requires types that convert through `f32` with one rounding at most.
pub fn converts(from: &Tensor, to: &Tensor) -> Result {
    require(from.dtype == to.dtype || is_real(from) || is_real(to), "one type, or a floating-point type on one side")
}

fn check_copy(node: &Node) -> Result {
    let from = node.source(0)?;
    require(from.len() == node.dst.len(), "as many elements on both sides")?;
    converts(from, &node.dst)
}

fn run_copy(node: &Node, dst: Output, context: &Context) -> Result {
    copy(context, node.source(0)?, dst)
}

fn check_concat(node: &Node) -> Result {
    let ([a, b], [axis]) = (sources(node)?, sizes(node, 0)?);
    require(axis < 4, "an axis below 4")?;
    require(a.dtype == b.dtype && a.dtype == node.dst.dtype, "tensors of one type")?;
    let mut ne = a.ne;
    ne[axis] = b.ne[axis];
    sized(b, ne)?;
    ne[axis] += a.ne[axis];
    sized(&node.dst, ne)
}

fn concat(node: &Node, mut dst: Output, context: &Context) -> Result {
    let ([a, b], [axis]) = (sources(node)?, sizes(node, 0)?);
    let mut at = [0; 4];
    copy(context, a, dst.reborrow().part(at, a.ne)?)?;
    at[axis] = a.ne[axis];
    copy(context, b, dst.part(at, b.ne)?)
}

fn check_repeat(node: &Node) -> Result {
    let from = node.source(0)?;
    require(from.dtype == node.dst.dtype && node.dst.has_packed_rows(), "one type, and a result with packed rows")?;
    repeats(from, &node.dst)
}

fn repeat(node: &Node, dst: Output, context: &Context) -> Result {
    let mut from = *node.source(0)?;
    if from.ne == dst.ne {
        return copy(context, &from, dst);
    }
    require(!dst.is_in_place(), "a result apart from its source")?;
    let to = if dst.is_contiguous() { dst.merged(std::slice::from_mut(&mut from)) } else { dst };
    let (together, width) = (rows_together([&to]), to.ne[0]);
    if to.dtype == DType::F32 && from.ne[..2] == [1, to.ne[1]] && to.ne[0] < 64 && together > 1 {
        let across = swapped(&from, 0, 1);
        return bands(context, to, together, 1, |to, at, rows, [values, buffer]| {
            let [_, row, i2, i3] = wrap(at, from.ne);
            let values = context.borrow(&across, [row, 0, i2, i3], &mut values[..rows]);
            context.produce(to, at, buffer, |out| {
                (0..width).for_each(|i| out.chunks_exact_mut(width).zip(values).for_each(|(row, x)| row[i] = *x));
            })
        });
    }
    pieces(context, to, 1, [1], |to, at, len, [buffer]| {
        let period = len.min(from.ne[0]);
        let mut source = wrap(at, from.ne);
        let head = period.min(from.ne[0] - source[0]);
        copy_run(context, &from, source, to, at, &mut buffer[..head])?;
        if head < period {
            source[0] = 0;
            copy_run(context, &from, source, to, [at[0] + head, at[1], at[2], at[3]], &mut buffer[head..period])?;
        }
        spread(to.bytes_mut(at, len)?, from.dtype.row_bytes(period));
        Ok(())
    })
}

/// The part of the result that source 1 goes into. The parameters are three strides and an offset, in bytes, and
/// whether the result is a view of source 0.
fn window<'a>(node: &Node<'a>) -> Result<Tensor<'a>> {
    let ([base, patch], [nb1, nb2, nb3, offset], dst) = (sources(node)?, sizes(node, 0)?, &node.dst);
    flag(node, 4)?;
    sized(base, dst.ne)?;
    require(base.dtype == dst.dtype && dst.is_contiguous(), "a contiguous result of source 0's type")?;
    let offset = if patch.is_empty() { 0 } else { offset };
    dst.view(offset, dst.dtype, patch.ne, [dst.dtype.block_bytes(), nb1, nb2, nb3])
}

fn check_set(node: &Node) -> Result {
    converts(node.source(1)?, &window(node)?)
}

fn set(node: &Node, dst: Output, context: &Context) -> Result {
    patch_with(node, dst, context, copy)
}

fn accumulate(node: &Node, dst: Output, context: &Context) -> Result {
    patch_with(node, dst, context, |context, patch, window| {
        let before = *window;
        map(context, window, [&before, patch], 1, &|[a, b], out| context.kernels.binary(Binary::Add, a, b, out))
    })
}

/// Copies source 0, then has `apply` put source 1 into its window, whose strides may name a place twice.
fn patch_with(
    node: &Node,
    mut dst: Output,
    context: &Context,
    apply: fn(&Context, &Tensor, Output) -> Result,
) -> Result {
    let ([base, patch], window) = (sources(node)?, window(node)?);
    copy(context, base, dst.reborrow())?;
    let [window] = dst.views([(window.address() - node.dst.address(), window.dtype, window.ne, window.nb)])?;
    if window.has_distinct_elements() && !patch.overlaps(&window) {
        apply(context, patch, window)
    } else {
        context.in_order(|context| apply(context, patch, window))
    }
}
