//! Rotary and sinusoidal position embeddings.

use crate::fill::Input;
use crate::job::Job;
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};
use std::f64::consts::TAU;

/// Pairs are neighbours. In every other mode they are half of the rotated part apart.
const NORMAL: i32 = 0;
const NEOX: i32 = 2;
/// Four positions for a token, each for a run of pairs.
const MULTI: i32 = 8;
/// As `MULTI`, over the whole row, and each run starts again from the highest frequency.
const VISION: i32 = 24;
/// Four positions for a token, of which the first three take turns.
const INTERLEAVED: i32 = 40;
/// ollama's `INTERLEAVED`, in which the first position also takes the fourth's pairs.
const OLLAMA: i32 = 1040;

const fn rope(name: &'static str, compute: fn(&Job) -> Expected) -> Operator {
    Operator::new(name, "a pos:i ff?", shape, compute)
        .params(
            "_ n_dims:p mode no_truncate? n_ctx_orig:n freq_base:f fs:f ef:f af:f beta_fast:f? beta_slow:f? \
             section0:n? section1:n? section2:n? section3:n? n_offs:n?",
        )
        .input(input)
}

pub const OPERATORS: &[Operator] = &[
    rope("ROPE", |job| rotate(job, 1.0)),
    rope("ROPE_BACK", |job| rotate(job, -1.0)),
    Operator::new("ROPE_APPLY", "a matrices", applied_shape, apply).params("interleaved:n"),
    Operator::new("TIMESTEP_EMBEDDING", "timesteps", timestep_shape, timestep)
        .params("dim:p max_period:p")
        .input(|_, _| Input::Between(0.0, 1000.0)),
];

fn input(case: &Case, source: usize) -> Input {
    match source {
        // Backends round angles to `f32`, which at far positions is itself past the limit. Only the first pair's angle
        // is exact.
        1 if case.is_extreme() && case.count(1) == 2 => Input::Index(-1_000_000, 1_000_000),
        1 if case.is_extreme() => Input::Index(-512, 512),
        1 => Input::Index(0, 512),
        2 => Input::Between(0.9, 4.0),
        _ => Input::UNIT,
    }
}

fn sections(case: &Case) -> [usize; 4] {
    [11, 12, 13, 14].map(|param| case.count(param))
}

fn pairs(case: &Case) -> usize {
    if case.params[2] == VISION { case.count(1) } else { case.count(1) / 2 }
}

fn shape(case: &Case) -> Shape {
    let ([n, _, tokens, _], dims, mode, offset) = (case.ne(0), case.count(1), case.params[2], case.count(15));
    need!([NORMAL, NEOX, MULTI, VISION, INTERLEAVED, OLLAMA].contains(&mode), "there is no mode {mode}");
    need!(dims.is_multiple_of(2) && offset.is_multiple_of(2), "n_dims {dims} and n_offs {offset} must be even");
    need!(offset + 2 * pairs(case) <= n, "rows of {n} are too short for n_dims {dims} and n_offs {offset}");
    need!(mode != VISION || 2 * dims == n, "in vision mode n_dims is half of a row, but it is {dims} of {n}");
    need!(case.float(5) > 0.0 && case.float(6) > 0.0, "the frequency base and scale must be positive");
    let multi = ![NORMAL, NEOX].contains(&mode);
    need!(!multi || sections(case)[..3] != [0; 3], "mode {mode} needs sections");
    case.need_shape(1, [if multi { 4 * tokens } else { tokens }, 1, 1, 1])?;
    let factors = case.src[2].map_or(usize::MAX, |factors| factors.ne[0]);
    need!(factors >= pairs(case), "{} pairs need as many frequency factors, not {factors}", pairs(case));
    Ok(case.ne(0))
}

/// Which of a token's positions turns a pair, and the rank of the pair's frequency.
fn axis_and_rank(case: &Case, pair: usize) -> (usize, usize) {
    let (mode, sections) = (case.params[2], sections(case));
    if [NORMAL, NEOX].contains(&mode) {
        return (0, pair);
    }
    let mut within = pair % sections.iter().sum::<usize>();
    if [INTERLEAVED, OLLAMA].contains(&mode) {
        let rest = if mode == OLLAMA { 0 } else { 3 };
        return (if within / 3 < sections[within % 3] { within % 3 } else { rest }, pair);
    }
    let mut axis = 0;
    while within >= sections[axis] {
        within -= sections[axis];
        axis += 1;
    }
    (axis, if mode == VISION { within } else { pair })
}

/// YaRN's share of the unscaled frequency: all for pairs that turn often within the trained context, none for slow ones.
fn unscaled_share(case: &Case, pair: usize) -> f64 {
    let dims = case.count(1) as f64;
    let pair_turning = |turns: f64| dims / 2.0 * (case.count(4) as f64 / (turns * TAU)).log(case.float(5));
    let (mut fast, mut slow) = (pair_turning(case.float(9)), pair_turning(case.float(10)));
    if case.params[3] == 0 {
        (fast, slow) = (fast.floor(), slow.ceil());
    }
    let (fast, slow) = (fast.max(0.0), slow.min(dims - 1.0));
    case.float(7) * (1.0 - ((pair as f64 - fast) / (slow - fast).max(0.001)).clamp(0.0, 1.0))
}

fn rotate(job: &Job, direction: f64) -> Expected {
    let (scale, yarn, offset) = (job.float(6), job.float(7) != 0.0, job.count(15));
    let gain = job.float(8) * if yarn { 1.0 - 0.1 * scale.ln() } else { 1.0 };
    let turns: Vec<(usize, f64)> = (0..pairs(job))
        .map(|pair| {
            let (axis, rank) = axis_and_rank(job, pair);
            let frequency = job.float(5).powf(-2.0 * rank as f64 / job.count(1) as f64);
            let share = if yarn { unscaled_share(job, pair) } else { 0.0 };
            let divisor = job.views[2].map_or(1.0, |factors| factors.nth(pair));
            (axis, direction * frequency / divisor * (share + (1.0 - share) * scale))
        })
        .collect();
    job.each_row(|row @ [_, token, _]| {
        let mut x = job.view(0).row(row);
        for (pair, &(axis, frequency)) in turns.iter().enumerate() {
            let (sin, cos) = (frequency * job.view(1).at([axis * job.dst.ne[2] + token, 0, 0, 0])).sin_cos();
            let (i, j) = if job.params[2] == NORMAL { (2 * pair, 2 * pair + 1) } else { (pair, pair + turns.len()) };
            let (a, b) = (x[offset + i], x[offset + j]);
            (x[offset + i], x[offset + j]) = (gain * (a * cos - b * sin), gain * (a * sin + b * cos));
        }
        x
    })
}

fn applied_shape(case: &Case) -> Shape {
    let ([len, heads, tokens, batches], pairs) = (case.ne(0), case.ne(1)[2]);
    need!(case.params[0] <= 1, "interleaved must be 0 or 1");
    need!(pairs <= len / 2, "a row of {len} has no {pairs} pairs");
    case.need_shape(1, [2, 2, pairs, tokens])?;
    Ok([len, tokens, heads.saturating_mul(batches), 1])
}

/// Each pair is multiplied by its token's matrix, and the heads move outside the tokens.
fn apply(job: &Job) -> Expected {
    let ([x, matrices], heads, pairs) = (job.sources(), job.ne(0)[1], job.ne(1)[2]);
    let apart = if job.params[0] == 1 { 1 } else { pairs };
    job.each(|[i, token, plane, _]| {
        let input = |i| x.at([i, plane % heads, token, plane / heads]);
        if i >= 2 * pairs {
            return input(i);
        }
        let (pair, row) = if job.params[0] == 1 { (i / 2, i % 2) } else { (i % pairs, i / pairs) };
        let term = |column| matrices.at([column, row, pair, token]) * input(i - row * apart + column * apart);
        term(0) + term(1)
    })
}

fn timestep_shape(case: &Case) -> Shape {
    let steps = case.ne(0)[0];
    case.need_shape(0, [steps, 1, 1, 1])?;
    Ok([case.count(0), steps, 1, 1])
}

/// Cosines, then sines, then a zero if the length is odd.
fn timestep(job: &Job) -> Expected {
    let (half, period) = (job.count(0) / 2, job.count(1) as f64);
    job.each(|[i, step, ..]| {
        let angle = |rank: usize| job.view(0).nth(step) * period.powf(-(rank as f64) / half as f64);
        match i {
            _ if i < half => angle(i).cos(),
            _ if i < 2 * half => angle(i - half).sin(),
            _ => 0.0,
        }
    })
}
