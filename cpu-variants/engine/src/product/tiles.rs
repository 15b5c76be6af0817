//! A block in the tile form, in passes that each take a panel's depth.

use super::batch::Batch;
use super::part::Part;
use crate::error::{Error, Result};
use crate::threads::Scratch;
use bytemuck::{cast_slice, cast_slice_mut};
use ggml_fat_kernels::product::{Block, Form, Layout, Lookahead, Precision, Problem, Rows, SPAN, Streams, TileKernel};
use std::ops::Range;

/// Multiplies some rows by some of a part's columns.
pub fn multiply(
    kernel: &dyn TileKernel,
    batch: &Batch,
    part: &Part,
    [rows, columns]: [Range<usize>; 2],
    scratch: &mut Scratch,
) -> Result {
    let (weights, dst, dtype, [i2, i3]) = (&part.target.weights, &part.target.dst, part.recipe.dtype, part.matrix);
    let Layout { rows: panel_rows, columns: tile_columns, record_len, panel_len, staging_len, .. } = part.recipe.layout;
    let Layout { depth: pass_depth, panels: most_panels, units: [fill_units, column_units], .. } = part.recipe.layout;
    let (count, stride, guard) = (rows.len().div_ceil(panel_rows), most_panels * panel_rows, kernel.guard());
    let gathered = if weights.has_packed_rows() { 0 } else { panel_rows * pass_depth };
    let [errors, exact] = guard.map_or([0; 2], |_| [8 * count * columns.len(), exact_room(weights.ne[0], panel_rows)]);
    let [panels, staging, sums, gathered, errors, exact] =
        scratch.floats([count * panel_len, staging_len, columns.len() * stride, gathered, errors, exact])?;
    errors.fill(0.0);
    let (errors, block): (&mut [[f32; 8]], _) = (cast_slice_mut(errors), part.rows(rows.clone()));
    let records = batch.records_of(part);
    let (passes, units) = (block.depth.div_ceil(pass_depth), count * (fill_units + columns.len() * column_units));
    let ahead = Upcoming::new(batch, part, rows.clone());
    let mut lookahead = ahead.block(passes * units);
    let mut places = [[0; 4]; Layout::MOST_COLUMNS];
    for pass in 0..passes {
        let records =
            &records[(pass * part.columns.len() + columns.start) * record_len..][..columns.len() * record_len];
        let (depth, last_pass) = (pass_depth.min(block.depth - pass * pass_depth), pass + 1 == passes);
        if !part.is_streamed() {
            lookahead = ahead.pass(if last_pass { 0 } else { (pass + 1) * pass_depth }, pass_depth, units);
        }
        for (index, panel) in panels.chunks_exact_mut(panel_len).enumerate() {
            let first = index * panel_rows;
            let source = if gathered.is_empty() {
                block.part(dtype, [pass * pass_depth, first], [depth, panel_rows])
            } else {
                for (row, to) in (rows.start + first..rows.end).zip(gathered.chunks_exact_mut(pass_depth)) {
                    batch.context.read(weights, [pass * pass_depth, row, i2, i3], &mut to[..depth]);
                }
                Rows::plain(cast_slice(gathered), 4 * pass_depth, depth, panel_rows.min(rows.len() - first))
            };
            kernel.fill(dtype, source, staging, panel, &mut lookahead);
            if let Some(guard) = guard {
                guard.add_errors(panel, depth, records, &mut errors[index * columns.len()..]);
            }
        }
        let is_first = pass == 0;
        if !last_pass {
            kernel.multiply(dtype, &mut Block { panels, depth, records, is_first, lookahead: &mut lookahead }, sums);
            continue;
        }
        // Sums are written out a tile at a time, while they are in the level 1 cache.
        let tiles = records.chunks(tile_columns * record_len).zip(sums.chunks_mut(tile_columns * stride));
        for (first, (records, sums)) in (0..).step_by(tile_columns).zip(tiles) {
            let column = |index: usize| batch.column(part.columns.start + columns.start + first + index);
            let places = &mut places[..tile_columns.min(columns.len() - first)];
            for (index, place) in places.iter_mut().enumerate() {
                let [_, i1, i2, i3] = column(index).dst;
                *place = [rows.start, i1, i2, i3];
                // Each column's results lie far from the last one's, where the hardware would not look.
                dst.prefetch(dst.offset(*place), 4 * rows.len());
            }
            kernel.multiply(dtype, &mut Block { panels, depth, records, is_first, lookahead: &mut lookahead }, sums);
            for (index, (&place, sums)) in places.iter().zip(sums.chunks_mut(stride)).enumerate() {
                for (panel, sums) in sums.chunks_exact_mut(panel_rows).take(count).enumerate() {
                    if guard
                        .is_some_and(|guard| !guard.trusts(dtype, &errors[panel * columns.len() + first + index], sums))
                    {
                        let rows = block.part(dtype, [0, panel * panel_rows], [block.depth, panel_rows]);
                        multiply_exactly(batch, part, rows, column(index).x, exact, sums)?;
                    }
                }
                // SAFETY: the rows and the column are the block's.
                unsafe { batch.write(part, place, &sums[..rows.len()]) }?;
            }
        }
    }
    Ok(())
}

/// The weights that follow those of a block's present pass, as pieces of memory: rows, or strips if they are packed.
struct Upcoming<'a> {
    part: &'a Part<'a>,
    /// From the block's first piece to the end of the tensor.
    bytes: &'a [u8],
    /// The rows in a piece, and the pieces in the block.
    height: usize,
    count: usize,
}

impl<'a> Upcoming<'a> {
    fn new(batch: &Batch, part: &'a Part, rows: Range<usize>) -> Self {
        let weights = &part.target.weights;
        let strip = || batch.context.kernels.strip_rows(weights.dtype, weights.ne[0]);
        let height = part.target.is_packed().then(strip).flatten().unwrap_or(1);
        let (first, end) = (rows.start / height, rows.end.div_ceil(height));
        let offset = part.address(first * height) - weights.address();
        Self { part, bytes: weights.bytes(offset, weights.extent() - offset), height, count: end - first }
    }

    /// All of the next block, which is most often a thread's next task.
    fn block(&self, units: usize) -> Lookahead<'a> {
        if self.height == 1 {
            return self.pass(0, usize::MAX, units);
        }
        let (row, rows) = (self.part.target.row_bytes(), self.count * self.height);
        Lookahead::new(self.bytes.get(rows * row..).unwrap_or_default(), [row, row, rows], units)
    }

    /// `depth` elements from `element` on. Those from 0 on are the next block's.
    fn pass(&self, element: usize, depth: usize, units: usize) -> Lookahead<'a> {
        let weights = &self.part.target.weights;
        let (stride, bytes) = (self.height * weights.nb[1], |len| self.height * weights.dtype.row_bytes(len));
        let start = if element == 0 { self.count * stride } else { bytes(element) };
        let pieces = [bytes(depth.min(weights.ne[0])), stride, self.count];
        Lookahead::new(self.bytes.get(start..).unwrap_or_default(), pieces, units)
    }
}

/// The floats that [`multiply_exactly`] needs.
fn exact_room(depth: usize, rows: usize) -> usize {
    2 * depth.next_multiple_of(SPAN) + rows.next_multiple_of(Streams::COUNT)
}

/// Multiplies rows of floats by the column of activations that starts `at`, and rounds neither.
#[cold]
fn multiply_exactly(
    batch: &Batch,
    part: &Part,
    rows: Rows,
    at: [usize; 4],
    room: &mut [f32],
    out: &mut [f32],
) -> Result {
    let (dtype, depth, precision) = (part.recipe.dtype, rows.depth, Precision::Exact);
    let recipe = batch.context.kernels.recipe(Problem { dtype, depth, rows: 1, columns: 1, packed: false, precision });
    let Form::Dot(kernel) = recipe.form else { return Err(Error::Internal) };
    let (records, room) = room.split_at_mut(depth.next_multiple_of(SPAN));
    let (buffer, sums) = room.split_at_mut(records.len());
    let x = batch.context.borrow(batch.product.x, at, &mut buffer[..depth]);
    x.chunks(SPAN).zip(records.chunks_exact_mut(SPAN)).for_each(|(x, record)| recipe.encode(x, record));
    let len = rows.count.div_ceil(Streams::COUNT);
    kernel.multiply(
        dtype,
        rows,
        Streams { first: 0, len, apart: len, jump: 0 },
        records,
        &mut sums[..Streams::COUNT * len],
    );
    out[..rows.count].copy_from_slice(&sums[..rows.count]);
    Ok(())
}
