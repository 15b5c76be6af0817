//! Writing rows whose places are data. Tasks can share that only if no place is named twice, or if they store atomically.

use super::split::row_cost;
use super::{Context, copy_run};
use crate::error::{Error, Result};
use crate::tensors::{At, Output, PIECE, Shared, Tensor, points, swapped, wrap};
use bytemuck::pod_read_unaligned;
use ggml_fat_formats::DType;

/// Calls `visit` with each of `count` indices into `len` things, from `at` on along a row.
#[inline(always)]
pub fn for_each_index(ids: &Tensor, at: At, count: usize, len: usize, mut visit: impl FnMut(usize, usize)) -> Result {
    let (ids, start) = (*ids, ids.offset(at));
    for i in 0..count {
        let offset = start + i * ids.nb[0];
        let index = match ids.dtype {
            DType::I64 => pod_read_unaligned(ids.bytes(offset, 8)),
            _ => pod_read_unaligned::<i32>(ids.bytes(offset, 4)).into(),
        };
        visit(i, usize::try_from(index).ok().filter(|&index| index < len).ok_or(Error::OutOfRange { index, len })?);
    }
    Ok(())
}

/// Runs `work` at the start of each piece of a source of size `ne`, with a buffer of `width` floats for each of its elements.
fn source_pieces(
    context: &Context,
    [ne0, ne1, ne2, ne3]: At,
    [cost, width]: [usize; 2],
    work: impl Fn(At, &mut [f32]) -> Result + Sync,
) -> Result {
    let counts = [ne0.div_ceil(PIECE), ne1, ne2, ne3];
    context.split(counts.iter().product(), row_cost(ne0.min(PIECE), cost), |numbers, scratch| {
        let [buffer] = scratch.floats([width * ne0.min(PIECE)])?;
        points(counts, numbers).try_for_each(|[piece, i1, i2, i3]| {
            work([piece * PIECE, i1, i2, i3], &mut buffer[..width * PIECE.min(ne0 - piece * PIECE)])
        })
    })
}

/// Puts each row of `from` into the row of `dst` that its index names. As in ggml, which of its values a row holds is not defined
/// if its index occurs twice.
pub fn set_rows(context: &Context, from: &Tensor, ids: &Tensor, dst: Output) -> Result {
    let overlaps = from.overlaps(&dst) || ids.overlaps(&dst);
    // SAFETY: only `from` and `ids` are read.
    let dst = unsafe { dst.knowing(overlaps) }.share();
    if from.ne[0] == 1 && from.dtype != dst.dtype && !overlaps && dst.has_atomic_elements() {
        return set_elements(context, from, ids, dst);
    }
    let cost = if dst.dtype.is_quantized() { 16 } else { 1 };
    let write = |context: &Context| {
        source_pieces(context, from.ne, [cost, 1], |at, buffer| {
            let to = [at[0], ids.get_index(wrap([at[1], at[2], at[3], 0], ids.ne), dst.ne[1])?, at[2], at[3]];
            // SAFETY: either no other task has this row, or the tasks run in order.
            let dst = &mut unsafe { dst.claim(to, [buffer.len(), 1, 1, 1]) };
            if overlaps {
                context.read(from, at, buffer);
                return context.write(dst, to, buffer);
            }
            copy_run(context, from, at, dst, to, buffer)
        })
    };
    if context.threads() > 1 && (overlaps || !dst.has_distinct_elements() || may_repeat(context, ids, dst.ne[1])?) {
        context.in_order(write)
    } else {
        write(context)
    }
}

/// Whether a row of indices into `len` things may hold one twice. Hosts' indices mostly rise, which is quick to see.
fn may_repeat(context: &Context, ids: &Tensor, len: usize) -> Result<bool> {
    for [_, i1, i2, i3] in (0..ids.rows()).map(|row| ids.row_start(row)) {
        let mut row = (0..ids.ne[0]).map(|i| ids.get_integer([i, i1, i2, i3]) as usize);
        let rises = row.clone().is_sorted_by(|a, b| a < b);
        let repeats =
            |context: &Context| {
                let mut seen = context.temporary(DType::I8, [len.div_ceil(8), 1, 1, 1])?;
                let (seen, bit) = (seen.bytes_mut([0; 4], len.div_ceil(8))?, |index: usize| 1 << (index % 8));
                seen.fill(0);
                Ok::<_, Error>(row.any(|i| {
                    seen.get_mut(i / 8).is_none_or(|bits| std::mem::replace(bits, *bits | bit(i)) & bit(i) != 0)
                }))
            };
        if !rises && context.scope(repeats)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sets rows of one element, which is how a transposed value cache is filled, converting many at a time.
fn set_elements(context: &Context, from: &Tensor, ids: &Tensor, dst: Shared) -> Result {
    let (values, size) = (swapped(&swapped(&swapped(from, 0, 1), 1, 2), 2, 3), dst.dtype.block_bytes());
    source_pieces(context, values.ne, [4, 2], |at, buffer| {
        let (buffer, encoded) = buffer.split_at_mut(buffer.len() / 2);
        let (len, start) = (buffer.len(), dst.offset([0, 0, at[1], at[2]]));
        let (dst, encoded) = (dst, &mut bytemuck::cast_slice_mut(encoded)[..len * size]);
        context.kernels.encode(dst.dtype, context.borrow(&values, at, buffer), encoded);
        for_each_index(ids, wrap(at, ids.ne), len, dst.ne[1], |i, row| {
            // SAFETY: the offset is an element's, and every task only stores.
            let put = |size| unsafe { dst.store(start + row * dst.nb[1], &encoded[i * size..][..size]) };
            // With the usual size as a constant, the move needs no call.
            if size == 2 { put(2) } else { put(size) }
        })
    })
}
