//! Sums, counts and rankings.

use super::same_shape;
use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::{Job, sum};
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected, Operand};
use std::array::from_fn;

pub const OPERATORS: &[Operator] = &[
    Operator::new("SUM", "a", scalar, |job| job.each(|_| job.view(0).rows().flatten().sum())).input(lopsided),
    Operator::new("SUM_ROWS", "a", per_row, |job| job.each_row(|row| vec![total(job, row)])).input(lopsided),
    Operator::new("MEAN", "a", per_row, |job| job.each_row(|row| vec![total(job, row) / job.ne(0)[0] as f64]))
        .input(lopsided),
    Operator::new("CUMSUM", "a", same_shape, cumsum),
    Operator::new("REPEAT_BACK", "a", repeat_back_shape, repeat_back).input(lopsided),
    Operator::new("COUNT_EQUAL", "a b", scalar, count_equal).input(|_, _| Input::Index(-1, 2)).exact(),
    Operator::new("ARGMAX", "a", argmax_shape, argmax).input(untied).exact(),
    Operator::new("ARGSORT", "a", argsort_shape, |job| job.each_row(|row| ranking(job, row, job.params[0] == 1)))
        .params("order:n")
        .input(untied)
        .exact(),
    Operator::new("TOP_K", "a", top_k_shape, top_k).input(untied).tolerance(|_| Tolerance::Unordered),
];

/// A sum that cancels to nearly nothing has no meaningful relative error.
fn lopsided(_: &Case, _: usize) -> Input {
    Input::Between(-0.5, 1.0)
}

/// The order of equal elements is not specified.
fn untied(case: &Case, _: usize) -> Input {
    let n = case.ne(0)[0];
    Input::Distinct(-(n as i64), n)
}

fn scalar(case: &Case) -> Shape {
    same_shape(case).map(|_| [1; 4])
}

fn per_row(case: &Case) -> Shape {
    same_shape(case).map(|[_, ne1, ne2, ne3]| [1, ne1, ne2, ne3])
}

fn total(job: &Job, row: [usize; 3]) -> f64 {
    job.view(0).row(row).iter().sum()
}

fn cumsum(job: &Job) -> Expected {
    job.each_row(|row| {
        let mut row = job.view(0).row(row);
        (1..row.len()).for_each(|i| row[i] += row[i - 1]);
        row
    })
}

fn repeat_back_shape(case: &Case) -> Shape {
    let (from, to) = (case.ne(0), case.dst.ne);
    need!((0..4).all(|axis| from[axis].is_multiple_of(to[axis])), "the result's shape {to:?} does not divide {from:?}");
    Ok(to)
}

fn repeat_back(job: &Job) -> Expected {
    let ne = job.dst.ne;
    let copies = Operand { ne: from_fn(|axis| job.ne(0)[axis] / ne[axis]), ..job.dst };
    job.each(|i| {
        sum(copies.elements(), |n| {
            let copy = copies.nth(n);
            job.view(0).at(from_fn(|axis| i[axis] + copy[axis] * ne[axis]))
        })
    })
}

fn count_equal(job: &Job) -> Expected {
    let [a, b] = job.sources().map(|source| source.rows().flatten());
    Expected::leading(vec![a.zip(b).filter(|(a, b)| a == b).count() as f64])
}

/// The indices of a row's elements, sorted by value.
fn ranking(job: &Job, row: [usize; 3], descending: bool) -> Vec<f64> {
    let values = job.view(0).row(row);
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| if descending { values[b].total_cmp(&values[a]) } else { values[a].total_cmp(&values[b]) });
    order.into_iter().map(|index| index as f64).collect()
}

fn argmax_shape(case: &Case) -> Shape {
    let [n, rows, ..] = case.ne(0);
    case.need_shape(0, [n, rows, 1, 1])?;
    Ok([rows, 1, 1, 1])
}

fn argmax(job: &Job) -> Expected {
    job.each(|[row, ..]| ranking(job, [row, 0, 0], true)[0])
}

fn argsort_shape(case: &Case) -> Shape {
    need!(case.count(0) < 2, "there is no sort order {}", case.count(0));
    Ok(case.ne(0))
}

fn top_k_shape(case: &Case) -> Shape {
    let ([n, ne1, ne2, ne3], k) = (case.ne(0), case.dst.ne[0]);
    need!(k <= n, "rows of {n} have no {k} greatest elements");
    Ok([k, ne1, ne2, ne3])
}

fn top_k(job: &Job) -> Expected {
    job.each_row(|row| ranking(job, row, true)[..job.dst.ne[0]].to_vec())
}
