//! Moving elements between tensors of any types and layouts.

use super::shape::{reshaped, swapped};
use super::walk::{At, PIECE, grid, merge_axes, pieces};
use crate::{Context, Error, Result, Tensor};
use ggml_fat_formats::DType;

/// The side of a square tile that fills half of a level 1 cache.
const TILE: usize = 64;
/// Rows shorter than this are quicker to move across than along.
const SHORT_ROW: usize = 8;

/// Copies and converts all of `from`'s elements, in order, to `to`, which has as many. The two may overlap.
pub fn copy(context: &Context, from: &Tensor, to: &Tensor) -> Result {
    if to.is_empty() {
        return Ok(());
    }
    if !from.overlaps(to) {
        if from.ne == to.ne {
            return copy_apart(context, *from, *to);
        }
        if let Some(to) = reshaped(to, from.ne) {
            return copy_apart(context, *from, to);
        }
        if let Some(from) = reshaped(from, to.ne) {
            return copy_apart(context, from, *to);
        }
    } else if (from.address(), from.dtype) == (to.address(), to.dtype)
        && ((from.ne, from.nb) == (to.ne, to.nb) || (from.is_contiguous() && to.is_contiguous()))
    {
        return Ok(());
    }
    let decodes = from.dtype.is_quantized() && from.dtype != to.dtype;
    let staged = context.temporary(if decodes { DType::F32 } else { from.dtype }, from.ne)?;
    copy_apart(context, *from, staged)?;
    copy_apart(context, reshaped(&staged, to.ne).ok_or(Error::Internal)?, *to)
}

/// `tensor` itself if it is contiguous, aligned `f32`s; else a temporary copy that is.
pub fn as_floats(context: &Context, tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype == DType::F32 && tensor.is_contiguous() && tensor.address().is_multiple_of(4) {
        return reshaped(tensor, tensor.ne).ok_or(Error::Internal);
    }
    let staged = context.temporary(DType::F32, tensor.ne)?;
    copy(context, tensor, &staged)?;
    Ok(staged)
}

/// `tensor` itself, or a temporary copy if it overlaps `dst`.
pub fn apart(context: &Context, tensor: &Tensor, dst: &Tensor) -> Result<Tensor> {
    if !tensor.overlaps(dst) {
        return Ok(*tensor);
    }
    let staged = context.temporary(tensor.dtype, tensor.ne)?;
    copy(context, tensor, &staged).map(|()| staged)
}

/// Borrows `len` elements from `at` on, across rows too, of a tensor that [`as_floats`] returned.
#[inline]
pub fn span(tensor: &Tensor, at: At, len: usize) -> &[f32] {
    bytemuck::cast_slice(tensor.bytes(tensor.offset(at), 4 * len))
}

/// [`copy`] between tensors of one shape that do not overlap.
fn copy_apart(context: &Context, mut from: Tensor, mut to: Tensor) -> Result {
    let context = &context.with_overlap(false);
    if (from.dtype, to.dtype) == (DType::I32, DType::I32) {
        // The transposing kernel moves any 32 bits.
        (from.dtype, to.dtype) = (DType::F32, DType::F32);
    }
    let blocks = from.dtype.is_quantized() || to.dtype.is_quantized();
    if !blocks && !to.has_packed_rows() {
        let axis = densest_axis(&to, 0);
        (from, to) = (swapped(&from, 0, axis), swapped(&to, 0, axis));
    }
    merge_axes(&mut to, std::slice::from_mut(&mut from));
    let short = to.ne[0] < SHORT_ROW && to.ne[1] > SHORT_ROW && from.dtype == to.dtype;
    let packed = from.has_packed_rows() && to.has_packed_rows();
    if packed && !short && from.dtype == to.dtype && to.ne[0] < PIECE {
        return copy_short_rows(context, &from, &to);
    }
    if blocks || (packed && !short) {
        return pieces(context, to.ne, 1, [1], |at, _, [buffer]| copy_run(context, &from, at, &to, at, buffer));
    }
    if short {
        return copy_tiles(context, &swapped(&from, 0, 1), &swapped(&to, 0, 1), false);
    }
    let axis = densest_axis(&from, 1);
    let (from, to) = (swapped(&from, 1, axis), swapped(&to, 1, axis));
    copy_tiles(context, &from, &to, from.dtype == DType::F32 && from.nb[1] == 4 && from.ne[1] > 1)
}

/// Moves packed rows of one type, several to a task.
fn copy_short_rows(context: &Context, from: &Tensor, to: &Tensor) -> Result {
    let ([len, ne1, ne2, ne3], together) = (to.ne, 2 * PIECE / to.ne[0]);
    grid(context, [1, ne1.div_ceil(together), ne2, ne3], ne1.min(together) * (len + 16), [], |mut at, []| {
        at[1] *= together;
        let runs = [(from, from.offset(at)), (to, to.offset(at))];
        move_blocks(runs, 1, together.min(ne1 - at[1]), to.dtype.row_bytes(len));
        Ok(())
    })
}

/// The axis, from `first` on, along which elements lie closest.
fn densest_axis(tensor: &Tensor, first: usize) -> usize {
    (first..4).filter(|&axis| tensor.ne[axis] > 1).min_by_key(|&axis| tensor.nb[axis]).unwrap_or(first)
}

/// Copies a tile of the first two axes at a time, so that both sides use whole cache lines.
fn copy_tiles(context: &Context, from: &Tensor, to: &Tensor, transposes: bool) -> Result {
    let [ne0, ne1, ne2, ne3] = to.ne;
    let width = ne0.min(TILE * TILE / ne1.min(TILE));
    let height = ne1.min(TILE * TILE / width);
    let across = swapped(from, 0, 1);
    let whole_rows = width == ne0 && to.has_packed_rows() && to.nb[1] == to.dtype.row_bytes(ne0);
    let counts = [ne0.div_ceil(width), ne1.div_ceil(height), ne2, ne3];
    grid(context, counts, 2 * width * height, [width * height], |[x, y, i2, i3], [tile]| {
        let (x, y) = (x * width, y * height);
        let (width, height) = (width.min(ne0 - x), height.min(ne1 - y));
        let tile = &mut tile[..width * height];
        if !transposes {
            let mut starts = (y..y + height).map(|y| [x, y, i2, i3]);
            return starts.try_for_each(|at| copy_run(context, from, at, to, at, &mut tile[..width]));
        }
        read_transposed(context, &across, [y, x, i2, i3], width, tile);
        if whole_rows {
            return context.write(to, [x, y, i2, i3], tile);
        }
        (y..).zip(tile.chunks(width)).try_for_each(|(y, row)| context.write(to, [x, y, i2, i3], row))
    })
}

/// Reads a box of `rows` rows that starts at `at`, so that `out[column * rows + row]` is each element.
pub fn read_transposed(context: &Context, from: &Tensor, at: At, rows: usize, out: &mut [f32]) {
    let (columns, stride) = (out.len() / rows, from.nb[1] / 4);
    if from.nb[1].is_multiple_of(4)
        && u32::try_from(stride).is_ok()
        && let Some(values) = from.floats(at, (rows - 1) * stride + columns)
    {
        return context.kernels.transpose(values, stride, [rows, columns], out, rows);
    }
    let across = swapped(from, 0, 1);
    for (column, out) in (at[0]..).zip(out.chunks_mut(rows)) {
        context.read(&across, [at[1], column, at[2], at[3]], out);
    }
}

/// Copies and converts `buffer.len()` elements along a row. The two runs must not overlap.
#[inline]
pub fn copy_run(context: &Context, from: &Tensor, source: At, to: &Tensor, at: At, buffer: &mut [f32]) -> Result {
    let (dtype, len) = (from.dtype, buffer.len());
    if dtype != to.dtype {
        return match from.floats(source, len) {
            Some(values) => context.write(to, at, values),
            None => context.produce(to, at, buffer, |out| context.read(from, source, out)),
        };
    }
    if from.has_packed_rows() && to.has_packed_rows() {
        to.copy_from(to.offset(at), from, from.offset(source), dtype.row_bytes(len));
        return Ok(());
    }
    let runs = [(from, from.offset(source)), (to, to.offset(at))];
    match dtype.block_bytes() {
        2 => move_blocks(runs, 0, dtype.blocks(len), 2),
        4 => move_blocks(runs, 0, dtype.blocks(len), 4),
        size => move_blocks(runs, 0, dtype.blocks(len), size),
    }
    Ok(())
}

/// Moves blocks of `size` bytes that lie along an axis. It is inlined so that a constant size needs no calls.
#[inline(always)]
fn move_blocks([(from, source), (to, target)]: [(&Tensor, usize); 2], axis: usize, count: usize, size: usize) {
    let (from, to) = (*from, *to);
    for i in 0..count {
        to.copy_from(target + i * to.nb[axis], &from, source + i * from.nb[axis], size);
    }
}
