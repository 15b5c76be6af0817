//! A block of rows times a part's columns.

use super::product::{Part, Product};
use crate::{Result, Scratch};
use ggml_fat_kernels::product::{Block, DotKernel, Layout, Lookahead, Rows, Streams, TileKernel};
use std::ops::Range;

/// The dot form. A slab of the matrix is as many streams of rows, and `rows` counts within each.
pub fn dot(
    kernel: &dyn DotKernel,
    product: &Product,
    part: &Part,
    [slab, rows]: [Range<usize>; 2],
    records: &[f32],
    scratch: &mut Scratch,
) -> Result {
    let (total, [i2, i3], len) = (slab.len(), part.matrix, records.len() / part.columns.len());
    let (matrix, apart) =
        (Rows { count: total, ..rows_from(product, [0, slab.start, i2, i3]) }, total.div_ceil(Streams::COUNT));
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
                product.context.write(
                    product.dst,
                    [slab.start + first, i1, i2, i3],
                    &sums[..sums.len().min(total - first)],
                )?;
            }
        }
    }
    Ok(())
}

/// The tile form, in passes that each take a panel's depth. The records may be among those of a wider part.
pub fn tile(
    kernel: &dyn TileKernel,
    product: &Product,
    part: &Part,
    rows: Range<usize>,
    records: &[f32],
    scratch: &mut Scratch,
) -> Result {
    let (weights, dtype, columns, [i2, i3]) = (product.weights, part.recipe.dtype, part.columns.len(), part.matrix);
    let Layout { rows: panel_rows, columns: tile_columns, record_len, panel_len, staging_len, .. } = part.recipe.layout;
    let Layout { depth: pass_depth, panels: most_panels, units: [fill_units, column_units], .. } = part.recipe.layout;
    let (count, stride) = (rows.len().div_ceil(panel_rows), most_panels * panel_rows);
    let gathered = if weights.has_packed_rows() { 0 } else { panel_rows * pass_depth };
    let [panels, staging, sums, gathered] =
        scratch.floats([count * panel_len, staging_len, columns * stride, gathered])?;
    let (block, pass_bytes) = (rows_from(product, [0, rows.start, i2, i3]), weights.dtype.row_bytes(pass_depth));
    let from = |row: usize, pass: usize| block.bytes.get(row * block.stride + pass * pass_bytes..).unwrap_or_default();
    let (passes, units) = (block.depth.div_ceil(pass_depth), count * (fill_units + columns * column_units));
    // A thread's next task is most often the next block.
    let whole_rows = [weights.dtype.row_bytes(block.depth), block.stride, rows.len()];
    let mut lookahead = Lookahead::new(from(rows.len(), 0), whole_rows, passes * units);
    let mut places = [[0; 4]; Layout::MOST_COLUMNS];
    for pass in 0..passes {
        let (records, depth) = (
            &records[pass * (part.records.len() / passes)..][..columns * record_len],
            pass_depth.min(block.depth - pass * pass_depth),
        );
        let (first_pass, last_pass) = (pass == 0, pass + 1 == passes);
        if !part.is_streamed() {
            let next = if last_pass { from(rows.len(), 0) } else { from(0, pass + 1) };
            lookahead = Lookahead::new(next, [pass_bytes.min(whole_rows[0]), block.stride, rows.len()], units);
        }
        for index in 0..count {
            let first = index * panel_rows;
            let count = panel_rows.min(rows.len() - first);
            let source = if gathered.is_empty() {
                Rows { bytes: from(first, pass), depth, count, ..block }
            } else {
                for (row, to) in (rows.start + first..).zip(gathered.chunks_exact_mut(pass_depth).take(count)) {
                    product.context.read(weights, [pass * pass_depth, row, i2, i3], &mut to[..depth]);
                }
                Rows { bytes: bytemuck::cast_slice(gathered), stride: 4 * pass_depth, depth, count }
            };
            kernel.fill(dtype, source, staging, &mut panels[index * panel_len..][..panel_len], &mut lookahead);
        }
        if !first_pass && !last_pass {
            kernel.multiply(dtype, Block { panels, depth, records, lookahead: &mut lookahead }, sums);
            continue;
        }
        // Sums are cleared and written out a tile at a time, while they are in the level 1 cache.
        let tiles = records.chunks(tile_columns * record_len).zip(sums.chunks_mut(tile_columns * stride));
        for (first, (records, sums)) in part.columns.clone().step_by(tile_columns).zip(tiles) {
            if first_pass {
                sums.chunks_mut(stride).for_each(|sums| sums[..count * panel_rows].fill(0.0));
            }
            let places = &mut places[..if last_pass { tile_columns.min(part.columns.end - first) } else { 0 }];
            for (column, place) in (first..).zip(places.iter_mut()) {
                let [_, i1, i2, i3] = (product.column)(column).dst;
                *place = [rows.start, i1, i2, i3];
                // Each column's results lie far from the last one's, where the hardware would not look.
                product.dst.prefetch(product.dst.offset(*place), 4 * rows.len());
            }
            kernel.multiply(dtype, Block { panels, depth, records, lookahead: &mut lookahead }, sums);
            for (index, &place) in places.iter().enumerate() {
                product.context.write(product.dst, place, &sums[index * stride..][..rows.len()])?;
            }
        }
    }
    Ok(())
}

/// The weights from `at` to the end of their tensor.
fn rows_from<'a>(product: &Product<'a>, at: [usize; 4]) -> Rows<'a> {
    let weights = product.weights;
    if weights.is_empty() {
        return Rows { bytes: &[], stride: 0, depth: 0, count: weights.ne[1] };
    }
    let offset = weights.offset(at);
    Rows {
        bytes: weights.bytes(offset, weights.extent() - offset),
        stride: weights.nb[1],
        depth: weights.ne[0] - at[0],
        count: weights.ne[1] - at[1],
    }
}
