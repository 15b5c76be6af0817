//! What the mask says about a tile of keys.

use super::problem::{Problem, Query};
use crate::{Context, Result, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::attention::TILE;
use std::ops::Range;

/// Minus infinity as a half.
const HIDDEN: u16 = 0xfc00;

/// What some queries see of a tile.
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

/// Whether the mask row at `offset` hides a key.
pub fn hides(problem: &Problem, offset: usize, key: usize) -> bool {
    problem.mask.is_some_and(|mask| mask.bytes(offset + 2 * key, 2) == HIDDEN.to_le_bytes())
}

/// Looks at `keys` in the mask rows at `offsets`.
pub fn cover(problem: &Problem, offsets: &[usize], keys: Range<usize>) -> Cover {
    let Some(mask) = problem.mask else { return Cover { count: keys.len(), biased: false } };
    // For each key, whether any row is not zero, and whether any is not hidden. These loops have no branches.
    let (mut set, mut shown, mut previous) = ([0; TILE], [0; TILE], None);
    for &offset in offsets {
        if previous.replace(offset) != Some(offset) {
            let row = mask.bytes(offset + 2 * keys.start, 2 * keys.len()).as_chunks().0;
            for ((set, shown), &half) in set.iter_mut().zip(&mut shown).zip(row) {
                *set |= u16::from_le_bytes(half);
                *shown |= u16::from_le_bytes(half) ^ HIDDEN;
            }
        }
    }
    let any = |halves: &[u16]| halves.iter().fold(0, |any, half| any | half) != 0;
    let count = if any(&shown[..keys.len()]) {
        shown[..keys.len()].iter().rposition(|&half| half != 0).map_or(0, |last| last + 1)
    } else {
        0
    };
    Cover { count, biased: any(&set[..count]) || problem.indexed_bias.is_some() }
}

/// The keys up to the last that any query sees. Hosts pad a cache with hidden keys.
pub fn keys_in_use(problem: &Problem) -> usize {
    let Some(mask) = problem.mask else { return problem.keys };
    let mut keys = 0;
    for plane in 0..mask.ne[2] * mask.ne[3] {
        for token in (0..problem.q.ne[1]).rev() {
            let offset = mask.offset([keys, token, plane % mask.ne[2], plane / mask.ne[2]]);
            let mut rest = mask.bytes(offset, 2 * (problem.keys - keys));
            while let Some(before) = rest.strip_suffix(bytemuck::bytes_of(&[HIDDEN; 16])) {
                rest = before;
            }
            keys += rest
                .as_chunks()
                .0
                .iter()
                .rposition(|&half| u16::from_le_bytes(half) != HIDDEN)
                .map_or(0, |last| last + 1);
        }
    }
    keys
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
    // Whole vectors decode faster than their ends.
    let padded = keys.len().next_multiple_of(16);
    let len = padded.min(mask.ne[0] - keys.start);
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
        context.kernels.scale(&decoded[..padded], problem.slope(head), 0.0, &mut row[..padded]);
    }
    Ok(())
}
