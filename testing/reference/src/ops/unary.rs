//! Functions of one element, and the gated linear units that are made from them.

use super::{same_shape, sigmoid, softplus};
use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::Job;
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

/// An operator that applies a function of the case and an element.
macro_rules! map {
    ($name:literal, $params:literal, |$case:pat_param, $x:ident| $value:expr) => {
        Operator::new($name, "a", same_shape, |job| {
            let function = |$case: &Case, $x: f64| -> f64 { $value };
            job.each_row(|row| job.view(0).row(row).into_iter().map(|x| function(job, x)).collect())
        })
        .params($params)
        .input(any)
        .tolerance(|_| Tolerance::POINTWISE)
    };
}

/// An operator that applies a function of the case, a gate and the element that it gates.
macro_rules! gated {
    ($name:literal, $params:literal, $function:expr) => {
        Operator::new($name, "a b?", gated_shape, |job| gated(job, $function))
            .params(concat!("_ swapped ", $params))
            .input(gated_input)
            .tolerance(|_| Tolerance::POINTWISE)
    };
}

pub const OPERATORS: &[Operator] = &[
    map!("ABS", "_", |_, x| x.abs()).exact(),
    map!("SGN", "_", |_, x| f64::from(x > 0.0) - f64::from(x < 0.0)).exact(),
    map!("NEG", "_", |_, x| -x).exact(),
    map!("STEP", "_", |_, x| f64::from(x > 0.0)).exact(),
    map!("RELU", "_", |_, x| x.max(0.0)).exact(),
    map!("FLOOR", "_", |_, x| x.floor()).exact(),
    map!("CEIL", "_", |_, x| x.ceil()).exact(),
    map!("ROUND", "_", |_, x| x.round()).exact(),
    map!("TRUNC", "_", |_, x| x.trunc()).exact(),
    map!("TANH", "_", |_, x| x.tanh()),
    map!("ELU", "_", |_, x| if x > 0.0 { x } else { x.exp_m1() }),
    map!("SIGMOID", "_", |_, x| sigmoid(x)),
    map!("GELU", "_", |_, x| gelu(x)),
    map!("GELU_ERF", "_", |_, x| gelu_erf(x)),
    map!("GELU_QUICK", "_", |_, x| gelu_quick(x)),
    map!("SILU", "_", |_, x| silu(x)),
    map!("HARDSWISH", "_", |_, x| x * hard_sigmoid(x)),
    map!("HARDSIGMOID", "_", |_, x| hard_sigmoid(x)),
    map!("EXP", "_", |_, x| x.exp()),
    map!("EXPM1", "_", |_, x| x.exp_m1()),
    map!("SOFTPLUS", "_", |_, x| softplus(x)),
    map!("XIELU", "_ alpha_n:f alpha_p:f beta:f eps:f", |case, x| xielu(case, x)),
    map!("SQR", "", |_, x| x * x),
    map!("SQRT", "", |_, x| x.sqrt()).input(positive),
    map!("LOG", "", |_, x| x.ln()).input(positive),
    map!("SIN", "", |_, x| libm::sin(x)),
    map!("COS", "", |_, x| libm::cos(x)),
    map!("LEAKY_RELU", "negative_slope:f", |case, x| if x > 0.0 { x } else { x * case.float(0) }),
    map!("SCALE", "scale:f bias:f", |case, x| x * case.float(0) + case.float(1)),
    map!("CLAMP", "min:f max:f", |case, x| x.min(case.float(1)).max(case.float(0))).exact(),
    gated!("REGLU", "", |_, x, y| x.max(0.0) * y),
    gated!("GEGLU", "", |_, x, y| gelu(x) * y),
    gated!("GEGLU_ERF", "", |_, x, y| gelu_erf(x) * y),
    gated!("GEGLU_QUICK", "", |_, x, y| gelu_quick(x) * y),
    gated!("SWIGLU", "", |_, x, y| silu(x) * y),
    gated!("SWIGLU_OAI", "alpha:f limit:f", |case, x, y| {
        let (x, y) = limited(case, x, y);
        x * sigmoid(case.float(2) * x) * (y + 1.0)
    }),
    gated!("SWIGLU_CLAMP", "_ limit:f", |case, x, y| {
        let (x, y) = limited(case, x, y);
        silu(x) * y
    }),
];

fn any(case: &Case, _: usize) -> Input {
    if case.is_extreme() { Input::Wide } else { Input::within(8.0) }
}

fn positive(case: &Case, _: usize) -> Input {
    if case.is_extreme() { Input::WidePositive } else { Input::Between(0.01, 50.0) }
}

fn silu(x: f64) -> f64 {
    x * sigmoid(x)
}

fn hard_sigmoid(x: f64) -> f64 {
    (x / 6.0 + 0.5).clamp(0.0, 1.0)
}

fn gelu(x: f64) -> f64 {
    x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3)))
}

fn gelu_quick(x: f64) -> f64 {
    x * sigmoid(1.702 * x)
}

fn gelu_erf(x: f64) -> f64 {
    x * f64::midpoint(1.0, erf(x * FRAC_1_SQRT_2))
}

/// The error function, by the series whose terms all have one sign.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (mut term, mut sum, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= 2.0 * x * x / odd;
        sum += term;
    }
    FRAC_2_SQRT_PI * (-x * x).exp() * sum
}

fn xielu(case: &Case, x: f64) -> f64 {
    let [alpha_n, alpha_p, beta, eps] = [1, 2, 3, 4].map(|param| case.float(param));
    beta * x + if x > 0.0 { alpha_p * x * x } else { alpha_n * (x.min(eps).exp_m1() - x) }
}

/// The gate capped from above, and the other element from both sides.
fn limited(case: &Case, x: f64, y: f64) -> (f64, f64) {
    let limit = case.float(3);
    (x.min(limit), y.min(limit).max(-limit))
}

fn gated_shape(case: &Case) -> Shape {
    let [n, rows @ ..] = same_shape(case)?;
    if case.src[1].is_some() {
        return Ok(case.ne(0));
    }
    need!(n >= 2, "one source holds both halves, but its rows have one element");
    Ok([n / 2, rows[0], rows[1], rows[2]])
}

/// Only a separate gate is extreme: a huge factor would magnify an error that is harmless in the gate's tail.
fn gated_input(case: &Case, source: usize) -> Input {
    if source == 0 && case.src[1].is_some() { any(case, source) } else { Input::within(4.0) }
}

fn gated(job: &Job, function: fn(&Case, f64, f64) -> f64) -> Expected {
    let (a, n) = (job.view(0), job.dst.ne[0]);
    job.each(|i @ [i0, i1, i2, i3]| match &job.views[1] {
        Some(b) => function(job, a.at(i), b.at(i)),
        None if job.params[1] == 0 => function(job, a.at(i), a.at([n + i0, i1, i2, i3])),
        None => function(job, a.at([n + i0, i1, i2, i3]), a.at(i)),
    })
}
