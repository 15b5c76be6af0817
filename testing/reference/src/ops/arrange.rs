//! Operators that repeat, join, pad, shift or blank elements.

use super::same_shape;
use crate::job::Job;
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};
use std::array::from_fn;

pub const OPERATORS: &[Operator] = &[
    Operator::new("REPEAT", "a", repeat_shape, |job| job.each(|i| job.view(0).repeated(i))).exact(),
    Operator::new("CONCAT", "a b", concat_shape, concat).params("dim:n").exact(),
    Operator::new("PAD", "a", pad_shape, pad)
        .params("lp0:n rp0:n lp1:n rp1:n lp2:n rp2:n lp3:n rp3:n circular")
        .exact(),
    Operator::new("PAD_REFLECT_1D", "a", reflect_shape, reflect).params("pad_0:n pad_1:n").exact(),
    Operator::new("ROLL", "a", same_shape, |job| job.each(|i| shifted(job, i, from_fn(|axis| job.params[axis]))))
        .params("shift0 shift1 shift2 shift3")
        .exact(),
    Operator::new("DIAG", "a", diag_shape, diag).exact(),
    Operator::new("DIAG_MASK_INF", "a", same_shape, |job| mask(job, f64::NEG_INFINITY)).params("n_past:n").exact(),
    Operator::new("DIAG_MASK_ZERO", "a", same_shape, |job| mask(job, 0.0)).params("n_past:n").exact(),
    Operator::new("TRI", "a", tri_shape, tri).params("tri_type:n").exact(),
    Operator::new("FILL", "a", same_shape, |job| job.each(|_| job.float(0))).params("c:f").exact(),
    Operator::new("ARANGE", "", arange_shape, |job| job.each(|[i, ..]| job.float(0) + i as f64 * job.float(2)))
        .params("start:f stop:f step:f"),
    Operator::new("WIN_PART", "a", win_part_shape, win_part).params("npx:p npy:p w:p").exact(),
    Operator::new("WIN_UNPART", "a", win_unpart_shape, win_unpart).params("w:p").exact(),
    Operator::new("GET_REL_POS", "a", get_rel_pos_shape, get_rel_pos).exact(),
    Operator::new("ADD_REL_POS", "a pw ph", add_rel_pos_shape, add_rel_pos)
        .params("in_place")
        .overwrites(|case| (case.params[0] != 0).then_some(0)),
];

fn repeat_shape(case: &Case) -> Shape {
    case.need_repeats(0, case.dst.ne)?;
    Ok(case.dst.ne)
}

fn concat_shape(case: &Case) -> Shape {
    let (dim, mut ne) = (case.count(0), case.ne(0));
    need!(dim < 4, "there is no axis {dim}");
    ne[dim] = case.ne(1)[dim];
    case.need_shape(1, ne)?;
    ne[dim] += case.ne(0)[dim];
    Ok(ne)
}

fn concat(job: &Job) -> Expected {
    let ([a, b], dim) = (job.sources(), job.count(0));
    job.each(|mut i| match i[dim].checked_sub(a.layout.ne[dim]) {
        None => a.at(i),
        Some(rest) => {
            i[dim] = rest;
            b.at(i)
        }
    })
}

/// The element that comes to `i` when the source moves on by `shift`, round and round.
fn shifted(job: &Job, i: [usize; 4], shift: [i32; 4]) -> f64 {
    let ne = job.ne(0);
    job.view(0).at(from_fn(|axis| (i[axis] as i64 - i64::from(shift[axis])).rem_euclid(ne[axis] as i64) as usize))
}

fn pad_shape(case: &Case) -> Shape {
    need!(matches!(case.params[8], 0 | 1), "there is no padding mode {}", case.params[8]);
    Ok(from_fn(|axis| case.count(2 * axis) + case.ne(0)[axis] + case.count(2 * axis + 1)))
}

fn pad(job: &Job) -> Expected {
    let (ne, before) = (job.ne(0), from_fn(|axis| job.params[2 * axis]));
    let inside = |i: [usize; 4]| (0..4).all(|axis| i[axis].wrapping_sub(before[axis] as usize) < ne[axis]);
    job.each(|i| if job.params[8] == 1 || inside(i) { shifted(job, i, before) } else { 0.0 })
}

fn reflect_shape(case: &Case) -> Shape {
    let ([n, ne1, ne2, ne3], before, after) = (case.ne(0), case.count(0), case.count(1));
    need!(before.max(after) < n, "rows of {n} are too short to mirror {} elements", before.max(after));
    Ok([before + n + after, ne1, ne2, ne3])
}

fn reflect(job: &Job) -> Expected {
    let last = job.ne(0)[0] - 1;
    job.each(|[i0, i1, i2, i3]| job.view(0).at([last - last.abs_diff(i0.abs_diff(job.count(0))), i1, i2, i3]))
}

fn diag_shape(case: &Case) -> Shape {
    let [n, _, ne2, ne3] = case.ne(0);
    case.need_shape(0, [n, 1, ne2, ne3])?;
    Ok([n, n, ne2, ne3])
}

fn diag(job: &Job) -> Expected {
    job.each(|[i0, i1, i2, i3]| if i0 == i1 { job.view(0).at([i0, 0, i2, i3]) } else { 0.0 })
}

fn mask(job: &Job, blank: f64) -> Expected {
    job.each(|i| if i[0] > job.count(0) + i[1] { blank } else { job.view(0).at(i) })
}

fn tri_shape(case: &Case) -> Shape {
    need!(case.count(0) < 4, "there is no triangle type {}", case.count(0));
    Ok(case.ne(0))
}

fn tri(job: &Job) -> Expected {
    let kept = |column: usize, row: usize| [column >= row, column > row, column <= row, column < row][job.count(0)];
    job.each(|i| if kept(i[0], i[1]) { job.view(0).at(i) } else { 0.0 })
}

fn arange_shape(case: &Case) -> Shape {
    let [start, stop, step] = [0, 1, 2].map(|param| case.float(param) as f32);
    need!(stop > start && step > 0.0, "steps of {step} do not lead up from {start} to {stop}");
    Ok([((stop - start) / step).ceil() as usize, 1, 1, 1])
}

fn win_part_shape(case: &Case) -> Shape {
    let ([n, width, height, _], w) = (case.ne(0), case.count(2));
    case.need_shape(0, [n, width, height, 1])?;
    let windows = [width.div_ceil(w), height.div_ceil(w)];
    need!([case.count(0), case.count(1)] == windows, "npx and npy must count the windows, which are {windows:?}");
    Ok([n, w, w, windows[0] * windows[1]])
}

fn win_part(job: &Job) -> Expected {
    let (ne, across, w) = (job.ne(0), job.count(0), job.count(2));
    job.each(|[i0, x, y, window]| {
        let (x, y) = (window % across * w + x, window / across * w + y);
        if x < ne[1] && y < ne[2] { job.view(0).at([i0, x, y, 0]) } else { 0.0 }
    })
}

fn win_unpart_shape(case: &Case) -> Shape {
    let ([n, width, height, _], w) = (case.dst.ne, case.count(0));
    case.need_shape(0, [n, w, w, width.div_ceil(w) * height.div_ceil(w)])?;
    Ok([n, width, height, 1])
}

fn win_unpart(job: &Job) -> Expected {
    let w = job.count(0);
    job.each(|[i0, x, y, _]| job.view(0).at([i0, x % w, y % w, y / w * job.dst.ne[1].div_ceil(w) + x / w]))
}

fn get_rel_pos_shape(case: &Case) -> Shape {
    let [n, side, ..] = case.dst.ne;
    case.need_shape(0, [n, 2 * side - 1, 1, 1])?;
    Ok([n, side, side, 1])
}

fn get_rel_pos(job: &Job) -> Expected {
    job.each(|[i0, key, query, _]| job.view(0).at([i0, job.dst.ne[1] - 1 - key + query, 0, 0]))
}

fn add_rel_pos_shape(case: &Case) -> Shape {
    let ne @ [side, width, height, heads] = case.ne(1);
    case.need_shape(2, ne)?;
    case.need_shape(0, [side * side, width * height, heads, 1])?;
    Ok(case.ne(0))
}

fn add_rel_pos(job: &Job) -> Expected {
    let ([a, by_column, by_row], [side, width, ..]) = (job.sources(), job.ne(1));
    job.each(|i @ [key, query, head, _]| {
        let (x, y) = (query % width, query / width);
        a.at(i) + by_column.at([key % side, x, y, head]) + by_row.at([key / side, x, y, head])
    })
}
