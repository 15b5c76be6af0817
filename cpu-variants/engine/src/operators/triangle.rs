//! Diagonal and triangular matrices.

use super::check::{alike, all_floats, sized, sizes, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{ALL, Context, grid, pieces};
use crate::tensors::Output;
use ggml_fat_kernels::row::Binary;
use std::ops::Range;

pub const OPS: &[Op] = &[
    Op::new(c"DIAG", 1, 0, check_diagonal, diagonal),
    Op::new(c"TRI", 1, 1, check_triangle, triangle),
    Op::new(c"DIAG_MASK_INF", 1, 1, check_mask, |node, dst, context| mask(node, dst, context, f32::NEG_INFINITY)),
    Op::new(c"DIAG_MASK_ZERO", 1, 1, check_mask, |node, dst, context| mask(node, dst, context, 0.0)),
    Op::new(c"SOLVE_TRI", 2, 0, check_solve, solve),
];

/// Keeps the columns of each row that `kept` names for the row's number, and sets the rest to `filler`.
fn keep(
    node: &Node,
    dst: Output,
    context: &Context,
    filler: f32,
    kept: impl Fn(usize) -> Range<usize> + Sync,
) -> Result {
    let x = node.source(0)?;
    pieces(context, dst, 1, [1], |dst, at, len, [buffer]| {
        let columns = kept(at[1]);
        let [start, end] = [columns.start, columns.end].map(|edge| edge.saturating_sub(at[0]).min(len));
        context.produce(dst, at, buffer, |out| {
            out[..start].fill(filler);
            context.read(x, [at[0] + start, at[1].min(x.ne[1] - 1), at[2], at[3]], &mut out[start..end]);
            out[end..].fill(filler);
        })
    })
}

fn check_diagonal(node: &Node) -> Result {
    let [len, rows, ne2, ne3] = node.source(0)?.ne;
    require(rows == 1, "one row for each matrix")?;
    all_floats(node).and(sized(&node.dst, [len, len, ne2, ne3]))
}

fn diagonal(node: &Node, dst: Output, context: &Context) -> Result {
    keep(node, dst, context, 0.0, |row| row..row + 1)
}

fn check_triangle(node: &Node) -> Result {
    require((0..4).contains(&node.params[0]), "a known kind of triangle").and(alike::<1>(node))
}

/// The kinds are upper with its diagonal, upper, lower with its diagonal, and lower.
fn triangle(node: &Node, dst: Output, context: &Context) -> Result {
    keep(node, dst, context, 0.0, |row| match node.params[0] {
        0 => row..usize::MAX,
        1 => row + 1..usize::MAX,
        2 => 0..row + 1,
        _ => 0..row,
    })
}

fn check_mask(node: &Node) -> Result {
    sizes::<1>(node, 0).and(alike::<1>(node))
}

fn mask(node: &Node, dst: Output, context: &Context, filler: f32) -> Result {
    let [past] = sizes(node, 0)?;
    keep(node, dst, context, filler, |row| 0..past + row + 1)
}

fn check_solve(node: &Node) -> Result {
    let ([matrix, right], [_, size, ne2, ne3]) = (sources(node)?, node.dst.ne);
    all_floats(node).and(sized(matrix, [size, size, ne2, ne3])).and(sized(right, node.dst.ne))
}

/// Solves `A X = B` for a lower triangular `A` by forward substitution, a band of `B`'s columns at a time.
fn solve(node: &Node, dst: Output, context: &Context) -> Result {
    const BAND: usize = 64;
    let ([matrix, right], size) = (sources(node)?, dst.ne[1]);
    let cost = size.saturating_mul(size * BAND / 4);
    grid(
        context,
        dst,
        [BAND, ALL, 1, 1],
        cost,
        [size * BAND, size, BAND],
        |dst, [first, _, i2, i3], [solved, buffer, excess]| {
            let width = dst.size()[0];
            let excess = &mut excess[..width];
            (0..size).try_for_each(|row| {
                let (at, (known, next)) = ([first, row, i2, i3], solved.split_at_mut(row * BAND));
                let (weights, next) =
                    (context.borrow(matrix, [0, row, i2, i3], &mut buffer[..=row]), &mut next[..width]);
                context.kernels.scale(context.borrow(right, at, next), -1.0, 0.0, excess);
                context.kernels.add_weighted(&weights[..row], known, BAND, excess);
                context.kernels.binary_scalar(Binary::Div, excess, -weights[row], next);
                context.write(dst, at, next)
            })
        },
    )
}
