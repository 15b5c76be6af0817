//! Sums and other reductions.

use super::long::{STRETCH, long_rows, row_max, row_sum, stretches, total};
use super::shape::{alike, all_floats, floats, repeats, sized, sources, swapped};
use super::walk::{At, PIECE, bands, grid, pieces, points, rows_together};
use crate::{Context, Node, Op, Result, require};
use ggml_fat_formats::DType;

pub const OPS: &[Op] = &[
    Op::new(c"SUM", 1, 0, |node| node.source(0).and(all_floats(node)).and(sized(&node.dst, [1; 4])), sum),
    Op::new(c"SUM_ROWS", 1, 0, check_rows, |node, context| sum_rows(node, context, 1)),
    Op::new(c"MEAN", 1, 0, check_rows, |node, context| sum_rows(node, context, node.source(0)?.ne[0])),
    Op::new(c"CUMSUM", 1, 0, alike::<1>, cumulative_sum),
    Op::new(c"ARGMAX", 1, 0, check_argmax, argmax),
    Op::new(c"COUNT_EQUAL", 2, 0, check_count_equal, count_equal),
    Op::new(c"REPEAT_BACK", 1, 0, |node| all_floats(node).and(repeats(&node.dst, node.source(0)?)), repeat_back),
];

fn sum(node: &Node, context: &Context) -> Result {
    let x = node.source(0)?;
    let ([len, ne1, ne2, ne3], longest) = (x.ne, x.ne[0].min(STRETCH));
    let sum = total(context, [len.div_ceil(STRETCH), ne1, ne2, ne3], longest, [longest], |mut at, [buffer]| {
        at[0] *= STRETCH;
        context.kernels.sum(context.borrow(x, at, &mut buffer[..STRETCH.min(len - at[0])]))
    })?;
    node.dst.set_f32([0; 4], sum as f32);
    Ok(())
}

fn check_rows(node: &Node) -> Result {
    let [_, ne1, ne2, ne3] = node.source(0)?.ne;
    all_floats(node).and(sized(&node.dst, [1, ne1, ne2, ne3]))
}

fn sum_rows(node: &Node, context: &Context, divisor: usize) -> Result {
    /// A row this short is added up sooner than a kernel is reached.
    const SHORT: usize = 16;
    let (x, sums) = (node.source(0)?, swapped(&node.dst, 0, 1));
    let len = x.ne[0];
    if len > STRETCH {
        return long_rows(context, x.ne, 1, |at, [buffer]| {
            let sum = row_sum(context, x, at, buffer, |values| context.kernels.sum(values));
            context.write(&node.dst, at, &[(sum / divisor as f64) as f32])
        });
    }
    // An empty row still needs room for its sum.
    let ne = [len.max(1), x.ne[1], x.ne[2], x.ne[3]];
    bands(context, ne, rows_together([x]), 1, |at, count, [buffer, out]| {
        let values = context.borrow(x, at, &mut buffer[..count * len]);
        for (row, out) in out[..count].iter_mut().enumerate() {
            let row = &values[row * len..][..len];
            let sum = if len <= SHORT { row.iter().map(|&x| f64::from(x)).sum() } else { context.kernels.sum(row) };
            *out = (sum / divisor as f64) as f32;
        }
        context.write(&sums, [at[1], 0, at[2], at[3]], &out[..count])
    })
}

fn cumulative_sum(node: &Node, context: &Context) -> Result {
    let x = node.source(0)?;
    long_rows(context, x.ne, 12, |at, [buffer]| {
        let mut sum = 0.0;
        stretches(at, x.ne[0]).try_for_each(|(at, len)| {
            let values = &mut buffer[..len];
            context.read(x, at, values);
            for value in values.iter_mut() {
                sum += f64::from(*value);
                *value = sum as f32;
            }
            context.write(&node.dst, at, values)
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
fn argmax(node: &Node, context: &Context) -> Result {
    let x = node.source(0)?;
    long_rows(context, x.ne, 3, |at, [buffer]| {
        let (max, mut last) = (row_max(context, x, at, buffer), 0);
        for (at, len) in stretches(at, x.ne[0]) {
            let values = context.borrow(x, at, &mut buffer[..len]);
            if context.kernels.max(values) == max {
                last = values.iter().rposition(|&x| x == max).map_or(last, |i| at[0] + i);
            }
        }
        node.dst.set([at[1], at[2], at[3], 0], last as i32);
        Ok(())
    })
}

fn check_count_equal(node: &Node) -> Result {
    let [a, b] = sources(node)?;
    require([a.dtype, b.dtype, node.dst.dtype] == [DType::I32, DType::I32, DType::I64], "i32 sources, an i64 result")?;
    sized(b, a.ne).and(sized(&node.dst, [1; 4]))
}

fn count_equal(node: &Node, context: &Context) -> Result {
    let [a, b] = sources(node)?;
    let count =
        total(context, [1, a.ne[1], a.ne[2], a.ne[3]], a.ne[0].saturating_mul(8), [], |[_, i1, i2, i3], []| {
            (0..a.ne[0]).filter(|&i0| a.get::<i32>([i0, i1, i2, i3]) == b.get::<i32>([i0, i1, i2, i3])).count() as f64
        })?;
    node.dst.set([0; 4], count as i64);
    Ok(())
}

/// Adds up the copies of the result that fill the source.
fn repeat_back(node: &Node, context: &Context) -> Result {
    let (x, dst) = (node.source(0)?, &node.dst);
    let copies: At = std::array::from_fn(|axis| x.ne[axis] / dst.ne[axis]);
    let count = copies.iter().product();
    if dst.ne[0] == 1 && x.ne[0] > 1 {
        // Whole rows fall on one element, so they are summed a vector at a time.
        let parts = [x.ne[0].div_ceil(PIECE), copies[1], copies[2], copies[3]];
        return grid(context, dst.ne, count, [PIECE], |at, [buffer]| {
            let sums = points(parts, 0..parts.iter().product()).map(|copy| {
                let mut from: At = std::array::from_fn(|axis| at[axis] + copy[axis] * dst.ne[axis]);
                from[0] *= PIECE;
                context.kernels.sum(context.borrow(x, from, &mut buffer[..PIECE.min(x.ne[0] - from[0])]))
            });
            dst.set_f32(at, sums.sum::<f64>() as f32);
            Ok(())
        });
    }
    pieces(context, dst.ne, count, [1, 1], |at, _, [sum, buffer]| {
        sum.fill(0.0);
        for copy in points(copies, 0..count) {
            let from = std::array::from_fn(|axis| at[axis] + copy[axis] * dst.ne[axis]);
            context.kernels.blend(sum, 1.0, context.borrow(x, from, buffer), 1.0);
        }
        context.write(dst, at, sum)
    })
}
