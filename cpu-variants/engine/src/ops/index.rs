//! Reading and writing rows by index.

use super::copy::converts;
use super::shape::{floats, indices, sized, sources};
use super::transfer::copy_run;
use super::walk::{At, PIECE, grid, pieces, try_produce, wrap};
use crate::{Context, Error, Node, Op, Result, Tensor, require};
use bytemuck::pod_read_unaligned;
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[
    Op::new(c"GET_ROWS", 2, 0, check_get, get_rows),
    // Source 2 is the tensor that the result is a view of.
    Op::new(c"SET_ROWS", 3, 0, check_set, set_rows),
    Op::new(c"GET_ROWS_BACK", 2, 0, check_get_back, get_rows_back),
];

fn check_get(node: &Node) -> Result {
    let [table, ids] = sources(node)?;
    indices(ids)?;
    converts(table, &node.dst)?;
    require(ids.ne[1] <= table.ne[2] && ids.ne[2] <= table.ne[3] && ids.ne[3] == 1, "a table for each row of indices")?;
    sized(&node.dst, [table.ne[0], ids.ne[0], ids.ne[1], ids.ne[2]])
}

fn get_rows(node: &Node, context: &Context) -> Result {
    let ([table, ids], dst) = (sources(node)?, &node.dst);
    require(!table.overlaps(dst), "a result apart from the table")?;
    if dst.ne[0] == 1 && (table.dtype, dst.dtype) == (DType::F32, DType::F32) {
        return gather(node, context);
    }
    pieces(context, dst.ne, if table.dtype.is_quantized() { 4 } else { 1 }, [1], |at, _, [buffer]| {
        let row = ids.get_index([at[1], at[2], at[3], 0], table.ne[1])?;
        copy_run(context, table, [at[0], row, at[2], at[3]], dst, at, buffer)
    })
}

/// The rows of one element of a tensor, as elements of rows.
fn as_elements(tensor: &Tensor) -> Tensor {
    let mut view = *tensor;
    view.ne.rotate_left(1);
    view.nb.rotate_left(1);
    view
}

/// Calls `visit` with each of `count` indices into `len` things, from `at` on along a row.
#[inline(always)]
fn for_each_index(ids: &Tensor, at: At, count: usize, len: usize, mut visit: impl FnMut(usize, usize)) -> Result {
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

/// Gets rows of one float, which is how experts' weights are picked.
fn gather(node: &Node, context: &Context) -> Result {
    let ([table, ids], dst) = (sources(node)?, as_elements(&node.dst));
    pieces(context, dst.ne, 4, [1], |at, len, [buffer]| {
        let (table, start) = (*table, table.offset([0, 0, at[1], at[2]]));
        try_produce(context, &dst, at, buffer, |out| {
            for_each_index(ids, at, len, table.ne[1], |i, row| {
                out[i] = pod_read_unaligned(table.bytes(start + row * table.nb[1], 4));
            })
        })
    })
}

fn check_set(node: &Node) -> Result {
    let ([from, ids], dst) = (sources(node)?, &node.dst);
    indices(ids)?;
    converts(from, dst)?;
    sized(dst, [from.ne[0], dst.ne[1], from.ne[2], from.ne[3]])?;
    let covers = from.ne[2].is_multiple_of(ids.ne[1]) && from.ne[3].is_multiple_of(ids.ne[2]);
    require(covers && ids.ne[0] == from.ne[1] && ids.ne[3] == 1, "an index for each row")
}

/// As in ggml, which of its values a row holds is not defined if its index occurs twice.
fn set_rows(node: &Node, context: &Context) -> Result {
    let ([from, ids], dst) = (sources(node)?, &node.dst);
    let overlaps = from.overlaps(dst) || ids.overlaps(dst);
    if from.ne[0] == 1 && from.dtype != dst.dtype && !overlaps && dst.has_atomic_elements() {
        return scatter(node, context);
    }
    let cost = if dst.dtype.is_quantized() { 16 } else { 1 };
    let write = |context: &Context| {
        pieces(context, from.ne, cost, [1], |at, _, [buffer]| {
            let row = ids.get_index(wrap([at[1], at[2], at[3], 0], ids.ne), dst.ne[1])?;
            let to = [at[0], row, at[2], at[3]];
            if overlaps {
                context.read(from, at, buffer);
                return context.write(dst, to, buffer);
            }
            copy_run(context, from, at, dst, to, buffer)
        })
    };
    let context = &context.with_overlap(overlaps);
    if context.threads() > 1 && (overlaps || may_repeat(ids, dst.ne[1])) {
        context.in_order(write)
    } else {
        write(context)
    }
}

/// Whether a row of indices into `len` things may hold one twice. Hosts' indices mostly rise, which is quick to see.
fn may_repeat(ids: &Tensor, len: usize) -> bool {
    let mut seen = Vec::<u64>::new();
    (0..ids.rows()).map(|row| ids.row_start(row)).any(|[_, i1, i2, i3]| {
        let mut row = (0..ids.ne[0]).map(|i| ids.get_integer([i, i1, i2, i3]) as usize);
        if row.clone().is_sorted_by(|a, b| a < b) {
            return false;
        }
        seen.clear();
        seen.try_reserve(len.div_ceil(64)).is_err() || {
            seen.resize(len.div_ceil(64), 0);
            let bit = |index: usize| 1 << (index % 64);
            row.any(|i| seen.get_mut(i / 64).is_none_or(|word| std::mem::replace(word, *word | bit(i)) & bit(i) != 0))
        }
    })
}

/// Sets rows of one element, which is how a transposed value cache is filled, converting many at a time.
fn scatter(node: &Node, context: &Context) -> Result {
    let ([from, ids], dst) = (sources(node)?, &node.dst);
    let (values, size) = (as_elements(from), dst.dtype.block_bytes());
    pieces(context, values.ne, 4, [1, size.div_ceil(4)], |at, len, [buffer, encoded]| {
        let encoded = &mut bytemuck::cast_slice_mut(encoded)[..len * size];
        context.kernels.encode(dst.dtype, context.borrow(&values, at, buffer), encoded);
        let (dst, start) = (*dst, dst.offset([0, 0, at[1], at[2]]));
        for_each_index(ids, wrap(at, ids.ne), len, dst.ne[1], |i, row| {
            let put = |size| dst.store(start + row * dst.nb[1], &encoded[i * size..][..size]);
            // With the usual size as a constant, the move needs no call.
            if size == 2 { put(2) } else { put(size) }
        })
    })
}

fn check_get_back(node: &Node) -> Result {
    let ([gradient, ids], dst) = (sources(node)?, &node.dst);
    floats([gradient, dst])?;
    indices(ids)?;
    sized(ids, [ids.ne[0].min(gradient.ne[1]), gradient.ne[2], gradient.ne[3], 1])?;
    sized(dst, [gradient.ne[0], dst.ne[1], gradient.ne[2], gradient.ne[3]])
}

/// Each task owns a band of the result's rows, and adds to them in the order of the indices.
fn get_rows_back(node: &Node, context: &Context) -> Result {
    const BANDS: usize = 16;
    let ([gradient, ids], dst) = (sources(node)?, &node.dst);
    let [len, rows, ne2, ne3] = dst.ne;
    if gradient.overlaps(dst) {
        return Err(Error::Unsupported("a result apart from the gradient"));
    }
    let band = rows.div_ceil(BANDS);
    let (counts, cost) = ([len.div_ceil(PIECE), rows.div_ceil(band), ne2, ne3], len.min(PIECE) * band + ids.ne[0]);
    grid(context, counts, cost, [PIECE; 2], |[piece, index, i2, i3], [sum, buffer]| {
        let (i0, owned) = (piece * PIECE, index * band..rows.min((index + 1) * band));
        let (sum, buffer) = (&mut sum[..PIECE.min(len - i0)], &mut buffer[..PIECE.min(len - i0)]);
        owned.clone().try_for_each(|row| context.produce(dst, [i0, row, i2, i3], sum, |out| out.fill(0.0)))?;
        for i in 0..ids.ne[0] {
            let row = ids.get_index([i, i2, i3, 0], rows)?;
            if owned.contains(&row) {
                context.read(dst, [i0, row, i2, i3], sum);
                context.kernels.blend(sum, 1.0, context.borrow(gradient, [i0, i, i2, i3], buffer), 1.0);
                context.write(dst, [i0, row, i2, i3], sum)?;
            }
        }
        Ok(())
    })
}
