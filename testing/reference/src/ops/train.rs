//! Losses, gradients of activations, and optimiser steps.

use super::softmax::softmax;
use super::{same_shape, sigmoid};
use crate::fill::Input;
use crate::job::{Job, sum};
use crate::operator::Operator;
use crate::validate::Shape;
use crate::{Case, Expected};

pub const OPERATORS: &[Operator] = &[
    Operator::new("SILU_BACK", "grad x", same_shape, |job| chain(job, |x| sigmoid(x) * (1.0 + x * sigmoid(-x))))
        .input(activation),
    Operator::new("SIGMOID_BACK", "grad x", same_shape, |job| chain(job, |x| sigmoid(x) * sigmoid(-x)))
        .input(activation),
    Operator::new("CROSS_ENTROPY_LOSS", "logits labels", |case| same_shape(case).map(|_| [1; 4]), loss)
        .input(|case, source| if source == 0 { logits(case) } else { LABELS }),
    Operator::new("CROSS_ENTROPY_LOSS_BACK", "grad logits labels", loss_back_shape, loss_back)
        .input(|case, source| [Input::Between(0.5, 2.0), logits(case), LABELS][source]),
    Operator::new("OPT_STEP_SGD", "a grad params", |case| step_shape(case, 2, 2), sgd)
        .input(|_, source| if source == 2 { Input::Between(0.1, 0.9) } else { Input::UNIT })
        .overwrites(|_| Some(0)),
    Operator::new("OPT_STEP_ADAMW", "a grad m v params", |case| step_shape(case, 4, 7), adamw)
        .input(|_, source| if source >= 3 { Input::Between(0.1, 0.9) } else { Input::UNIT })
        .overwrites(|_| Some(0)),
];

/// Rows that sum to about 1.
const LABELS: Input = Input::Rows(|_, random, _, row| {
    let mean = 1.0 / row.len() as f64;
    row.fill_with(|| random.between(0.0, 2.0 * mean));
});

fn logits(case: &Case) -> Input {
    Input::within(if case.is_extreme() { 200.0 } else { 4.0 })
}

fn activation(case: &Case, source: usize) -> Input {
    if source == 1 { logits(case) } else { Input::UNIT }
}

fn chain(job: &Job, derivative: fn(f64) -> f64) -> Expected {
    job.each(|i| job.view(0).at(i) * derivative(job.view(1).at(i)))
}

/// The mean over the rows.
fn loss(job: &Job) -> Expected {
    let [logits, labels] = job.sources();
    let row_loss = |(x, labels): (Vec<f64>, Vec<f64>)| {
        let peak = x.iter().copied().fold(f64::MIN, f64::max);
        let log_total = peak + sum(x.len(), |i| (x[i] - peak).exp()).ln();
        sum(x.len(), |i| labels[i] * (log_total - x[i]))
    };
    job.each(|_| logits.rows().zip(labels.rows()).map(row_loss).sum::<f64>() / logits.layout.rows() as f64)
}

fn loss_back_shape(case: &Case) -> Shape {
    case.need_shape(0, [1; 4])?;
    case.need_shape(2, case.ne(1))?;
    Ok(case.ne(1))
}

fn loss_back(job: &Job) -> Expected {
    let [grad, logits, labels] = job.sources();
    let scale = grad.nth(0) / job.dst.rows() as f64;
    job.each_row(|row| {
        let mut predicted = logits.row(row);
        softmax(&mut predicted, None);
        predicted.iter().zip(labels.row(row)).map(|(predicted, label)| scale * (predicted - label)).collect()
    })
}

/// The sources before `settings` have the weights' shape.
fn step_shape(case: &Case, settings: usize, count: usize) -> Shape {
    (1..settings).try_for_each(|source| case.need_shape(source, case.ne(0)))?;
    case.need_shape(settings, [count, 1, 1, 1])?;
    Ok(case.ne(0))
}

fn sgd(job: &Job) -> Expected {
    let [weights, grad, settings] = job.sources();
    let [rate, decay] = [0, 1].map(|n| settings.nth(n));
    job.each(|i| weights.at(i) - rate * (decay * weights.at(i) + grad.at(i)))
}

/// A backend also updates the moments in sources 2 and 3. They are checked only through the weights.
fn adamw(job: &Job) -> Expected {
    let [weights, grad, mean, square, settings] = job.sources();
    let [rate, beta1, beta2, eps, decay, unbias1, unbias2] = std::array::from_fn(|n| settings.nth(n));
    job.each(|i| {
        let mean = unbias1 * (beta1 * mean.at(i) + (1.0 - beta1) * grad.at(i));
        let square = unbias2 * (beta2 * square.at(i) + (1.0 - beta2) * grad.at(i).powi(2));
        weights.at(i) - rate * (decay * weights.at(i) + mean / (square.sqrt() + eps))
    })
}
