//! Arithmetic on two tensors, element by element.

use super::copy::{stored, stored_tolerance};
use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::Job;
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected, Operand};

macro_rules! broadcast {
    ($name:literal, $shape:expr, $function:expr) => {
        Operator::new($name, "a b", $shape, |job| broadcast(job, $function))
            .input(operand)
            .tolerance(|case| stored_tolerance(case, case.dst.elements(), Tolerance::POINTWISE))
    };
}

const PATCH: &str = "nb1:n nb2:n nb3:n offset:n in_place";

pub const OPERATORS: &[Operator] = &[
    broadcast!("ADD", repeats, |a, b| a + b),
    broadcast!("SUB", repeats, |a, b| a - b),
    broadcast!("MUL", repeats, |a, b| a * b),
    broadcast!("DIV", repeats, |a, b| a / b).input(|case, source| match source {
        0 => operand(case, source),
        _ if case.is_extreme() => Input::WidePositive,
        _ => Input::Rows(|_, random, _, row| row.fill_with(|| random.sign() * random.between(0.25, 4.0))),
    }),
    broadcast!("ADD1", |case| case.need_shape(1, [1; 4]).map(|()| case.ne(0)), |a, b| a + b),
    Operator::new("ADD_ID", "a b ids:i", add_id_shape, add_id).input(|case, source| match source {
        2 => Input::Index(-i64::from(case.is_extreme()), case.ne(1)[1]),
        _ => Input::UNIT,
    }),
    Operator::new("ACC", "a b", patch_shape, |job| patch(job, |a, b| a + b)).params(PATCH).overwrites(patch_target),
    Operator::new("SET", "a b", patch_shape, |job| patch(job, |_, b| b)).params(PATCH).overwrites(patch_target).exact(),
];

fn operand(case: &Case, _: usize) -> Input {
    if case.is_extreme() { Input::Wide } else { Input::UNIT }
}

fn repeats(case: &Case) -> Shape {
    case.need_repeats(1, case.ne(0))?;
    Ok(case.ne(0))
}

fn broadcast(job: &Job, function: fn(f64, f64) -> f64) -> Expected {
    let ([a, b], ne) = (job.sources(), job.ne(1));
    job.each_row(|row @ [i1, i2, i3]| {
        let b = b.row([i1 % ne[1], i2 % ne[2], i3 % ne[3]]);
        stored(job, a.row(row).iter().zip(b.iter().cycle()).map(|(&a, &b)| function(a, b)).collect())
    })
}

fn add_id_shape(case: &Case) -> Shape {
    let [n, slots, tokens, _] = case.ne(0);
    case.need_shape(1, [n, case.ne(1)[1], 1, 1])?;
    case.need_shape(2, [slots, tokens, 1, 1])?;
    Ok([n, slots, tokens, 1])
}

/// A negative id adds nothing.
fn add_id(job: &Job) -> Expected {
    let [a, b, ids] = job.sources();
    job.each(|i @ [i0, slot, token, _]| a.at(i) + ids.index([slot, token, 0, 0]).map_or(0.0, |id| b.at([i0, id, 0, 0])))
}

fn patch_target(case: &Case) -> Option<usize> {
    (case.params[4] != 0).then_some(0)
}

/// Where source 1 lands within the result, from the offset on.
fn patch_layout(case: &Case) -> Operand {
    let dtype = case.dst.dtype;
    Operand { dtype, ne: case.ne(1), nb: [dtype.block_bytes(), case.count(0), case.count(1), case.count(2)] }
}

fn patch_shape(case: &Case) -> Shape {
    let (patch, offset, whole) = (patch_layout(case), case.count(3), case.source(0));
    need!(whole.is_contiguous() && whole.dtype == patch.dtype, "source 0 must be contiguous and of the result's type");
    need!(!whole.dtype.is_quantized(), "it cannot change a part of a quantised tensor");
    let aligned = (0..4).all(|param| case.count(param).is_multiple_of(patch.nb[0]));
    need!(aligned, "the strides and the offset must be whole elements");
    need!(!patch.may_overlap(), "the strides {:?} make the elements of source 1 overlap", patch.nb);
    let end = offset.saturating_add(patch.bytes());
    need!(end <= whole.bytes(), "source 1 would end at byte {end}, but source 0 has {}", whole.bytes());
    Ok(whole.ne)
}

fn patch(job: &Job, function: fn(f64, f64) -> f64) -> Expected {
    let (mut values, patch) = (job.view(0).all(), patch_layout(job));
    for (n, row) in job.view(1).rows().enumerate() {
        let start = (job.count(3) + patch.row_offset(patch.nth_row(n))) / patch.nb[0];
        values[start..].iter_mut().zip(row).for_each(|(a, b)| *a = function(*a, b));
    }
    Expected::leading(values)
}
