//! One task of a product: a block of rows times a part's columns.

use super::product::{Part, Product};
use crate::{Result, Scratch};
use ggml_fat_kernels::product::{BLOCK_PANELS, Block, COLUMN_UNIT, Lookahead, Rows, SPAN, Streams};
use std::ops::Range;

/// The dot form. The matrix is as many streams of rows, and `rows` counts within each.
pub fn dot(product: &Product, part: &Part, rows: Range<usize>, records: &[f32], scratch: &mut Scratch) -> Result {
    let (total, [i2, i3], len) = (product.weights.ne[1], part.matrix, records.len() / part.columns.len());
    let (matrix, apart) = (rows_from(product, [0, 0, i2, i3]), total.div_ceil(Streams::COUNT));
    let streams = Streams { first: rows.start, len: rows.len(), apart, last: total - 1 };
    let (width, run) = (part.plan.tile_columns(), Streams::COUNT * rows.len());
    let [sums] = scratch.floats([width * run])?;
    for first in part.columns.clone().step_by(width) {
        let count = width.min(part.columns.end - first);
        let (records, sums) = (&records[(first - part.columns.start) * len..][..count * len], &mut sums[..count * run]);
        product.context.kernels.dot_rows(&part.plan, matrix, streams, records, sums);
        for (column, sums) in (first..).zip(sums.chunks_exact(run)) {
            let [_, i1, i2, i3] = (product.column)(column).dst;
            for (first, sums) in (rows.start..total).step_by(apart).zip(sums.chunks_exact(rows.len())) {
                product.context.write(product.dst, [first, i1, i2, i3], &sums[..sums.len().min(total - first)])?;
            }
        }
    }
    Ok(())
}

/// The tile form.
pub fn tile(product: &Product, part: &Part, rows: Range<usize>, records: &[f32], scratch: &mut Scratch) -> Result {
    let (kernels, plan, columns) = (product.context.kernels, &part.plan, part.columns.len());
    let (depth, [i2, i3]) = (product.weights.ne[0], part.matrix);
    let (panel_rows, panel_len) = (plan.panel_rows(), plan.panel_len());
    let (count, gathered) =
        (rows.len().div_ceil(panel_rows), if product.weights.has_packed_rows() { 0 } else { panel_len });
    let [panels, staging, sums, gathered] =
        scratch.floats([count * panel_len, panel_len, columns * BLOCK_PANELS * panel_rows, gathered])?;
    let (record_len, stride) = (plan.record_len(), BLOCK_PANELS * panel_rows);
    let mut places = [[0; 4]; COLUMN_UNIT];
    for (i0, records) in (0..depth).step_by(SPAN).zip(records.chunks(columns * record_len)) {
        let depth = SPAN.min(depth - i0);
        for (first, panel) in rows.clone().step_by(panel_rows).zip(panels.chunks_exact_mut(panel_len)) {
            let count = panel_rows.min(rows.end - first);
            let source = if gathered.is_empty() {
                rows_from(product, [i0, first, i2, i3])
            } else {
                for (row, to) in (first..first + count).zip(gathered.chunks_exact_mut(SPAN)) {
                    product.context.read(product.weights, [i0, row, i2, i3], &mut to[..depth]);
                }
                Rows { bytes: bytemuck::cast_slice(gathered), stride: 4 * SPAN, depth }
            };
            kernels.fill_panel(plan, source, count, staging, panel);
        }
        let (first_span, last_span) = (i0 == 0, i0 + depth == product.weights.ne[0]);
        // A thread's next task is most often the next block.
        let next = if last_span {
            [0, rows.end.min(product.weights.ne[1] - 1), i2, i3]
        } else {
            [i0 + SPAN, rows.start, i2, i3]
        };
        let (next, tiles) = (rows_from(product, next), count * columns.div_ceil(plan.tile_columns()));
        let mut lookahead =
            Lookahead::new(next, product.weights.dtype.row_bytes(next.depth.min(SPAN)), rows.len(), tiles);
        // Sums are cleared and written out a tile at a time, while they are in the level 1 cache.
        let width = if first_span || last_span { plan.tile_columns() } else { columns };
        let tiles = records.chunks(width * record_len).zip(sums.chunks_mut(width * stride));
        for (first, (records, sums)) in part.columns.clone().step_by(width).zip(tiles) {
            if first_span {
                sums.fill(0.0);
            }
            let places = &mut places[..if last_span { width.min(part.columns.end - first) } else { 0 }];
            for (column, place) in (first..).zip(places.iter_mut()) {
                let [_, i1, i2, i3] = (product.column)(column).dst;
                *place = [rows.start, i1, i2, i3];
                // Each column's results lie far from the last one's, where the hardware would not look.
                product.dst.prefetch(product.dst.offset(*place), 4 * rows.len());
            }
            kernels.multiply_panels(plan, Block { panels, depth, records, lookahead: &mut lookahead }, sums);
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
        return Rows { bytes: &[], stride: 0, depth: 0 };
    }
    let offset = weights.offset(at);
    Rows {
        bytes: weights.bytes(offset, weights.extent() - offset),
        stride: weights.nb[1],
        depth: weights.ne[0] - at[0],
    }
}
