//! What the mask says about the keys.
//!
//! Each row is read once to find its [`Sight`]. The usual masks show a run of keys and add nothing to them, so only the
//! tiles at a run's ends look at the mask again.

use super::problem::{Problem, Query};
use crate::error::Result;
use crate::tasks::{Context, grid};
use crate::tensors::{At, Output, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::attention::{KEY_GROUP, TILE};
use std::ops::Range;

/// Minus infinity as a half.
const HIDDEN: u16 = 0xfc00;

/// A node's mask, if it has one.
pub struct Mask<'a> {
    problem: &'a Problem<'a>,
    /// The mask, and a sight for each of its rows.
    rows: Option<(&'a Tensor<'a>, Tensor<'a>)>,
}

/// What some queries see: where the run starts and ends that has every key that any sees, and then the same for a run
/// of keys that all see, with no bias. A run is empty unless it starts before it ends.
pub type Sight = [usize; 4];

/// The sight of no query.
pub const BLIND: Sight = [usize::MAX, 0, 0, usize::MAX];

/// The sight of two sets of queries together.
pub fn join(a: Sight, b: Sight) -> Sight {
    [a[0].min(b[0]), a[1].max(b[1]), a[2].max(b[2]), a[3].min(b[3])]
}

/// The part of `keys` that may be seen, from the start of one of the kernels' groups.
pub fn narrow(keys: Range<usize>, [start, end, ..]: Sight) -> Range<usize> {
    keys.start.max(start / KEY_GROUP * KEY_GROUP)..keys.end.min(end)
}

/// How many bytes of whole runs of `N` are hidden at the start of a row, and how many at its end.
#[inline]
fn hidden_ends<const N: usize>(row: &[u8]) -> [usize; 2] {
    let is_hidden =
        |run: &&[u8; N]| run.as_chunks().0.iter().fold(0, |any, &half| any | u16::from_le_bytes(half) ^ HIDDEN) == 0;
    let (first, last) = (row.as_chunks().0.iter(), row.as_rchunks().1.iter().rev());
    [N * first.take_while(is_hidden).count(), N * last.take_while(is_hidden).count()]
}

fn sight_of(row: &[u8]) -> Sight {
    let [before, after] = hidden_ends::<64>(row);
    let rest = row.get(before..row.len() - after).unwrap_or_default();
    let [more_before, more_after] = hidden_ends::<2>(rest);
    let Some(shown) = rest.get(more_before..rest.len() - more_after).filter(|shown| !shown.is_empty()) else {
        return [usize::MAX, 0, usize::MAX, 0];
    };
    let offset = before + more_before;
    let (start, end) = (offset / 2, offset / 2 + shown.len() / 2);
    [start, end, start, if shown.iter().fold(0, |any, byte| any | byte) == 0 { end } else { 0 }]
}

impl<'a> Mask<'a> {
    /// The size of a tensor of `I64`s that has a sight for each row of the mask.
    pub fn sights_size(problem: &Problem) -> At {
        problem.mask.map_or([4, 0, 0, 0], |mask| [4, problem.q.ne[1], mask.ne[2], mask.ne[3]])
    }

    /// Finds each row's sight.
    pub fn survey(problem: &Problem, sights: Output, context: &Context) -> Result {
        let Some(mask) = problem.mask else { return Ok(()) };
        grid(context, sights, [4, 1, 1, 1], problem.keys + 64, [], |sights, at, []| {
            sights.set(at, sight_of(mask.bytes(mask.offset(at), 2 * problem.keys)));
            Ok(())
        })
    }

    /// With the sights from a [survey](Self::survey).
    pub fn new(problem: &'a Problem, sights: Tensor<'a>) -> Self {
        Self { problem, rows: problem.mask.map(|mask| (mask, sights)) }
    }

    /// The keys from the first to the last that any query sees. Hosts pad a cache with hidden keys, and a window hides
    /// the early ones.
    pub fn keys_in_use(&self) -> Range<usize> {
        let Some((_, sights)) = &self.rows else { return 0..self.problem.keys };
        let [start, end, ..] = (0..sights.rows()).map(|row| sights.get(sights.row_start(row))).fold(BLIND, join);
        start.min(end)..end
    }

    /// The offset of a query's row, and its sight.
    pub fn row(&self, query: Query) -> (usize, Sight) {
        let Some((mask, sights)) = &self.rows else { return (0, [0, self.problem.keys, 0, self.problem.keys]) };
        let repeated = |index: usize, len: usize| if len == 1 { 0 } else { index % len };
        let at = [0, query.token, repeated(query.head, mask.ne[2]), repeated(query.batch, mask.ne[3])];
        (mask.offset(at), sights.get(at))
    }

    /// Whether the row at `offset` hides a key.
    pub fn hides(&self, offset: usize, key: usize) -> bool {
        self.rows.is_some_and(|(mask, _)| mask.bytes(offset + 2 * key, 2) == HIDDEN.to_le_bytes())
    }

    /// The part of a tile that the rows at `offsets` show, if any, and whether something must be added to its scores.
    pub fn cover(&self, offsets: &[usize], sight: Sight, tile: Range<usize>) -> Option<(Range<usize>, bool)> {
        let (keys, indexed) = (narrow(tile, sight), self.problem.indexed_bias.is_some());
        if keys.is_empty() {
            return None;
        }
        let Some((mask, _)) = self.rows.as_ref().filter(|_| keys.start < sight[2] || sight[3] < keys.end) else {
            return Some((keys, indexed));
        };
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
        let start = KEY_GROUP * shown.chunks_exact(KEY_GROUP).position(any)?;
        let end = 1 + shown[..keys.len()].iter().rposition(|&half| half != 0)?;
        Some((keys.start + start..keys.start + end, indexed || any(&set[start..end])))
    }

    /// Writes what is added to the scores of `keys`, in a row of [`TILE`] for each query.
    pub fn bias(
        &self,
        offsets: &[usize],
        query: impl Fn(usize) -> Query,
        keys: Range<usize>,
        context: &Context,
        rows: &mut [[f32; TILE]],
    ) -> Result {
        let (problem, Some((mask, _))) = (self.problem, &self.rows) else { return Ok(()) };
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
}
