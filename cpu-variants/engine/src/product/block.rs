//! A block of rows times a part's columns, in each form.

use super::batch::Batch;
use super::line::Block;
use super::operands::Column;
use super::part::Part;
use super::tiles;
use crate::error::Result;
use crate::threads::Scratch;
use ggml_fat_kernels::product::{Ahead, DotKernel, Form, Streams, StripColumn, StripKernel, Strips};
use ggml_fat_kernels::tuning::Tuning;
use std::ops::Range;

/// No pass of the strip form has more.
const MOST_STRIP_COLUMNS: usize = 6;

pub fn multiply(batch: &Batch, block: Block, scratch: &mut Scratch) -> Result {
    let Block { ref part, slab, units, columns, next } = block;
    let rows = |[start, end]: [usize; 2]| slab.end.min(slab.start + start)..slab.end.min(slab.start + end);
    let reads = |rows: Range<usize>| {
        batch.context.team.reads(part.address(rows.start)..part.address(rows.end));
        rows
    };
    let whole_units = || reads(rows([units.start, units.end].map(|unit| unit * part.recipe.layout.rows)));
    match part.recipe.form {
        Form::Dot(kernel) => {
            for first in (0..Streams::COUNT).map(|stream| stream * slab.len().div_ceil(Streams::COUNT)) {
                reads(rows([first + units.start, first + units.end]));
            }
            dots(kernel, batch, part, [slab, units], next, scratch)
        }
        Form::Strip(kernel) => strips(kernel, batch, part, [whole_units(), columns], next, scratch),
        Form::Tile(kernel) => tiles::multiply(kernel, batch, part, [whole_units(), columns], scratch),
    }
}

/// The dot form. A slab of the matrix is as many streams of rows, and `rows` counts within each.
fn dots(
    kernel: &dyn DotKernel,
    batch: &Batch,
    part: &Part,
    [slab, rows]: [Range<usize>; 2],
    next: usize,
    scratch: &mut Scratch,
) -> Result {
    let records = batch.records_of(part);
    let (total, len) = (slab.len(), records.len() / part.columns.len());
    let (matrix, apart) = (part.rows(slab.clone()), total.div_ceil(Streams::COUNT));
    let jump = next.wrapping_sub(part.address(slab.start + rows.end));
    let streams = Streams { first: rows.start, len: rows.len(), apart, jump };
    let (width, run) = (part.recipe.layout.columns, Streams::COUNT * rows.len());
    let [sums] = scratch.floats([width * run])?;
    for first in part.columns.clone().step_by(width) {
        let count = width.min(part.columns.end - first);
        let (records, sums) = (&records[(first - part.columns.start) * len..][..count * len], &mut sums[..count * run]);
        kernel.multiply(part.recipe.dtype, matrix, streams, records, sums);
        for (column, sums) in (first..).zip(sums.chunks_exact(run)) {
            let [_, i1, i2, i3] = batch.column(column).dst;
            for (first, sums) in (rows.start..total).step_by(apart).zip(sums.chunks_exact(rows.len())) {
                let sums = &sums[..sums.len().min(total - first)];
                // SAFETY: the rows are the block's.
                unsafe { batch.write(part, [slab.start + first, i1, i2, i3], sums) }?;
            }
        }
    }
    Ok(())
}

/// The strip form, in passes of nearly equal numbers of columns. A single pass streams the weights. Several find them
/// in the cache, and between them fetch as much from the address of the `next` block on.
fn strips(
    kernel: &dyn StripKernel,
    batch: &Batch,
    part: &Part,
    [rows, columns]: [Range<usize>; 2],
    next: usize,
    scratch: &mut Scratch,
) -> Result {
    let (weights, dst, layout) = (&part.target.weights, &part.target.dst, &part.recipe.layout);
    let bytes = weights.bytes(part.address(rows.start) - weights.address(), rows.len() * weights.nb[1]);
    let (passes, Range { start, end }) = (columns.len().div_ceil(layout.columns), bytes.as_ptr_range());
    let mut ahead =
        Ahead { address: start.addr() + Tuning::current().strip_ahead, len: bytes.len(), jump: [end.addr(), next] };
    let mut spans = 1;
    if passes > 1 {
        ahead = Ahead { address: next, len: bytes.len() / passes, jump: [usize::MAX; 2] };
        spans = rows.len() / layout.rows * weights.ne[0].div_ceil(layout.depth);
    }
    let staged = if part.target.is_plain { 0 } else { layout.columns * rows.len() };
    let [staged, panels] = scratch.floats([staged, spans * layout.panel_len])?;
    let (mut first, fewest, wider) =
        (part.columns.start + columns.start, columns.len() / passes, columns.len() % passes);
    for pass in 0..passes {
        let (count, mut stages) = (fewest + usize::from(pass < wider), staged.chunks_exact_mut(rows.len()));
        let mut these: [StripColumn; MOST_STRIP_COLUMNS] = Default::default();
        for (column, this) in (first..).zip(&mut these[..count]) {
            let Column { x, dst: [_, i1, i2, i3] } = batch.column(column);
            this.records = batch.column_records(part, column, x);
            this.out = stages.next().unwrap_or_else(|| {
                // SAFETY: these rows of this column are this task's, and no source shares memory with the result.
                unsafe { dst.claim_floats([rows.start, i1, i2, i3], rows.len()) }
            });
        }
        let strips = Strips { bytes, depth: weights.ne[0], ahead, panels, are_decoded: pass > 0 };
        kernel.multiply(part.recipe.dtype, strips, &mut these[..count]);
        for (column, sums) in (first..first + count).zip(staged.chunks_exact(rows.len())) {
            let [_, i1, i2, i3] = batch.column(column).dst;
            // SAFETY: the rows and the column are the block's.
            unsafe { batch.write(part, [rows.start, i1, i2, i3], sums) }?;
        }
        (first, ahead.address) = (first + count, ahead.address + ahead.len);
    }
    Ok(())
}
