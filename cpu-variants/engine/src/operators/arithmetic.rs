//! Arithmetic on two tensors, of which the second repeats to fill the first.

use super::check::{alike, floats, indices, is_real, repeats, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op, Reads, Term};
use crate::tasks::{Context, bands, map, map_in_place, pieces, rows_together};
use crate::tensors::{Output, wrap};
use ggml_fat_kernels::row::Binary;

pub const OPS: &[Op] = &[
    Op::new(c"ADD", 2, 0, check, |node, dst, context| binary(node, dst, context, Binary::Add))
        .reading(Reads::Elements)
        .fusing_as(Term::Add),
    Op::new(c"SUB", 2, 0, check, |node, dst, context| binary(node, dst, context, Binary::Sub)).reading(Reads::Elements),
    Op::new(c"MUL", 2, 0, check, |node, dst, context| binary(node, dst, context, Binary::Mul))
        .reading(Reads::Elements)
        .fusing_as(Term::Mul),
    Op::new(c"DIV", 2, 0, check, |node, dst, context| binary(node, dst, context, Binary::Div)).reading(Reads::Elements),
    Op::new(c"ADD1", 2, 0, check_add1, |node, dst, context| binary(node, dst, context, Binary::Add)),
    Op::new(c"ADD_ID", 3, 0, check_add_id, add_id).reading(Reads::AddId),
    Op::new(c"SCALE", 1, 2, alike::<1>, scale).reading(Reads::Elements).fusing_as(Term::Scale),
];

fn check(node: &Node) -> Result {
    let [a, b] = sources(node)?;
    require(is_real(a) && is_real(&node.dst), "floating-point or quantised tensors")?;
    floats([b])?;
    sized(a, node.dst.ne)?;
    repeats(b, a)
}

fn check_add1(node: &Node) -> Result {
    check(node)?;
    sized(node.source(1)?, [1; 4])
}

fn binary(node: &Node, dst: Output, context: &Context, op: Binary) -> Result {
    let [a, b] = sources(node)?;
    if b.ne[0] > 1 && a.coincides(&dst) && !b.overlaps(&dst) {
        return map_in_place(context, dst, [b], &|[b], a| context.kernels.binary_in_place(op, a, b));
    }
    let mut operands = [*a, *b];
    let dst = if b.ne[0] == 1 { dst.merged(&mut operands) } else { dst };
    let [a, b] = &operands;
    if b.ne[0] > 1 {
        return map(context, dst, [a, b], 1, &|[a, b], out| context.kernels.binary(op, a, b, out));
    }
    let (together, len) = (rows_together([a, &dst]), dst.ne[0]);
    if together > 1 {
        return bands(context, dst, together, 1, |dst, at, _, [buffer, out]| {
            let a = context.borrow(a, at, buffer).chunks(len);
            context.produce(dst, at, out, |out| {
                for (row, (a, out)) in (at[1]..).zip(a.zip(out.chunks_mut(len))) {
                    context.kernels.binary_scalar(op, a, b.get_f32(wrap([0, row, at[2], at[3]], b.ne)), out);
                }
            })
        });
    }
    pieces(context, dst, 1, [1, 1], |dst, at, _, [buffer, out]| {
        let (a, b) = (context.borrow(a, at, buffer), b.get_f32(wrap(at, b.ne)));
        context.produce(dst, at, out, |out| context.kernels.binary_scalar(op, a, b, out))
    })
}

fn check_add_id(node: &Node) -> Result {
    let [a, table, ids] = sources(node)?;
    floats([a, table, &node.dst])?;
    indices(ids)?;
    sized(a, node.dst.ne)?;
    sized(table, [a.ne[0], table.ne[1], 1, 1])?;
    sized(ids, [a.ne[1], a.ne[2], 1, 1])
}

/// Adds to each row the row of a table that its id names, or nothing if the id is -1.
fn add_id(node: &Node, dst: Output, context: &Context) -> Result {
    let [a, table, ids] = sources(node)?;
    pieces(context, dst, 1, [1; 3], |dst, at, _, [first, second, out]| {
        let (a, id) = (context.borrow(a, at, first), [at[1], at[2], 0, 0]);
        if ids.get_integer(id) == -1 {
            return context.produce(dst, at, out, |out| out.copy_from_slice(a));
        }
        let b = context.borrow(table, [at[0], ids.get_index(id, table.ne[1])?, 0, 0], second);
        context.produce(dst, at, out, |out| context.kernels.binary(Binary::Add, a, b, out))
    })
}

fn scale(node: &Node, dst: Output, context: &Context) -> Result {
    let (scale, bias) = (node.float(0), node.float(1));
    let x = node.source(0)?;
    if (x.address(), x.dtype, x.nb) != (dst.address(), dst.dtype, dst.nb) {
        return map(context, dst, [x], 1, &|[x], out| context.kernels.scale(x, scale, bias, out));
    }
    map_in_place(context, dst, [], &|[], values| context.kernels.scale_in_place(values, scale, bias))
}
