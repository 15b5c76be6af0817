//! Moving elements between tensors of any types and layouts.

use super::{ALL, Context, bands, grid, pieces, rows_together};
use crate::error::{Error, Result};
use crate::tensors::{At, Output, PIECE, Tensor, reshaped, swapped};
use ggml_fat_formats::DType;

/// The side of a square tile that fills half of a level 1 cache.
const TILE: usize = 64;
/// Rows shorter than this are quicker to move across than along.
const SHORT_ROW: usize = 8;
/// Rows are worth gathering before they are converted if a piece holds so many.
const GATHERED_ROWS: usize = 8;

/// Copies and converts all of `from`'s elements, in order, to `to`, which has as many. The two may overlap.
pub fn copy(context: &Context, from: &Tensor, to: Output) -> Result {
    if to.is_empty() {
        return Ok(());
    }
    if !from.overlaps(&to) {
        if from.ne == to.ne {
            return copy_apart(context, *from, to);
        }
        if reshaped(&to, from.ne).is_some() {
            return copy_apart(context, *from, to.reshaped(from.ne)?);
        }
        if let Some(from) = reshaped(from, to.ne) {
            return copy_apart(context, from, to);
        }
    } else if (from.address(), from.dtype) == (to.address(), to.dtype)
        && ((from.ne, from.nb) == (to.ne, to.nb) || (from.is_contiguous() && to.is_contiguous()))
    {
        return Ok(());
    }
    let decodes = from.dtype.is_quantized() && from.dtype != to.dtype;
    let staged = staged(context, from, if decodes { DType::F32 } else { from.dtype })?;
    copy_apart(context, reshaped(&staged, to.ne).ok_or(Error::Internal)?, to)
}

/// A contiguous, temporary copy of a tensor, in some type.
fn staged<'a>(context: &'a Context, tensor: &Tensor, dtype: DType) -> Result<Tensor<'a>> {
    let mut staged = context.temporary(dtype, tensor.ne)?;
    copy(context, tensor, staged.reborrow()).map(|()| staged.finish())
}

/// `tensor` itself if it is contiguous, aligned `f32`s; else a temporary copy that is.
pub fn as_floats<'a>(context: &'a Context, tensor: &Tensor<'a>) -> Result<Tensor<'a>> {
    if tensor.is_plain() {
        reshaped(tensor, tensor.ne).ok_or(Error::Internal)
    } else {
        staged(context, tensor, DType::F32)
    }
}

/// `tensor` itself, or a temporary copy if it overlaps `dst`.
pub fn apart<'a>(context: &'a Context, tensor: &Tensor<'a>, dst: &Tensor) -> Result<Tensor<'a>> {
    if tensor.overlaps(dst) { staged(context, tensor, tensor.dtype) } else { Ok(*tensor) }
}

/// Clears every bit of a contiguous output.
pub fn zero(context: &Context, to: Output) -> Result {
    const BYTES: usize = 16 << 10;
    let ne = [to.extent(), 1, 1, 1];
    let [bytes] = to.views([(0, DType::I8, ne, Tensor::packed_strides(DType::I8, ne))])?;
    grid(context, bytes, [BYTES, 1, 1, 1], BYTES / 16, [], |to, at, []| {
        // SAFETY: nothing is read.
        unsafe { to.overwrite(at, to.size()[0]) }.fill(0);
        Ok(())
    })
}

/// Borrows `len` elements from `at` on, across rows too, of a tensor that [`as_floats`] returned.
#[inline]
pub fn span<'a>(tensor: &Tensor<'a>, at: At, len: usize) -> &'a [f32] {
    bytemuck::cast_slice(tensor.bytes(tensor.offset(at), 4 * len))
}

/// [`copy`] between tensors of one shape that do not overlap.
fn copy_apart(context: &Context, mut from: Tensor, to: Output) -> Result {
    // SAFETY: only `from` is read.
    let mut to = unsafe { to.knowing(false) };
    if (from.dtype, to.dtype) == (DType::I32, DType::I32) {
        // The transposing kernel moves any 32 bits.
        (from.dtype, to) = (DType::F32, to.retyped(DType::F32));
    }
    let blocks = from.dtype.is_quantized() || to.dtype.is_quantized();
    if !blocks && !to.has_packed_rows() {
        let axis = densest_axis(&to, 0);
        (from, to) = (swapped(&from, 0, axis), to.swapped(0, axis));
    }
    let to = to.merged(std::slice::from_mut(&mut from));
    let short = to.ne[0] < SHORT_ROW && to.ne[1] > SHORT_ROW && from.dtype == to.dtype;
    let packed = from.has_packed_rows() && to.has_packed_rows();
    if packed && !short && from.dtype == to.dtype && to.ne[0] < PIECE {
        return copy_short_rows(context, &from, to);
    }
    if packed && !short && from.dtype == DType::F32 && rows_together([&to]) >= GATHERED_ROWS {
        return convert_short_rows(context, &from, to);
    }
    if blocks || (packed && !short) {
        return pieces(context, to, 1, [1], |to, at, _, [buffer]| copy_run(context, &from, at, to, at, buffer));
    }
    if short {
        return copy_tiles(context, &swapped(&from, 0, 1), to.swapped(0, 1), false);
    }
    let axis = densest_axis(&from, 1);
    let (from, to) = (swapped(&from, 1, axis), to.swapped(1, axis));
    copy_tiles(context, &from, to, from.dtype == DType::F32 && from.nb[1] == 4 && from.ne[1] > 1)
}

/// Moves packed rows of one type, several to a task.
fn copy_short_rows(context: &Context, from: &Tensor, to: Output) -> Result {
    let ([len, ne1, ..], together) = (to.ne, 2 * PIECE / to.ne[0]);
    grid(context, to, [ALL, together, 1, 1], ne1.min(together) * (len + 16), [], |to, at, []| {
        to.copy_runs(at, (from, at), [1, to.size()[1], len, from.dtype.row_bytes(len)]);
        Ok(())
    })
}

/// Gathers packed rows of `f32`s, and converts them to adjacent rows in one run.
fn convert_short_rows(context: &Context, from: &Tensor, to: Output) -> Result {
    let (len, together) = (to.ne[0], rows_together([&to]));
    bands(context, to, together, 1, |to, at, rows, [values]| {
        Output::over(values, DType::F32, [len, rows, 1, 1])?.copy_runs([0; 4], (from, at), [1, rows, len, 4 * len]);
        context.write(to, at, values)
    })
}

/// The axis, from `first` on, along which elements lie closest.
fn densest_axis(tensor: &Tensor, first: usize) -> usize {
    (first..4).filter(|&axis| tensor.ne[axis] > 1).min_by_key(|&axis| tensor.nb[axis]).unwrap_or(first)
}

/// Copies a tile of the first two axes at a time, so that both sides use whole cache lines.
fn copy_tiles(context: &Context, from: &Tensor, to: Output, transposes: bool) -> Result {
    let [ne0, ne1, ..] = to.ne;
    let width = ne0.min(TILE * TILE / ne1.min(TILE));
    let height = ne1.min(TILE * TILE / width);
    let across = swapped(from, 0, 1);
    let whole_rows = width == ne0 && to.has_packed_rows() && to.nb[1] == to.dtype.row_bytes(ne0);
    grid(context, to, [width, height, 1, 1], 2 * width * height, [width * height], |to, [x, y, i2, i3], [tile]| {
        let [width, height, ..] = to.size();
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
pub fn copy_run(context: &Context, from: &Tensor, source: At, to: &mut Output, at: At, buffer: &mut [f32]) -> Result {
    let (dtype, len) = (from.dtype, buffer.len());
    if dtype != to.dtype {
        return match from.floats(source, len) {
            Some(values) => context.write(to, at, values),
            None => context.produce(to, at, buffer, |out| context.read(from, source, out)),
        };
    }
    let (from, packed, count) = ((from, source), from.has_packed_rows() && to.has_packed_rows(), dtype.blocks(len));
    match dtype.block_bytes() {
        _ if packed => to.copy_runs(at, from, [0, 1, len, dtype.row_bytes(len)]),
        2 => to.copy_runs(at, from, [0, count, 1, 2]),
        4 => to.copy_runs(at, from, [0, count, 1, 4]),
        size => to.copy_runs(at, from, [0, count, dtype.block_len(), size]),
    }
    Ok(())
}
