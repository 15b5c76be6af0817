//! Mamba's convolution and selective scan.

use super::{product, softplus};
use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::{Job, dot, sum};
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};

pub const OPERATORS: &[Operator] = &[
    Operator::new("SSM_CONV", "a b", conv_shape, conv),
    Operator::new("SSM_SCAN", "s x dt A B C ids:i", scan_shape, scan)
        .params("K:p")
        .input(|case, source| match source {
            2 if case.is_extreme() => Input::within(100.0),
            3 => Input::Between(-1.0, -0.05),
            6 => Input::Distinct(0, case.ne(0)[3]),
            _ => Input::UNIT,
        })
        .tolerance(|case| if case.ne(1)[0] > 1 { Tolerance::Sums(2e-7) } else { Tolerance::DEFAULT })
        .defined(|case| scan_len(case, case.count(0).min(case.ne(1)[2]))),
];

fn conv_shape(case: &Case) -> Shape {
    let ([steps, channels, sequences, _], taps) = (case.ne(0), case.ne(1)[0]);
    case.need_shape(0, [steps, channels, sequences, 1])?;
    case.need_shape(1, [taps, channels, 1, 1])?;
    Ok([channels, (steps + 1).saturating_sub(taps), sequences, 1])
}

fn conv(job: &Job) -> Expected {
    let [x, kernel] = job.sources();
    job.each(|[c, t, sequence, _]| sum(job.ne(1)[0], |tap| x.at([t + tap, c, sequence, 0]) * kernel.at([tap, c, 0, 0])))
}

/// The length of the outputs and some snapshots of every sequence's state.
fn scan_len(case: &Case, snapshots: usize) -> usize {
    let [size, heads, _, sequences] = case.ne(1);
    product(&[snapshots, case.ne(0)[0], size, heads, sequences]).saturating_add(case.source(1).elements())
}

fn scan_shape(case: &Case) -> Shape {
    let ([states, _, _, slots], [size, heads, tokens, sequences], groups) = (case.ne(0), case.ne(1), case.ne(4)[1]);
    case.need_shape(0, [states, size, heads, slots])?;
    case.need_shape(2, [heads, tokens, sequences, 1])?;
    case.need_shape(3, [if case.ne(3)[0] == 1 { 1 } else { states }, heads, 1, 1])?;
    case.need_shape(4, [states, groups, tokens, sequences])?;
    case.need_shape(5, case.ne(4))?;
    case.need_shape(6, [sequences, 1, 1, 1])?;
    need!(heads.is_multiple_of(groups), "{heads} heads do not make {groups} equal groups");
    Ok([scan_len(case, case.count(0)), 1, 1, 1])
}

/// The outputs, then snapshots of the states: after the last token, after the one before, and so on.
fn scan(job: &Job) -> Expected {
    let ([initial, x, dt, a, b, c, ids], [size, heads, tokens, sequences]) = (job.sources(), job.ne(1));
    let mut values = vec![0.0; job.defined()];
    let (outputs, snapshots) = values.split_at_mut(x.layout.elements());
    for channel in 0..size * heads * sequences {
        let (i, head, sequence) = (channel % size, channel / size % heads, channel / size / heads);
        let mut state = initial.row([i, head, ids.nth(sequence) as usize]);
        for token in 0..tokens {
            let [b, c] = [b, c].map(|view| view.row([head / (heads / job.ne(4)[1]), token, sequence]));
            let (step, x) = (softplus(dt.at([head, token, sequence, 0])), x.at([i, head, token, sequence]));
            for (n, state) in state.iter_mut().enumerate() {
                *state = *state * (step * a.repeated([n, head, 0, 0])).exp() + step * x * b[n];
            }
            outputs[i + size * (head + heads * (token + tokens * sequence))] = dot(&state, &c);
            let slot = (tokens - 1 - token) * size * heads * sequences + channel;
            if let Some(snapshot) = snapshots.chunks_exact_mut(state.len()).nth(slot) {
                snapshot.copy_from_slice(&state);
            }
        }
    }
    Expected::leading(values)
}
