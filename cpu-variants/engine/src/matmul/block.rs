//! A block of rows times a part's columns, in each form.

use super::line::Block;
use super::product::{Column, Part, Product};
use super::records::Records;
use super::tiles;
use crate::{Result, Scratch};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::{Ahead, DotKernel, Form, Rows, Streams, StripColumn, StripKernel, Strips};
use ggml_fat_kernels::tuning::Tuning;
use std::ops::Range;

/// No pass of the strip form has more.
const MOST_STRIP_COLUMNS: usize = 6;

pub fn multiply(product: Product, records: &Records, block: Block, scratch: &mut Scratch) -> Result {
    let Block { part, slab, units, columns, next } = block;
    let rows = |[start, end]: [usize; 2]| slab.end.min(slab.start + start)..slab.end.min(slab.start + end);
    let reads = |rows: Range<usize>| {
        product.context.team.reads(part.target.weights, part.matrix, rows.clone());
        rows
    };
    let whole_units = || reads(rows([units.start, units.end].map(|unit| unit * part.recipe.layout.rows)));
    match part.recipe.form {
        Form::Dot(kernel) => {
            for first in (0..Streams::COUNT).map(|stream| stream * slab.len().div_ceil(Streams::COUNT)) {
                reads(rows([first + units.start, first + units.end]));
            }
            dots(kernel, product, part, [slab, units], records.of(part), scratch)
        }
        Form::Strip(kernel) => strips(kernel, product, part, [whole_units(), columns], next, records, scratch),
        Form::Tile(kernel) => {
            tiles::multiply(kernel, product, part, [whole_units(), columns], records.of(part), scratch)
        }
    }
}

/// The dot form. A slab of the matrix is as many streams of rows, and `rows` counts within each.
fn dots(
    kernel: &dyn DotKernel,
    product: Product,
    part: &Part,
    [slab, rows]: [Range<usize>; 2],
    records: &[f32],
    scratch: &mut Scratch,
) -> Result {
    let (total, len) = (slab.len(), records.len() / part.columns.len());
    let (matrix, apart) = (rows_of(part, slab.clone()), total.div_ceil(Streams::COUNT));
    let streams = Streams { first: rows.start, len: rows.len(), apart };
    let (width, run) = (part.recipe.layout.columns, Streams::COUNT * rows.len());
    let [sums] = scratch.floats([width * run])?;
    for first in part.columns.clone().step_by(width) {
        let count = width.min(part.columns.end - first);
        let (records, sums) = (&records[(first - part.columns.start) * len..][..count * len], &mut sums[..count * run]);
        kernel.multiply(part.recipe.dtype, matrix, streams, records, sums);
        for (column, sums) in (first..).zip(sums.chunks_exact(run)) {
            let [_, i1, i2, i3] = (product.column)(column).dst;
            for (first, sums) in (rows.start..total).step_by(apart).zip(sums.chunks_exact(rows.len())) {
                let sums = &sums[..sums.len().min(total - first)];
                product.context.write(&part.target.dst, [slab.start + first, i1, i2, i3], sums)?;
            }
        }
    }
    Ok(())
}

/// The strip form, in passes of nearly equal numbers of columns. A single pass streams the weights. Several find them in
/// the cache, and between them fetch as much from the address of the `next` block on.
fn strips(
    kernel: &dyn StripKernel,
    product: Product,
    part: &Part,
    [rows, columns]: [Range<usize>; 2],
    next: usize,
    records: &Records,
    scratch: &mut Scratch,
) -> Result {
    let (weights, dst, layout) = (part.target.weights, &part.target.dst, &part.recipe.layout);
    let bytes = weights.bytes(part.address(rows.start) - weights.address(), rows.len() * weights.nb[1]);
    let (passes, Range { start, end }) = (columns.len().div_ceil(layout.columns), bytes.as_ptr_range());
    let mut ahead =
        Ahead { address: start.addr() + Tuning::current().strip_ahead, len: bytes.len(), jump: [end.addr(), next] };
    let mut spans = 1;
    if passes > 1 {
        ahead = Ahead { address: next, len: bytes.len() / passes, jump: [usize::MAX; 2] };
        spans = rows.len() / layout.rows * weights.ne[0].div_ceil(layout.depth);
    }
    let is_direct = dst.dtype == DType::F32 && dst.is_contiguous() && dst.address().is_multiple_of(4);
    let staged = if is_direct { 0 } else { layout.columns * rows.len() };
    let [staged, panels] = scratch.floats([staged, spans * layout.panel_len])?;
    let (mut first, fewest, wider) =
        (part.columns.start + columns.start, columns.len() / passes, columns.len() % passes);
    for pass in 0..passes {
        let (count, mut stages) = (fewest + usize::from(pass < wider), staged.chunks_exact_mut(rows.len()));
        let mut these: [StripColumn; MOST_STRIP_COLUMNS] = Default::default();
        for (column, this) in (first..).zip(&mut these[..count]) {
            let Column { x, dst: [_, i1, i2, i3] } = (product.column)(column);
            this.records = records.column(part, column, x);
            this.out = stages.next().unwrap_or_else(|| {
                // SAFETY: these rows of this column are this task's, and no source shares memory with the result.
                bytemuck::cast_slice_mut(unsafe { dst.bytes_mut(dst.offset([rows.start, i1, i2, i3]), 4 * rows.len()) })
            });
        }
        let strips = Strips { bytes, depth: weights.ne[0], ahead, panels, are_decoded: pass > 0 };
        kernel.multiply(part.recipe.dtype, strips, &mut these[..count]);
        for (column, sums) in (first..first + count).zip(staged.chunks_exact(rows.len())) {
            let [_, i1, i2, i3] = (product.column)(column).dst;
            product.context.write(dst, [rows.start, i1, i2, i3], sums)?;
        }
        (first, ahead.address) = (first + count, ahead.address + ahead.len);
    }
    Ok(())
}

/// Some rows of a part's matrix. Their bytes go on to the end of the tensor.
pub fn rows_of<'a>(part: &Part<'a>, rows: Range<usize>) -> Rows<'a> {
    let weights = part.target.weights;
    if weights.is_empty() {
        return Rows::plain(&[], 0, 0, rows.len());
    }
    let packed = part.target.is_packed().then_some([0, rows.start]);
    let offset = part.address(if packed.is_some() { 0 } else { rows.start }) - weights.address();
    Rows {
        packed,
        ..Rows::plain(weights.bytes(offset, weights.extent() - offset), weights.nb[1], weights.ne[0], rows.len())
    }
}
