//! Reading and writing rows by index.

use super::check::{floats, indices, sized, sources};
use super::copy::converts;
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op, Reads, Term};
use crate::tasks::{Context, copy_run, for_each_index, grid, pieces, set_rows, try_produce};
use crate::tensors::{Output, PIECE};
use bytemuck::pod_read_unaligned;
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[
    Op::new(c"GET_ROWS", 2, 0, check_get, get_rows).fusing_as(Term::GetRows),
    // Source 2 is the tensor that the result is a view of.
    Op::new(c"SET_ROWS", 3, 0, check_set, |node, dst, context| {
        set_rows(context, node.source(0)?, node.source(1)?, dst)
    })
    .reading(Reads::SetRows),
    Op::new(c"GET_ROWS_BACK", 2, 0, check_get_back, get_rows_back),
];

fn check_get(node: &Node) -> Result {
    let [table, ids] = sources(node)?;
    indices(ids)?;
    converts(table, &node.dst)?;
    require(ids.ne[1] <= table.ne[2] && ids.ne[2] <= table.ne[3] && ids.ne[3] == 1, "a table for each row of indices")?;
    sized(&node.dst, [table.ne[0], ids.ne[0], ids.ne[1], ids.ne[2]])
}

fn get_rows(node: &Node, dst: Output, context: &Context) -> Result {
    let [table, ids] = sources(node)?;
    require(!table.overlaps(&dst), "a result apart from the table")?;
    if dst.ne[0] == 1 && (table.dtype, dst.dtype) == (DType::F32, DType::F32) {
        return gather(node, dst, context);
    }
    pieces(context, dst, if table.dtype.is_quantized() { 4 } else { 1 }, [1], |dst, at, _, [buffer]| {
        let row = ids.get_index([at[1], at[2], at[3], 0], table.ne[1])?;
        copy_run(context, table, [at[0], row, at[2], at[3]], dst, at, buffer)
    })
}

/// Gets rows of one float, which is how experts' weights are picked.
fn gather(node: &Node, dst: Output, context: &Context) -> Result {
    let ([table, ids], dst) = (sources(node)?, dst.swapped(0, 1).swapped(1, 2).swapped(2, 3));
    pieces(context, dst, 4, [1], |dst, at, len, [buffer]| {
        let (table, start) = (*table, table.offset([0, 0, at[1], at[2]]));
        try_produce(context, dst, at, buffer, |out| {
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

fn check_get_back(node: &Node) -> Result {
    let ([gradient, ids], dst) = (sources(node)?, &node.dst);
    floats([gradient, dst])?;
    indices(ids)?;
    sized(ids, [ids.ne[0].min(gradient.ne[1]), gradient.ne[2], gradient.ne[3], 1])?;
    sized(dst, [gradient.ne[0], dst.ne[1], gradient.ne[2], gradient.ne[3]])
}

/// Each task owns a band of the result's rows, and adds to them in the order of the indices.
fn get_rows_back(node: &Node, dst: Output, context: &Context) -> Result {
    const BANDS: usize = 16;
    let [gradient, ids] = sources(node)?;
    let [len, rows, ..] = dst.ne;
    if gradient.overlaps(&dst) {
        return Err(Error::Unsupported("a result apart from the gradient"));
    }
    let band = rows.div_ceil(BANDS);
    let cost = len.min(PIECE) * band + ids.ne[0];
    grid(context, dst, [PIECE, band, 1, 1], cost, [PIECE; 2], |dst, [i0, first, i2, i3], [sum, buffer]| {
        let owned = first..first + dst.size()[1];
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
