//! Other views of the same elements, and arithmetic on coordinates.

use super::{At, Tensor};
use crate::error::Result;
use std::ops::Range;

/// The elements in a piece of a row: whole blocks of every type, and few enough that a kernel's operands stay in the
/// level 1 cache.
pub const PIECE: usize = 2048;

/// The same elements with two axes exchanged. Axis 0 of a quantised type cannot move.
#[inline]
pub fn swapped<'a>(tensor: &Tensor<'a>, a: usize, b: usize) -> Tensor<'a> {
    let mut view = *tensor;
    view.ne.swap(a, b);
    view.nb.swap(a, b);
    view
}

/// The same elements in another shape, if they are contiguous and it holds as many in whole blocks.
#[inline]
pub fn reshaped<'a>(tensor: &Tensor<'a>, ne: At) -> Option<Tensor<'a>> {
    let len = ne.into_iter().try_fold(1_usize, usize::checked_mul)?;
    let mut view = *tensor;
    (view.ne, view.nb) = (ne, Tensor::packed_strides(tensor.dtype, ne));
    (tensor.is_contiguous() && len == tensor.len() && ne[0].is_multiple_of(tensor.dtype.block_len())).then_some(view)
}

/// The box of size `ne` whose first element is at `at`.
pub fn part<'a>(tensor: &Tensor<'a>, at: At, ne: At) -> Result<Tensor<'a>> {
    tensor.view(if ne.contains(&0) { 0 } else { tensor.offset(at) }, tensor.dtype, ne, tensor.nb)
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
        let join = |tensor: &mut Tensor| {
            let size = std::mem::replace(&mut tensor.ne[axis], 1);
            if joined {
                tensor.ne[kept] *= size;
            } else {
                (tensor.ne[kept], tensor.nb[kept]) = (size, tensor.nb[axis]);
            }
        };
        join(lead);
        others.iter_mut().for_each(join);
    }
}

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

/// The greatest common divisor.
pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
