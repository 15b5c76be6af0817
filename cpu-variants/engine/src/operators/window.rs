//! The windows and relative positions of Segment Anything's image encoder. Images are `[channels, width, height]`.

use super::check::{alike, all_floats, counts, flag, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{Context, grid, pieces};
use crate::tensors::{At, Output, Tensor};

pub const OPS: &[Op] = &[
    Op::new(c"WIN_PART", 1, 3, check_part, partition),
    Op::new(c"WIN_UNPART", 1, 1, |node| check_windows(node, &node.dst, node.source(0)?, 0).map(drop), assemble),
    Op::new(c"GET_REL_POS", 1, 0, check_get, get_relative),
    Op::new(c"ADD_REL_POS", 3, 1, check_add, add_relative),
];

/// Returns how many windows there are across and down the image. Parameter `index` is a window's side.
fn check_windows(node: &Node, image: &Tensor, windows: &Tensor, index: usize) -> Result<[usize; 2]> {
    let ([side], [channels, width, height, images]) = (counts(node, index)?, image.ne);
    let [across, down] = [width.div_ceil(side), height.div_ceil(side)];
    all_floats(node)?;
    require(images == 1, "one image")?;
    sized(windows, [channels, side, side, across * down]).and(Ok([across, down]))
}

fn check_part(node: &Node) -> Result {
    require(check_windows(node, node.source(0)?, &node.dst, 2)? == counts(node, 0)?, "windows that cover the image")
}

/// Fills each row of the result from the row of the source that `choose` names, or with zeros.
fn gather(node: &Node, dst: Output, context: &Context, choose: impl Fn(At) -> Option<At> + Sync) -> Result {
    let x = node.source(0)?;
    pieces(context, dst, 1, [1], |dst, at, _, [buffer]| {
        context.produce(dst, at, buffer, |out| match choose(at) {
            Some(source) => context.read(x, source, out),
            None => out.fill(0.0),
        })
    })
}

fn partition(node: &Node, dst: Output, context: &Context) -> Result {
    let ([across, _, side], [_, width, height, _]) = (counts(node, 0)?, node.source(0)?.ne);
    gather(node, dst, context, |[channel, x, y, window]| {
        let (x, y) = (window % across * side + x, window / across * side + y);
        (x < width && y < height).then_some([channel, x, y, 0])
    })
}

fn assemble(node: &Node, dst: Output, context: &Context) -> Result {
    let [side] = counts(node, 0)?;
    let across = node.dst.ne[1].div_ceil(side);
    gather(node, dst, context, |[channel, x, y, _]| Some([channel, x % side, y % side, y / side * across + x / side]))
}

fn check_get(node: &Node) -> Result {
    let (table, [_, keys, queries, _]) = (node.source(0)?, node.dst.ne);
    all_floats(node)?;
    require(table.ne[1] + 1 >= keys + queries && table.rows() == table.ne[1], "a row for every distance")?;
    sized(&node.dst, [table.ne[0], keys, queries, 1])
}

fn get_relative(node: &Node, dst: Output, context: &Context) -> Result {
    gather(node, dst, context, |[channel, key, query, _]| Some([channel, node.dst.ne[1] - 1 - key + query, 0, 0]))
}

fn check_add(node: &Node) -> Result {
    let [_, by_column, by_row] = sources(node)?;
    let [side, width, height, planes] = by_column.ne;
    flag(node, 0)?;
    alike::<1>(node)?;
    sized(by_row, by_column.ne).and(sized(&node.dst, [side.saturating_mul(side), width * height, planes, 1]))
}

/// A row holds one query's scores for a square of keys; each gains a term for its column and one for its row.
fn add_relative(node: &Node, dst: Output, context: &Context) -> Result {
    let [scores, by_column, by_row] = sources(node)?;
    let [side, width, ..] = by_column.ne;
    grid(
        context,
        dst,
        [side, 1, 1, 1],
        2 * side + 64,
        [side; 2],
        |dst, at @ [first, query, plane, _], [out, buffer]| {
            let (line, [x, y]) = (first / side, [query % width, query / width]);
            let shared = by_row.get_f32([line, x, y, plane]);
            context.read(scores, at, out);
            out.iter_mut()
                .zip(context.borrow(by_column, [0, x, y, plane], buffer))
                .for_each(|(score, own)| *score += own + shared);
            context.write(dst, at, out)
        },
    )
}
