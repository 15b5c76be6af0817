//! Operators that make values up.

use super::check::{alike, all_floats, counts, sized};
use super::unary::LIBRARY_COST;
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{Context, pieces};
use crate::tensors::Output;

pub const OPS: &[Op] = &[
    Op::new(c"FILL", 1, 1, alike::<1>, fill),
    Op::new(c"ARANGE", 0, 3, check_range, range),
    Op::new(c"TIMESTEP_EMBEDDING", 1, 2, check_timesteps, embed_timesteps),
];

fn fill(node: &Node, dst: Output, context: &Context) -> Result {
    pieces(context, dst.merged(&mut []), 1, [1], |dst, at, _, [buffer]| {
        context.produce(dst, at, buffer, |out| out.fill(node.float(0)))
    })
}

fn check_range(node: &Node) -> Result {
    let [start, stop, step] = [0, 1, 2].map(|index| node.float(index));
    all_floats(node).and(sized(&node.dst, [((stop - start) / step).ceil() as usize, 1, 1, 1]))
}

fn range(node: &Node, dst: Output, context: &Context) -> Result {
    let (start, step) = (node.float(0), node.float(2));
    pieces(context, dst, 2, [1], |dst, at, _, [buffer]| {
        context.produce(dst, at, buffer, |out| {
            (at[0]..).zip(out).for_each(|(i, out)| *out = start + step * i as f32);
        })
    })
}

/// The parameters are the embedding's width and its longest period. Older hosts round an odd width up.
fn check_timesteps(node: &Node) -> Result {
    let (times, [width, _], len) = (node.source(0)?, counts(node, 0)?, node.dst.ne[0]);
    all_floats(node)?;
    require(len == width || len == width.next_multiple_of(2), "a result of the stated width")?;
    sized(&node.dst, [len, times.ne[0], 1, 1])
}

fn embed_timesteps(node: &Node, dst: Output, context: &Context) -> Result {
    let (times, [width, period]) = (node.source(0)?, counts(node, 0)?);
    let half = width / 2;
    let ratio = (period as f64).powf(-1.0 / half as f64);
    pieces(context, dst, LIBRARY_COST, [1], |dst, at, _, [out]| {
        let time = f64::from(times.get_f32([at[1], 0, 0, 0]));
        let mut angle = time * ratio.powf((at[0] % half.max(1)) as f64);
        for (i, out) in (at[0]..).zip(out.iter_mut()) {
            angle = if i == half { time } else { angle };
            *out = if i < half {
                angle.cos()
            } else if i < 2 * half {
                angle.sin()
            } else {
                0.0
            } as f32;
            angle *= ratio;
        }
        context.write(dst, at, out)
    })
}
