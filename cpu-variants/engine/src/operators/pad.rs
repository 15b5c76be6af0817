//! Padding and rolling.

use super::check::{alike, all_floats, flag, sized, sizes};
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Term};
use crate::tasks::{Context, bands, pieces, rows_together};
use crate::tensors::{At, Output, Tensor};
use std::array::from_fn;

pub const OPS: &[Op] = &[
    Op::new(c"PAD", 1, 9, check_pad, pad).fusing_as(Term::Pad),
    Op::new(c"PAD_REFLECT_1D", 1, 2, check_reflect, reflect),
    Op::new(c"ROLL", 1, 4, alike::<1>, roll),
];

/// The parameters are the padding before and after each axis, and whether it wraps around.
fn check_pad(node: &Node) -> Result {
    let (x, padding) = (node.source(0)?, sizes::<8>(node, 0)?);
    all_floats(node)?;
    require(!flag(node, 8)? || !x.is_empty() || node.dst.is_empty(), "something to wrap around")?;
    sized(&node.dst, from_fn(|axis| padding[2 * axis] + x.ne[axis] + padding[2 * axis + 1]))
}

fn pad(node: &Node, dst: Output, context: &Context) -> Result {
    if flag(node, 8)? {
        return shift_around(node, dst, context, from_fn(|axis| node.params[2 * axis]));
    }
    let padding = sizes::<8>(node, 0)?;
    pad_with_zeros(context, node.source(0)?, dst, from_fn(|axis| padding[2 * axis]))
}

/// Fills `to` with as much of `from` as fits once moved by `before`, and with zeros around it.
pub fn pad_with_zeros(context: &Context, from: &Tensor, to: Output, before: At) -> Result {
    let fill = |to: &mut Output, at: At, buffer: &mut [f32]| {
        let len = buffer.len().min(to.ne[0]);
        let [start, end] = [before[0], before[0] + from.ne[0]].map(|edge| edge.saturating_sub(at[0]).min(len));
        let mut source: At = from_fn(|axis| at[axis].wrapping_sub(before[axis]));
        source[0] = at[0].saturating_sub(before[0]);
        let inside = start < end && source[2] < from.ne[2] && source[3] < from.ne[3];
        context.produce(to, at, buffer, |out| {
            out.fill(0.0);
            for row in out.chunks_mut(len) {
                if inside && source[1] < from.ne[1] {
                    match from.floats(source, end - start) {
                        Some(values) => row[start..end].copy_from_slice(values),
                        None => context.read(from, source, &mut row[start..end]),
                    }
                }
                source[1] = source[1].wrapping_add(1);
            }
        })
    };
    match rows_together([&to]) {
        1 => pieces(context, to, 1, [1], |to, at, _, [buffer]| fill(to, at, buffer)),
        together => bands(context, to, together, 1, |to, at, _, [buffer]| fill(to, at, buffer)),
    }
}

fn roll(node: &Node, dst: Output, context: &Context) -> Result {
    shift_around(node, dst, context, from_fn(|axis| node.params[axis]))
}

/// Fills the result with the source, repeated without end and moved by `shift`.
fn shift_around(node: &Node, dst: Output, context: &Context, shift: [i32; 4]) -> Result {
    let x = node.source(0)?;
    pieces(context, dst, 1, [1], |dst, at, _, [buffer]| {
        let mut source: At =
            from_fn(|axis| (at[axis] as i64 - i64::from(shift[axis])).rem_euclid(x.ne[axis] as i64) as usize);
        context.produce(dst, at, buffer, |mut out| {
            while !out.is_empty() {
                let run;
                (run, out) = out.split_at_mut(out.len().min(x.ne[0] - source[0]));
                context.read(x, source, run);
                source[0] = 0;
            }
        })
    })
}

fn check_reflect(node: &Node) -> Result {
    let ([len, ne1, ne2, ne3], [before, after]) = (node.source(0)?.ne, sizes(node, 0)?);
    all_floats(node)?;
    require(before < len && after < len, "padding that is shorter than a row")?;
    sized(&node.dst, [before + len + after, ne1, ne2, ne3])
}

/// Mirrors each row about its first and its last element.
fn reflect(node: &Node, dst: Output, context: &Context) -> Result {
    let (x, [before]) = (node.source(0)?, sizes(node, 0)?);
    let after = before + x.ne[0];
    pieces(context, dst, 1, [1], |dst, at @ [i0, i1, i2, i3], len, [buffer]| {
        let [start, end] = [before, after].map(|edge| edge.saturating_sub(i0).min(len));
        context.produce(dst, at, buffer, |out| {
            context.read(x, [i0.saturating_sub(before), i1, i2, i3], &mut out[start..end]);
            (0..start).for_each(|i| out[i] = x.get_f32([before - (i0 + i), i1, i2, i3]));
            (end..len).for_each(|i| out[i] = x.get_f32([2 * (after - 1) - (i0 + i) - before, i1, i2, i3]));
        })
    })
}
