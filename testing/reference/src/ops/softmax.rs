//! The softmax, with the masks, slopes and sinks that attention shares.

use super::same_shape;
use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::{Job, dot};
use crate::operator::Operator;
use crate::random::Random;
use crate::validate::{Shape, need};
use crate::{Case, Expected, Invalid};

pub const OPERATORS: &[Operator] = &[
    Operator::new("SOFT_MAX", "a mask? sinks?", shape, soft_max)
        .params("scale:f max_bias:f")
        .input(|case, source| match source {
            0 if case.is_extreme() => Input::within(1000.0),
            1 => Input::Rows(|case, random, [query, ..], row| fill_mask(random, query, case.dst.ne[1], row)),
            _ => Input::within(4.0),
        })
        .tolerance(|_| Tolerance::Sums(1e-6)),
    Operator::new("SOFT_MAX_BACK", "grad y", same_shape, soft_max_back).params("scale:f max_bias:f"),
];

/// Turns scores into probabilities. A sink takes its share and is dropped. With nothing to see, all are zero.
pub fn softmax(scores: &mut [f64], sink: Option<f64>) {
    let peak = scores.iter().copied().chain(sink).fold(f64::MIN, f64::max);
    for score in &mut *scores {
        *score = (*score - peak).exp();
    }
    let total = scores.iter().sum::<f64>() + sink.map_or(0.0, |sink| (sink - peak).exp());
    if total > 0.0 {
        for score in scores {
            *score /= total;
        }
    }
}

/// ALiBi's factor for a head's mask. Heads past the last power of two fall between the earlier ones.
pub fn slope(max_bias: f64, head: usize, heads: usize) -> f64 {
    let regular = 1 << heads.ilog2();
    let rank = if head < regular { head as f64 + 1.0 } else { (head - regular) as f64 + 0.5 };
    (-max_bias.max(0.0) * rank / regular as f64).exp2()
}

/// Checks a mask and sinks against the scores' shape. A mask may have spare rows.
pub fn check_mask(case: &Case, mask: usize, sinks: usize, scores: [usize; 4]) -> Result<(), Invalid> {
    let [keys, queries, heads, streams] = scores;
    if let Some([width, rows, ..]) = case.src[mask].map(|mask| mask.ne) {
        need!(
            width == keys && rows >= queries,
            "a mask of {width} by {rows} does not cover {keys} by {queries} scores"
        );
        case.need_repeats(mask, [keys, rows, heads, streams])?;
    }
    case.need_shape(sinks, [heads, 1, 1, 1])
}

/// A causal mask's row, in which some stretches are hidden and some biased. The query sees its own key.
///
/// The kind of a stretch is the same for many neighbouring queries, so that whole tiles are clear or hidden.
pub fn fill_mask(random: &mut Random, query: usize, queries: usize, row: &mut [f64]) {
    let own = (row.len().saturating_sub(queries) + query).min(row.len() - 1);
    for (n, stretch) in row.chunks_mut(128).enumerate() {
        match (n + query / 64) % 5 {
            0 => stretch.fill_with(|| if random.one_in(8) { f64::NEG_INFINITY } else { random.between(-2.0, 1.0) }),
            2 => stretch.fill(f64::NEG_INFINITY),
            _ => stretch.fill(0.0),
        }
    }
    row[own] = 0.0;
    row[own + 1..].fill(f64::NEG_INFINITY);
}

fn shape(case: &Case) -> Shape {
    check_mask(case, 1, 2, case.ne(0))?;
    Ok(case.ne(0))
}

fn soft_max(job: &Job) -> Expected {
    job.each_row(|row @ [query, head, stream]| {
        let slope = slope(job.float(1), head, job.dst.ne[2]);
        let mask = |key| job.views[1].map_or(0.0, |mask| mask.repeated([key, query, head, stream]));
        let mut scores = job.view(0).row(row);
        scores.iter_mut().enumerate().for_each(|(key, score)| *score = *score * job.float(0) + slope * mask(key));
        softmax(&mut scores, job.views[2].map(|sinks| sinks.nth(head)));
        scores
    })
}

fn soft_max_back(job: &Job) -> Expected {
    job.each_row(|row| {
        let [grad, y] = job.sources().map(|source| source.row(row));
        let mean = dot(&grad, &y);
        grad.iter().zip(&y).map(|(grad, y)| job.float(0) * y * (grad - mean)).collect()
    })
}
