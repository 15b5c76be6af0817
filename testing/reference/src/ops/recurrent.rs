//! Linear attention: each head keeps a square state, which every token updates and reads.
//!
//! A result holds every token's output, then the states.

use super::product;
use crate::fill::Input;
use crate::job::{Job, dot, sum};
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};

/// Decays that keep a state bounded.
const DECAY: Input = Input::Between(0.3, 0.95);

pub const OPERATORS: &[Operator] = &[
    Operator::new("RWKV_WKV6", "k v r tf td state", wkv6_shape, wkv6)
        .input(|_, source| if source == 4 { DECAY } else { Input::UNIT }),
    Operator::new("GATED_LINEAR_ATTN", "k v q g state", |case| scan_shape(case, &[1, 2, 3], 4), gated_linear)
        .params("scale:f")
        .input(|_, source| if source == 3 { DECAY } else { Input::UNIT }),
    Operator::new("RWKV_WKV7", "r w k v a b state", |case| scan_shape(case, &[1, 2, 3, 4, 5], 6), wkv7).input(
        |case, source| match source {
            1 => DECAY,
            4 | 5 => about_unit_length(case),
            _ => Input::UNIT,
        },
    ),
    Operator::new("GATED_DELTA_NET", "q k v g beta state pend_k? pend_v? pend_gb? n_rep:i?", delta_shape, delta_net)
        .params("K:p n_pend:n? keep?")
        .input(delta_input)
        .defined(|case| product(&delta_result(case, case.count(0).min(case.ne(2)[2])))),
];

fn about_unit_length(case: &Case) -> Input {
    Input::within(1.5 / (case.ne(0)[0] as f64).sqrt())
}

/// Checks sources that have a vector for each head and token, and a state for each sequence.
fn scan_shape(case: &Case, vectors: &[usize], state: usize) -> Shape {
    let ([size, heads, tokens, _], sequences) = (case.ne(0), case.ne(state)[1]);
    [0].iter().chain(vectors).try_for_each(|&source| case.need_shape(source, [size, heads, tokens, 1]))?;
    let (have, wanted) = (case.source(state).elements(), product(&[size, size, heads, sequences]));
    need!(have == wanted, "the state has {have} elements, but needs {wanted}");
    need!(tokens.is_multiple_of(sequences), "{tokens} tokens do not make {sequences} equal sequences");
    Ok([size * heads, tokens + size * sequences, 1, 1])
}

/// Runs `step` on each head of each token, in order, with that head's state. The sequences follow one another.
fn scan(job: &Job, state: usize, step: impl Fn([usize; 3], &mut [f64]) -> Vec<f64>) -> Expected {
    let ([size, heads, tokens, _], sequences) = (job.ne(0), job.ne(state)[1]);
    let (mut outputs, mut states) = (Vec::new(), job.view(state).all());
    for (token, head) in (0..tokens * heads).map(|n| (n / heads, n % heads)) {
        let start = (token / (tokens / sequences) * heads + head) * size * size;
        outputs.extend(step([head, token, 0], &mut states[start..][..size * size]));
    }
    outputs.extend(states);
    Expected::leading(outputs)
}

fn wkv6_shape(case: &Case) -> Shape {
    let (have, wanted) = (case.source(3).elements(), case.ne(0)[0] * case.ne(0)[1]);
    need!(have == wanted, "source 3 (tf) has {have} elements, but needs {wanted}");
    scan_shape(case, &[1, 2, 4], 5)
}

/// The state has a row for each element of a key.
fn wkv6(job: &Job) -> Expected {
    let (size, bonus) = (job.ne(0)[0], job.view(3).all());
    scan(job, 5, |at @ [head, ..], state| {
        let [k, v, r, decay] = [0, 1, 2, 4].map(|source| job.view(source).row(at));
        let read = |j: usize| sum(size, |i| r[i] * (state[i * size + j] + bonus[head * size + i] * k[i] * v[j]));
        let output = (0..size).map(read).collect();
        decay_and_add(state, &decay, &k, &v);
        output
    })
}

fn gated_linear(job: &Job) -> Expected {
    let size = job.ne(0)[0];
    scan(job, 4, |at, state| {
        let [k, v, q, decay] = job.sources().map(|source| source.row(at));
        decay_and_add(state, &decay, &k, &v);
        (0..size).map(|j| job.float(0) * sum(size, |i| q[i] * state[i * size + j])).collect()
    })
}

fn decay_and_add(state: &mut [f64], decay: &[f64], k: &[f64], v: &[f64]) {
    for (i, row) in state.chunks_exact_mut(v.len()).enumerate() {
        row.iter_mut().zip(v).for_each(|(cell, v)| *cell = *cell * decay[i] + k[i] * v);
    }
}

/// The state has a row for each element of a value.
fn wkv7(job: &Job) -> Expected {
    scan(job, 6, |at, state| {
        let [r, decay, k, v, a, b] = job.sources().map(|source| source.row(at));
        let update = |(row, v): (&mut [f64], &f64)| {
            let removed = dot(row, &a);
            row.iter_mut().enumerate().for_each(|(j, cell)| *cell = *cell * decay[j] + v * k[j] + removed * b[j]);
            dot(row, &r)
        };
        state.chunks_exact_mut(v.len()).zip(&v).map(update).collect()
    })
}

fn delta_input(case: &Case, source: usize) -> Input {
    match source {
        0 | 1 | 6 => about_unit_length(case),
        3 if case.is_extreme() => Input::Between(-40.0, 0.0),
        3 => Input::Between(-0.5, 0.0),
        4 => Input::Between(0.0, 1.0),
        8 => Input::Rows(|case, random, [_, token, _], row| {
            let (low, high) = if token < case.count(1) { (-0.5, 0.0) } else { (0.0, 1.0) };
            row.fill_with(|| random.between(low, high));
        }),
        9 => Input::Distinct(0, case.count(1) + 1),
        _ => Input::UNIT,
    }
}

/// The shape of the outputs and some snapshots of every sequence's state.
fn delta_result(case: &Case, snapshots: usize) -> [usize; 4] {
    let [size, heads, tokens, sequences] = case.ne(2);
    [size * heads, product(&[tokens + snapshots * size, sequences]), 1, 1]
}

fn delta_shape(case: &Case) -> Shape {
    let (ne @ [size, heads, tokens, sequences], pending) = (case.ne(2), case.count(1));
    for source in [0, 1] {
        case.need_shape(source, [size, case.ne(source)[1], tokens, case.ne(source)[3]])?;
        case.need_repeats(source, ne)?;
    }
    let gates = if case.ne(3)[0] == 1 { 1 } else { size };
    case.need_shape(3, [gates, heads, tokens, sequences])?;
    case.need_shape(4, [1, heads, tokens, sequences])?;
    case.need_shape(5, [size, size, heads, sequences])?;
    let replay = case.src[6..].iter().all(|source| source.is_some() == (pending > 0));
    need!(replay, "a replay needs sources 6 to 9 and parameter 1");
    need!(pending == 0 || case.count(0) == 1, "a replay gives no snapshots, so K must be 1");
    case.need_shape(6, [size, case.ne(1)[1], pending, sequences])?;
    case.need_shape(7, [size, heads, pending, sequences])?;
    case.need_shape(8, [gates, heads, 2 * pending, sequences])?;
    case.need_shape(9, [sequences, 1, 1, 1])?;
    Ok(delta_result(case, case.count(0)))
}

/// The delta rule. The state has a row for each element of a value; `gate` holds logarithms, one or a key's worth.
fn delta_step(state: &mut [f64], k: &[f64], v: &[f64], gate: &[f64], beta: f64) {
    let decay: Vec<f64> = gate.iter().map(|gate| gate.exp()).collect();
    for (row, v) in state.chunks_exact_mut(k.len()).zip(v) {
        row.iter_mut().zip(decay.iter().cycle()).for_each(|(cell, decay)| *cell *= decay);
        let correction = beta * (v - dot(row, k));
        row.iter_mut().zip(k).for_each(|(cell, k)| *cell += correction * k);
    }
}

/// Snapshot `n` is the state `n` tokens before the end. Pending tokens are replayed first; `keep` asks for the state
/// at that point instead.
fn delta_net(job: &Job) -> Expected {
    let ([q, k, v, gate, beta, initial], [size, heads, tokens, sequences]) = (job.sources(), job.ne(2));
    let (pending, keep) = (job.count(1), job.params[2] != 0);
    let mut values = vec![0.0; job.defined()];
    let (outputs, snapshots) = values.split_at_mut(v.layout.elements());
    for (sequence, head) in (0..sequences * heads).map(|n| (n / heads, n % heads)) {
        let mut save = |slot: usize, state: &[f64]| {
            if let Some(snapshot) =
                snapshots.chunks_exact_mut(state.len()).nth((slot * sequences + sequence) * heads + head)
            {
                snapshot.copy_from_slice(state);
            }
        };
        let mut state: Vec<f64> = (0..size).flat_map(|row| initial.row([row, head, sequence])).collect();
        for token in 0..job.views[9].map_or(0, |replayed| replayed.nth(sequence) as usize) {
            let [k, v, gate] =
                [6, 7, 8].map(|source| job.view(source).row([head % job.ne(source)[1], token, sequence]));
            delta_step(&mut state, &k, &v, &gate, job.view(8).at([0, head, pending + token, sequence]));
        }
        save(0, &state);
        for token in 0..tokens {
            let [q, k, v, gate, beta] = [q, k, v, gate, beta].map(|view| {
                let ne = view.layout.ne;
                view.row([head % ne[1], token, sequence / (sequences / ne[3])])
            });
            delta_step(&mut state, &k, &v, &gate, beta[0]);
            let output = &mut outputs[size * (head + heads * (token + tokens * sequence))..][..size];
            output.iter_mut().zip(state.chunks(size)).for_each(|(y, row)| *y = dot(row, &q) / (size as f64).sqrt());
            if !keep {
                save(tokens - 1 - token, &state);
            }
        }
    }
    Expected::leading(values)
}
