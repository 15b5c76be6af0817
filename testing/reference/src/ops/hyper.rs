//! Hyper-connections, which widen the residual into several streams.

use super::sigmoid;
use super::softmax::softmax;
use crate::job::{Job, sum};
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};

/// The streams that `DSV4_HC_COMB` mixes.
const STREAMS: usize = 4;
/// Where the mixing matrix starts in a token's row, after the weights of `PRE` and `POST`.
const MATRIX: usize = 2 * STREAMS;

pub const OPERATORS: &[Operator] = &[
    Operator::new("DSV4_HC_COMB", "mixes scale base", comb_shape, comb).params("eps:f n_iter:p"),
    Operator::new("DSV4_HC_PRE", "x weights", pre_shape, pre).params("scale:f? gated?"),
    Operator::new("DSV4_HC_POST", "x residual post comb?", post_shape, post),
];

fn comb_shape(case: &Case) -> Shape {
    let tokens = case.ne(0)[1];
    case.need_shape(0, [MATRIX + STREAMS * STREAMS, tokens, 1, 1])?;
    case.need_shape(1, [case.ne(1)[0].max(3), 1, 1, 1])?;
    case.need_shape(2, [MATRIX + STREAMS * STREAMS, 1, 1, 1])?;
    need!(case.count(1) <= 10_000, "{} iterations are more than the limit of 10000", case.count(1));
    Ok([STREAMS, STREAMS, tokens, 1])
}

/// Sinkhorn's iteration toward a matrix whose rows and columns all sum to 1. A softmax stands for its first half step.
fn comb(job: &Job) -> Expected {
    let ([mixes, scale, base], eps) = (job.sources(), job.float(0));
    let matrix = |token: usize| {
        let logit = |n: usize| mixes.at([MATRIX + n, token, 0, 0]) * scale.nth(2) + base.nth(MATRIX + n);
        let mut cells: Vec<f64> = (0..STREAMS * STREAMS).map(logit).collect();
        cells.chunks_mut(STREAMS).for_each(|row| softmax(row, None));
        for cell in &mut cells {
            *cell += eps;
        }
        for half_step in 1..2 * job.count(1) {
            let (line_stride, stride) = if half_step % 2 == 1 { (1, STREAMS) } else { (STREAMS, 1) };
            for start in (0..STREAMS).map(|line| line * line_stride) {
                let total = eps + sum(STREAMS, |n| cells[start + n * stride]);
                (0..STREAMS).for_each(|n| cells[start + n * stride] /= total);
            }
        }
        cells
    };
    Expected::leading((0..job.dst.ne[2]).flat_map(matrix).collect())
}

fn pre_shape(case: &Case) -> Shape {
    let [n, streams, tokens, _] = case.ne(0);
    case.need_shape(0, [n, streams, tokens, 1])?;
    case.need_shape(1, if case.params[1] == 0 { [streams, tokens, 1, 1] } else { case.ne(0) })?;
    Ok([n, tokens, 1, 1])
}

fn pre(job: &Job) -> Expected {
    let [x, weights] = job.sources();
    job.each(|[i, token, ..]| {
        let weight = |stream| match job.params[1] {
            0 => weights.at([stream, token, 0, 0]),
            _ => job.float(0) * sigmoid(weights.at([i, stream, token, 0])),
        };
        sum(job.ne(0)[1], |stream| weight(stream) * x.at([i, stream, token, 0]))
    })
}

fn post_shape(case: &Case) -> Shape {
    let [n, streams, tokens, _] = case.ne(1);
    case.need_shape(0, [n, tokens, 1, 1])?;
    case.need_shape(1, [n, streams, tokens, 1])?;
    case.need_shape(2, [streams, tokens, 1, 1])?;
    case.need_shape(3, [streams, streams, tokens, 1])?;
    Ok(case.ne(1))
}

/// With no mixing matrix, each stream keeps to itself.
fn post(job: &Job) -> Expected {
    let [x, residual, weights] = job.sources();
    job.each(|[i, to, token, _]| {
        let mixing = |from| job.views[3].map_or(f64::from(from == to), |comb| comb.at([to, from, token, 0]));
        let mixed = sum(job.dst.ne[1], |from| mixing(from) * residual.at([i, from, token, 0]));
        mixed + x.at([i, token, 0, 0]) * weights.at([to, token, 0, 0])
    })
}
