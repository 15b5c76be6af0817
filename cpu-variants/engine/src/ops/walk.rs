//! Sharing a tensor's rows, or pieces of them, among threads.

use crate::{Context, Result, Tensor};
use std::iter::once;
use std::ops::Range;

/// Coordinates, or sizes, along the four axes.
pub type At = [usize; 4];

/// The elements in a piece of a row: whole blocks of every type, and few enough that a kernel's operands stay in the
/// level 1 cache.
pub const PIECE: usize = 2048;

/// The points of a grid whose numbers are in `range`, first axis fastest.
#[inline]
pub fn points(counts: At, range: Range<usize>) -> impl Iterator<Item = At> {
    let (mut next, mut rest) = ([0; 4], range.start);
    for axis in 0..4 {
        if rest > 0 {
            (next[axis], rest) = (rest % counts[axis], rest / counts[axis]);
        }
    }
    range.map(move |_| {
        let at = next;
        for axis in 0..4 {
            next[axis] += 1;
            if next[axis] < counts[axis] {
                break;
            }
            next[axis] = 0;
        }
        at
    })
}

/// Runs `work` at every point of a grid, with scratch buffers of the given lengths. `cost` is one point's.
#[inline]
pub fn grid<const N: usize>(
    context: &Context,
    counts: At,
    cost: usize,
    lens: [usize; N],
    work: impl Fn(At, &mut [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    context.split(counts.iter().product(), cost, |range, scratch| {
        let mut buffers = scratch.floats(lens)?;
        points(counts, range).try_for_each(|at| work(at, &mut buffers))
    })
}

/// Runs `work` at the start of every row, with buffers as long as a row. `cost` is one element's.
#[inline]
pub fn rows<const N: usize>(
    context: &Context,
    [len, ne1, ne2, ne3]: At,
    cost: usize,
    work: impl Fn(At, &mut [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    grid(context, [1, ne1, ne2, ne3], row_cost(len, cost), [len; N], work)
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
    [len, ne1, ne2, ne3]: At,
    together: usize,
    cost: usize,
    work: impl Fn(At, usize, [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    let counts = [1, ne1.div_ceil(together), ne2, ne3];
    grid(context, counts, together * row_cost(len, cost), [together * len; N], |mut at, buffers| {
        at[1] *= together;
        let rows = together.min(ne1 - at[1]);
        work(at, rows, buffers.each_mut().map(|buffer| &mut buffer[..rows * len]))
    })
}

/// Runs `work` on every piece of every row, with its start, its length, and buffers of that length times `widths`.
#[inline]
pub fn pieces<const N: usize>(
    context: &Context,
    [ne0, ne1, ne2, ne3]: At,
    cost: usize,
    widths: [usize; N],
    work: impl Fn(At, usize, [&mut [f32]; N]) -> Result + Sync,
) -> Result {
    let longest = ne0.min(PIECE);
    let counts = [ne0.div_ceil(PIECE), ne1, ne2, ne3];
    grid(context, counts, row_cost(longest, cost), widths.map(|width| width * longest), |mut at, buffers| {
        at[0] *= PIECE;
        let len = PIECE.min(ne0 - at[0]);
        let mut widths = widths.into_iter();
        work(at, len, buffers.each_mut().map(|buffer| &mut buffer[..len * widths.next().unwrap_or(0)]))
    })
}

/// The cost of a row, counting the calls that reach it.
#[inline]
fn row_cost(len: usize, cost: usize) -> usize {
    len.saturating_mul(cost).saturating_add(64)
}

/// [`Context::produce`] with a `fill` that may fail.
#[inline]
pub fn try_produce(
    context: &Context,
    dst: &Tensor,
    at: At,
    buffer: &mut [f32],
    fill: impl FnOnce(&mut [f32]) -> Result,
) -> Result {
    let mut outcome = Ok(());
    context.produce(dst, at, buffer, |out| outcome = fill(out)).and(outcome)
}

/// The element of a tensor of size `ne` that is at `at` when the tensor repeats.
#[inline]
pub fn wrap(mut at: At, ne: At) -> At {
    for axis in 0..4 {
        if at[axis] >= ne[axis] {
            at[axis] = if ne[axis] == 1 { 0 } else { at[axis] % ne[axis] };
        }
    }
    at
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
pub fn borrow_repeated<'b>(context: &Context, from: &'b Tensor, at: At, buffer: &'b mut [f32]) -> &'b [f32] {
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

/// Joins neighbouring axes wherever every tensor can be walked as if they were one, so that rows get longer.
/// `others` may repeat to fill `lead`.
#[inline]
pub fn merge_axes(lead: &mut Tensor, others: &mut [Tensor]) {
    let mut kept = 0;
    for axis in 1..4 {
        let full = [lead.ne[kept], lead.ne[axis]];
        if full[1] == 1 {
            continue;
        }
        let joins = |tensor: &Tensor| {
            let sizes = [tensor.ne[kept], tensor.ne[axis]];
            let steps = if kept == 0 { tensor.dtype.blocks(sizes[0]) } else { sizes[0] };
            // A short row is quicker to lay out many times than to come back to.
            let repeats = sizes[1] == 1 && (sizes[0] == 1 || (kept == 0 && sizes[0] <= PIECE / 8));
            repeats || (sizes == full && tensor.nb[axis] == steps.wrapping_mul(tensor.nb[kept]))
        };
        let joined = full[0] > 1 && joins(lead) && others.iter().all(joins);
        kept += usize::from(full[0] > 1 && !joined);
        for tensor in once(&mut *lead).chain(&mut *others) {
            let size = std::mem::replace(&mut tensor.ne[axis], 1);
            if joined {
                tensor.ne[kept] *= size;
            } else {
                (tensor.ne[kept], tensor.nb[kept]) = (size, tensor.nb[axis]);
            }
        }
    }
}

/// Computes a piece of a result from the matching pieces of its sources.
pub type Formula<'f, const N: usize> = &'f (dyn Fn([&[f32]; N], &mut [f32]) + Sync);

/// Computes `dst` element by element from `sources`, which repeat to fill it, and of which any may be `dst` itself.
pub fn map<const N: usize>(
    context: &Context,
    dst: &Tensor,
    sources: [&Tensor; N],
    cost: usize,
    formula: Formula<N>,
) -> Result {
    let context = &context.with_overlap(sources.iter().any(|source| source.overlaps(dst)));
    let (mut dst, mut sources) = (*dst, sources.map(|source| *source));
    merge_axes(&mut dst, &mut sources);
    pieces(context, dst.ne, cost, [1, N], |at, len, [out, mut spare]| {
        let mut values: [&[f32]; N] = [&[]; N];
        for (values, source) in values.iter_mut().zip(&sources) {
            let buffer;
            (buffer, spare) = spare.split_at_mut(len);
            *values = borrow_repeated(context, source, at, buffer);
        }
        context.produce(&dst, at, out, |out| formula(values, out))
    })
}
