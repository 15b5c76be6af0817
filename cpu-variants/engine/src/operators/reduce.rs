//! Sums and other reductions.

use super::check::{alike, all_floats, floats, repeats, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{Context, STRETCH, grid, long_rows, pieces, row_max, row_sum, rows_together, stretches, total};
use crate::tensors::{At, Output, PIECE, points};
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[
    Op::new(c"SUM", 1, 0, |node| node.source(0).and(all_floats(node)).and(sized(&node.dst, [1; 4])), sum),
    Op::new(c"SUM_ROWS", 1, 0, check_rows, |node, dst, context| sum_rows(node, dst, context, 1)),
    Op::new(c"MEAN", 1, 0, check_rows, |node, dst, context| sum_rows(node, dst, context, node.source(0)?.ne[0])),
    Op::new(c"CUMSUM", 1, 0, alike::<1>, cumulative_sum),
    Op::new(c"ARGMAX", 1, 0, check_argmax, argmax),
    Op::new(c"COUNT_EQUAL", 2, 0, check_count_equal, count_equal),
    Op::new(c"REPEAT_BACK", 1, 0, |node| all_floats(node).and(repeats(&node.dst, node.source(0)?)), repeat_back),
];

fn sum(node: &Node, mut dst: Output, context: &Context) -> Result {
    let x = node.source(0)?;
    let ([len, ne1, ne2, ne3], longest) = (x.ne, x.ne[0].min(STRETCH));
    let sum = total(context, [len.div_ceil(STRETCH), ne1, ne2, ne3], longest, [longest], |mut at, [buffer]| {
        at[0] *= STRETCH;
        context.kernels.sum(context.borrow(x, at, &mut buffer[..STRETCH.min(len - at[0])]))
    })?;
    dst.set_f32([0; 4], sum as f32);
    Ok(())
}

fn check_rows(node: &Node) -> Result {
    let [_, ne1, ne2, ne3] = node.source(0)?.ne;
    all_floats(node).and(sized(&node.dst, [1, ne1, ne2, ne3]))
}

fn sum_rows(node: &Node, dst: Output, context: &Context, divisor: usize) -> Result {
    /// A row this short is added up sooner than a kernel is reached.
    const SHORT: usize = 16;
    let x = node.source(0)?;
    let len = x.ne[0];
    if len > STRETCH {
        return long_rows(context, dst, len, 1, |dst, at, [buffer]| {
            let sum = row_sum(context, x, at, buffer, |values| context.kernels.sum(values));
            context.write(dst, at, &[(sum / divisor as f64) as f32])
        });
    }
    let together = rows_together([x]);
    grid(
        context,
        dst.swapped(0, 1),
        [together, 1, 1, 1],
        together * (len + 64),
        [together * len, together],
        |sums, at, [buffer, out]| {
            let count = sums.size()[0];
            let values = context.borrow(x, [0, at[0], at[2], at[3]], &mut buffer[..count * len]);
            for (row, out) in out[..count].iter_mut().enumerate() {
                let row = &values[row * len..][..len];
                let sum = if len <= SHORT { row.iter().map(|&x| f64::from(x)).sum() } else { context.kernels.sum(row) };
                *out = (sum / divisor as f64) as f32;
            }
            context.write(sums, at, &out[..count])
        },
    )
}

fn cumulative_sum(node: &Node, dst: Output, context: &Context) -> Result {
    let x = node.source(0)?;
    long_rows(context, dst, x.ne[0], 12, |dst, at, [buffer]| {
        let mut sum = 0.0;
        stretches(at, x.ne[0]).try_for_each(|(at, len)| {
            let values = &mut buffer[..len];
            context.read(x, at, values);
            for value in values.iter_mut() {
                sum += f64::from(*value);
                *value = sum as f32;
            }
            context.write(dst, at, values)
        })
    })
}

fn check_argmax(node: &Node) -> Result {
    let x = node.source(0)?;
    floats([x])?;
    require(node.dst.dtype == DType::I32 && i32::try_from(x.ne[0]).is_ok(), "an i32 result that holds any index")?;
    sized(&node.dst, [x.ne[1], x.ne[2], x.ne[3], 1])
}

/// Of equal values, the last wins.
fn argmax(node: &Node, dst: Output, context: &Context) -> Result {
    let x = node.source(0)?;
    grid(context, dst, [1; 4], 3 * x.ne[0] + 64, [x.ne[0].min(STRETCH)], |dst, place @ [i1, i2, i3, _], [buffer]| {
        let at = [0, i1, i2, i3];
        let (max, mut last) = (row_max(context, x, at, buffer), 0);
        for (at, len) in stretches(at, x.ne[0]) {
            let values = context.borrow(x, at, &mut buffer[..len]);
            if context.kernels.max(values) == max {
                last = values.iter().rposition(|&x| x == max).map_or(last, |i| at[0] + i);
            }
        }
        dst.set(place, last as i32);
        Ok(())
    })
}

fn check_count_equal(node: &Node) -> Result {
    let [a, b] = sources(node)?;
    require([a.dtype, b.dtype, node.dst.dtype] == [DType::I32, DType::I32, DType::I64], "i32 sources, an i64 result")?;
    sized(b, a.ne).and(sized(&node.dst, [1; 4]))
}

fn count_equal(node: &Node, mut dst: Output, context: &Context) -> Result {
    let [a, b] = sources(node)?;
    let count =
        total(context, [1, a.ne[1], a.ne[2], a.ne[3]], a.ne[0].saturating_mul(8), [], |[_, i1, i2, i3], []| {
            (0..a.ne[0]).filter(|&i0| a.get::<i32>([i0, i1, i2, i3]) == b.get::<i32>([i0, i1, i2, i3])).count() as f64
        })?;
    dst.set([0; 4], count as i64);
    Ok(())
}

/// Adds up the copies of the result that fill the source.
fn repeat_back(node: &Node, dst: Output, context: &Context) -> Result {
    let x = node.source(0)?;
    let copies: At = std::array::from_fn(|axis| x.ne[axis] / dst.ne[axis]);
    let count = copies.iter().product();
    if dst.ne[0] == 1 && x.ne[0] > 1 {
        // Whole rows fall on one element, so they are summed a vector at a time.
        let parts = [x.ne[0].div_ceil(PIECE), copies[1], copies[2], copies[3]];
        return grid(context, dst, [1; 4], count, [PIECE], |dst, at, [buffer]| {
            let sums = points(parts, 0..parts.iter().product()).map(|copy| {
                let mut from: At = std::array::from_fn(|axis| at[axis] + copy[axis] * node.dst.ne[axis]);
                from[0] *= PIECE;
                context.kernels.sum(context.borrow(x, from, &mut buffer[..PIECE.min(x.ne[0] - from[0])]))
            });
            dst.set_f32(at, sums.sum::<f64>() as f32);
            Ok(())
        });
    }
    pieces(context, dst, count, [1, 1], |dst, at, _, [sum, buffer]| {
        sum.fill(0.0);
        for copy in points(copies, 0..count) {
            let from = std::array::from_fn(|axis| at[axis] + copy[axis] * node.dst.ne[axis]);
            context.kernels.blend(sum, 1.0, context.borrow(x, from, buffer), 1.0);
        }
        context.write(dst, at, sum)
    })
}
