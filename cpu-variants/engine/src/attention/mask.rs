//! What the mask says about a tile of keys.

use super::problem::{Problem, Query};
use crate::{Context, Result, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::attention::TILE;
use std::ops::Range;

/// Minus infinity as a half.
const HIDDEN: u16 = 0xfc00;

/// What some queries see of a tile.
#[derive(Clone, Copy, Default)]
pub struct Cover {
    /// Keys from this one on are hidden from all.
    pub count: usize,
    /// Whether anything must be added to the scores of the keys before it.
    pub biased: bool,
}

/// The offset of a query's row in the mask.
pub fn row_offset(mask: &Tensor, query: Query) -> usize {
    mask.offset([0, query.token, query.head % mask.ne[2], query.batch % mask.ne[3]])
}

/// Looks at `keys` in the mask rows at `offsets`.
pub fn cover(problem: &Problem, offsets: &[usize], keys: Range<usize>) -> Cover {
    let Some(mask) = problem.mask else { return Cover { count: keys.len(), biased: false } };
    let (mut count, mut zeros, mut previous) = (0, keys.len(), None);
    for &offset in offsets {
        if previous.replace(offset) == Some(offset) {
            continue;
        }
        let row = mask.bytes(offset + 2 * keys.start, 2 * keys.len()).as_chunks().0;
        let halves = || row.iter().map(|&half| u16::from_le_bytes(half));
        // Most rows are all of one kind, which a loop without branches finds fastest.
        let (any, all) = halves().fold((0, u16::MAX), |(any, all), half| (any | half, all & half));
        if any == 0 {
            count = row.len();
        } else if (any, all) == (HIDDEN, HIDDEN) {
            zeros = 0;
        } else {
            count += halves().skip(count).rposition(|half| half != HIDDEN).map_or(0, |last| last + 1);
            zeros = halves().take(zeros).take_while(|&half| half == 0).count();
        }
    }
    Cover { count, biased: zeros < count || problem.indexed_bias.is_some() }
}

/// Writes what is added to the scores of `keys`, in a row of [`TILE`] for each query.
pub fn bias(
    problem: &Problem,
    offsets: &[usize],
    query: impl Fn(usize) -> Query,
    keys: Range<usize>,
    context: &Context,
    rows: &mut [[f32; TILE]],
) -> Result {
    let Some(mask) = problem.mask else { return Ok(()) };
    let (mut decoded, mut previous) = ([0.0; TILE], None);
    // Whole tiles decode faster than their ends.
    let len = TILE.min(mask.ne[0] - keys.start);
    for (index, (&offset, row)) in offsets.iter().zip(rows).enumerate() {
        if previous.replace(offset) != Some(offset) || problem.indexed_bias.is_some() {
            context.kernels.decode(DType::F16, mask.bytes(offset + 2 * keys.start, 2 * len), &mut decoded[..len]);
        }
        let Query { token, head, batch } = query(index);
        if let Some([table, indices]) = problem.indexed_bias {
            let query = batch * problem.q.ne[1] + token;
            for (key, bias) in keys.clone().zip(&mut decoded).filter(|(_, bias)| **bias != f32::NEG_INFINITY) {
                *bias += table.get::<f32>([indices.get_index([key, query, 0, 0], table.ne[0])?, head, query, 0]);
            }
        }
        context.kernels.scale(&decoded, problem.slope(head), 0.0, row);
    }
    Ok(())
}
