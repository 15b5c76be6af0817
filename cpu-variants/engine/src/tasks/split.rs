//! The splitter, which shares an output among the workers: in tiles of any size, or in rows, bands of rows or pieces of
//! them.

use super::Context;
use crate::error::{Result, require};
use crate::tensors::{At, Output, PIECE, Tensor, Tiles, wrap};
use crate::threads::Scratch;
use std::ops::Range;

/// As a tile's size: all of an axis.
pub const ALL: usize = usize::MAX;

/// Runs tasks that each have a range of the tiles' numbers. No number is in two, and tiles that overlap stay in one.
#[inline]
fn ranges(
    context: &Context,
    tiles: &[Tiles],
    cost: usize,
    task: impl Fn(Range<usize>, &mut Scratch) -> Result + Sync,
) -> Result {
    let count = tiles.iter().map(Tiles::count).max().unwrap_or(0);
    context.split(count, if count > 1 && tiles.iter().all(Tiles::are_apart) { cost } else { 0 }, task)
}

/// Shares tiles of some `cost` among the workers. `task` gets a run of them, and its worker's memory.
#[inline]
pub fn runs(context: &Context, tiles: Tiles, cost: usize, task: impl Fn(Run, &mut Scratch) -> Result + Sync) -> Result {
    let tiles = [tiles];
    ranges(context, &tiles, cost, |numbers, scratch| task(Run(&tiles[0], numbers), scratch))
}

/// The tiles of one task.
pub struct Run<'a>(&'a Tiles<'a>, Range<usize>);

impl Run<'_> {
    /// Calls `work` with each tile, and the coordinates of its start.
    #[inline]
    pub fn each(self, mut work: impl FnMut(&mut Output, At) -> Result) -> Result {
        // SAFETY: the numbers are this run's alone, which ends here, and no tile outlives its call.
        unsafe { self.0.take(self.1) }.try_for_each(|mut tile| {
            let at = tile.start();
            work(&mut tile, at)
        })
    }
}

/// Runs `work` on every tile of some `size`, with its start and scratch buffers of the given lengths. `cost` is one
/// tile's.
#[inline]
pub fn grid<const N: usize>(
    context: &Context,
    dst: Output,
    size: At,
    cost: usize,
    lens: [usize; N],
    work: impl Fn(&mut Output, At, &mut [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    runs(context, Tiles::new(dst, size), cost, |run, scratch| {
        let mut buffers = scratch.floats(lens)?;
        run.each(|tile, at| work(tile, at, &mut buffers))
    })
}

/// Like [`grid`], on the tiles of one number in several outputs. `work` gets that number, and no tile of an output that
/// has fewer.
#[allow(clippy::needless_pass_by_value, reason = "tiles are used once")]
pub fn grids<const K: usize, const N: usize>(
    context: &Context,
    tiles: [Tiles; K],
    cost: usize,
    lens: [usize; N],
    work: impl Fn([Option<Output>; K], usize, &mut [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    ranges(context, &tiles, cost, |mut numbers, scratch| {
        let mut buffers = scratch.floats(lens)?;
        // SAFETY: the numbers are this task's alone, and no tile outlives its call.
        let mut runs = tiles.each_ref().map(|tiles| unsafe { tiles.take(numbers.clone()) });
        numbers.try_for_each(|number| work(runs.each_mut().map(Iterator::next), number, &mut buffers))
    })
}

/// Runs `work` on every row, with buffers as long as a row. `cost` is one element's.
#[inline]
pub fn rows<const N: usize>(
    context: &Context,
    dst: Output,
    cost: usize,
    work: impl Fn(&mut Output, At, &mut [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    let len = dst.ne[0];
    grid(context, dst, [ALL, 1, 1, 1], row_cost(len, cost), [len; N], work)
}

/// How many rows of these tensors, which are equally tall, can be read or written as one run of at most a piece.
#[inline]
pub fn rows_together<const N: usize>(tensors: [&Tensor; N]) -> usize {
    let adjacent = |t: &&Tensor| t.nb[0] == t.dtype.block_bytes() && t.nb[1] == t.dtype.row_bytes(t.ne[0]);
    let [len, rows, ..] = tensors[0].ne;
    if rows > 1 && tensors.iter().all(adjacent) { (PIECE / len.max(1)).clamp(1, rows) } else { 1 }
}

/// Like [`rows`], on bands of `together` rows, so that short rows share the cost of reaching them. `work` also gets
/// the number of rows, and its buffers are as long as the band.
#[inline]
pub fn bands<const N: usize>(
    context: &Context,
    dst: Output,
    together: usize,
    cost: usize,
    work: impl Fn(&mut Output, At, usize, [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    let len = dst.ne[0];
    grid(
        context,
        dst,
        [ALL, together, 1, 1],
        together * row_cost(len, cost),
        [together * len; N],
        |dst, at, buffers| {
            let rows = dst.size()[1];
            work(dst, at, rows, buffers.each_mut().map(|buffer| &mut buffer[..rows * len]))
        },
    )
}

/// Runs `work` on every piece of every row, with its start, its length, and buffers of that length times `widths`.
#[inline]
pub fn pieces<const N: usize>(
    context: &Context,
    dst: Output,
    cost: usize,
    widths: [usize; N],
    work: impl Fn(&mut Output, At, usize, [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    let longest = dst.ne[0].min(PIECE);
    grid(
        context,
        dst,
        [PIECE, 1, 1, 1],
        row_cost(longest, cost),
        widths.map(|width| width * longest),
        |dst, at, buffers| {
            let (len, mut widths) = (dst.size()[0], widths.into_iter());
            work(dst, at, len, buffers.each_mut().map(|buffer| &mut buffer[..len * widths.next().unwrap_or(0)]))
        },
    )
}

/// The cost of a row, counting the calls that reach it.
#[inline]
pub(super) fn row_cost(len: usize, cost: usize) -> usize {
    len.saturating_mul(cost).saturating_add(64)
}

/// [`Context::produce`] with a `fill` that may fail.
#[inline]
pub fn try_produce(
    context: &Context,
    dst: &mut Output,
    at: At,
    buffer: &mut [f32],
    fill: impl FnOnce(&mut [f32]) -> Result,
) -> Result {
    let mut outcome = Ok(());
    context.produce(dst, at, buffer, |out| outcome = fill(out)).and(outcome)
}

/// Fills `values` with copies of its first `period` elements.
pub fn spread<T: Copy>(values: &mut [T], period: usize) {
    let mut filled = period;
    while filled < values.len() {
        let more = filled.min(values.len() - filled);
        values.copy_within(..more, filled);
        filled += more;
    }
}

/// Like [`Context::borrow`], from a tensor that repeats along every axis.
#[inline]
fn borrow_repeated<'b>(context: &Context, from: &Tensor<'b>, at: At, buffer: &'b mut [f32]) -> &'b [f32] {
    let at = wrap(at, from.ne);
    if at[0] + buffer.len() <= from.ne[0] {
        return context.borrow(from, at, buffer);
    }
    let (head, rest) = buffer.split_at_mut(from.ne[0] - at[0]);
    context.read(from, at, head);
    let period = rest.len().min(from.ne[0]);
    context.read(from, [0, at[1], at[2], at[3]], &mut rest[..period]);
    spread(rest, period);
    buffer
}

/// The same piece of each source. `spare` has room for all of them.
#[inline]
fn borrow_each<'b, const N: usize>(
    context: &Context,
    sources: &[Tensor<'b>; N],
    at: At,
    mut spare: &'b mut [f32],
) -> [&'b [f32]; N] {
    let (len, mut values) = (spare.len() / N.max(1), [&[][..]; N]);
    for (values, source) in values.iter_mut().zip(sources) {
        let buffer;
        (buffer, spare) = spare.split_at_mut(len);
        *values = borrow_repeated(context, source, at, buffer);
    }
    values
}

/// Computes a piece of a result from the matching pieces of its sources.
pub type Formula<'f, const N: usize> = &'f (dyn Fn([&[f32]; N], &mut [f32]) + Sync);

/// Computes `dst` element by element from `sources`, which repeat to fill it, and of which any may be `dst` itself.
pub fn map<const N: usize>(
    context: &Context,
    dst: Output,
    sources: [&Tensor; N],
    cost: usize,
    formula: Formula<N>,
) -> Result {
    let (in_place, mut sources) = (sources.iter().any(|source| source.overlaps(&dst)), sources.map(|source| *source));
    // SAFETY: a formula reads only what it is given, which is from these sources.
    let dst = unsafe { dst.knowing(in_place) }.merged(&mut sources);
    pieces(context, dst, cost, [1, N], |dst, at, _, [out, spare]| {
        let values = borrow_each(context, &sources, at, spare);
        context.produce(dst, at, out, |out| formula(values, out))
    })
}

/// Changes `dst` element by element, where it lies. The `others` repeat to fill it, and must lie elsewhere.
pub fn map_in_place<const N: usize>(
    context: &Context,
    dst: Output,
    others: [&Tensor; N],
    change: Formula<N>,
) -> Result {
    require(!others.iter().any(|other| other.overlaps(&dst)), "a result apart from its other sources")?;
    let mut others = others.map(|other| *other);
    // SAFETY: `change` reads only what it is given, and each piece is read before it is lent or written.
    let dst = unsafe { dst.knowing(false) }.merged(&mut others);
    pieces(context, dst, 1, [1, N], |dst, at, len, [buffer, spare]| {
        let others = borrow_each(context, &others, at, spare);
        if let Some(values) = dst.floats_mut(at, len) {
            change(others, values);
            return Ok(());
        }
        context.read(dst, at, buffer);
        change(others, buffer);
        context.write(dst, at, buffer)
    })
}
