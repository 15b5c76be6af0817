//! Attention.

use super::softmax::{check_mask, fill_mask, slope, softmax};
use crate::describe::list;
use crate::fill::Input;
use crate::job::{FAST_TERMS, Job, SAMPLE, dot};
use crate::operator::Operator;
use crate::random::Random;
use crate::validate::{Shape, need};
use crate::{Case, DType, Expected, limits};

const MASK: usize = 3;
const SINKS: usize = 4;
/// For each stream, the cache row of each of the mask's columns.
const KV_ROWS: usize = 5;
const BIAS_TABLE: usize = 6;
const BIAS_INDICES: usize = 7;

pub const OPERATORS: &[Operator] =
    &[Operator::new("FLASH_ATTN_EXT", "q k v mask? sinks? kv_rows:i? table? indices:i?", shape, attend)
        .params("scale:f max_bias:f logit_softcap:f prec n_kv_max:n? indexed_bias?")
        .input(input)
        .tolerance(|case| limits::attention(case, keys(case), spread(case).powi(2)))
        .terms(|case| keys(case) * (case.ne(1)[0] + case.ne(2)[0]) / case.ne(2)[0])
        .summary(summary)];

/// How many keys a query looks at.
fn keys(case: &Case) -> usize {
    case.src[KV_ROWS].map_or(case.ne(1)[1], |rows| rows.ne[0])
}

fn shape(case: &Case) -> Shape {
    let ([size, queries, heads, streams], k, v) = (case.ne(0), case.ne(1), case.ne(2));
    need!(k[0] == size, "queries have {size} elements, but keys have {}", k[0]);
    need!(k[1] == v[1], "there are {} keys, but {} values", k[1], v[1]);
    case.need_repeats(1, [size, k[1], heads, streams])?;
    case.need_repeats(2, [v[0], k[1], heads, streams])?;
    check_mask(case, MASK, SINKS, [keys(case), queries, heads, streams])?;
    case.need_shape(KV_ROWS, [keys(case), streams, 1, 1])?;
    need!(case.src[MASK].is_some() || case.src[KV_ROWS].is_none(), "row lists need a mask");
    let biased = [case.params[5] != 0, case.src[BIAS_TABLE].is_some(), case.src[BIAS_INDICES].is_some()];
    need!(biased == [biased[0]; 3], "an indexed bias needs its table, its indices and parameter 5");
    case.need_shape(BIAS_TABLE, [case.src[BIAS_TABLE].map_or(0, |table| table.ne[0]), heads, queries * streams, 1])?;
    case.need_shape(BIAS_INDICES, [keys(case), queries * streams, 1, 1])?;
    Ok([v[0], heads, queries, streams])
}

fn summary(case: &Case) -> String {
    let (q, k, v) = (case.ne(0), case.source(1), case.source(2));
    let types = if k.dtype == v.dtype {
        format!("type_KV={}", k.dtype)
    } else {
        format!("type_K={},type_V={}", k.dtype, v.dtype)
    };
    let [mask, sinks] = [MASK, SINKS].map(|source| u8::from(case.src[source].is_some()));
    let (heads, repeats) = (k.ne[2], list(&[q[2] / k.ne[2], q[3]]));
    let mut fields = vec![
        format!("hsk={},hsv={},nh={heads},nr23={repeats},kv={},nb={}", q[0], v.ne[0], k.ne[1], q[1]),
        format!("mask={mask},sinks={sinks},{types}"),
    ];
    let shapes = [(MASK, "mask"), (KV_ROWS, "kv_rows"), (BIAS_TABLE, "table")];
    fields.extend(shapes.iter().filter_map(|&(i, name)| Some(format!("ne_{name}={}", list(&case.src[i]?.ne)))));
    fields.join(",")
}

/// Whether a column of a row list is padding. The list and the mask must agree, so this is not left to chance.
fn is_padding(column: usize) -> bool {
    column % 7 == 5
}

/// The scores' standard deviation, at any scale. An extreme one overflows a bare exponential, but is too sharp for
/// queries that a backend may round to 8 bits to match the keys.
fn spread(case: &Case) -> f64 {
    match case.source(1).dtype {
        _ if !case.is_extreme() => limits::widest_score_spread(case, keys(case)).min(1.5),
        DType::F32 | DType::F16 => 30.0,
        _ => 1.5,
    }
}

fn input(case: &Case, source: usize) -> Input {
    match source {
        0 => Input::within((3.0 * spread(case) / (case.float(0).abs() * (case.ne(0)[0] as f64).sqrt())).min(1000.0)),
        // A sum of such values overflows `f16`.
        2 if case.is_extreme() => Input::Peaks(20000.0),
        MASK => Input::Rows(mask_row),
        SINKS | BIAS_TABLE => Input::within(4.0),
        KV_ROWS => Input::Rows(|case, random, _, row| {
            let cached = random.permutation(case.ne(1)[1]).into_iter().cycle();
            for (column, (value, cached)) in row.iter_mut().zip(cached).enumerate() {
                *value = if is_padding(column) { -1.0 } else { cached as f64 };
            }
        }),
        BIAS_INDICES => Input::Index(0, case.ne(BIAS_TABLE)[0]),
        _ => Input::UNIT,
    }
}

fn mask_row(case: &Case, random: &mut Random, [query, ..]: [usize; 3], row: &mut [f64]) {
    fill_mask(random, query, case.ne(0)[1], row);
    if case.is_extreme() && query % 3 == 1 {
        row.fill(f64::NEG_INFINITY);
    }
    if case.src[KV_ROWS].is_some() {
        (0..row.len()).filter(|&column| is_padding(column)).for_each(|column| row[column] = f64::NEG_INFINITY);
    }
    if case.count(4) > 0 {
        let mut visible = random.permutation(row.len());
        visible.retain(|&column| row[column].is_finite());
        visible.into_iter().skip(case.count(4)).for_each(|column| row[column] = f64::NEG_INFINITY);
    }
}

fn attend(job: &Job) -> Expected {
    let size = job.dst.ne[0];
    let rows = job.sampler().sample(job.dst.rows(), (FAST_TERMS / job.terms()).min(SAMPLE) / size);
    let planes = |row: usize| {
        let [head, _, stream] = job.dst.nth_row(row);
        [1, 2].map(|cache| [head / (job.ne(0)[2] / job.ne(cache)[2]), stream / (job.ne(0)[3] / job.ne(cache)[3])])
    };
    // Queries that share a cache head go together, so that it is decoded once.
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|&n| planes(rows[n]));
    let mut values = vec![0.0; rows.len() * size];
    for group in order.chunk_by(|&a, &b| planes(rows[a]) == planes(rows[b])) {
        let [k, v] = [1, 2].map(|cache| -> Vec<Vec<f64>> {
            let [head, stream] = planes(rows[group[0]])[cache - 1];
            (0..job.ne(cache)[1]).map(|row| job.view(cache).row([row, head, stream])).collect()
        });
        for &n in group {
            attend_one(job, job.dst.nth_row(rows[n]), &k, &v, &mut values[n * size..][..size]);
        }
    }
    Expected::at(rows.iter().flat_map(|row| row * size..(row + 1) * size).collect(), values)
}

fn attend_one(job: &Job, [head, query, stream]: [usize; 3], k: &[Vec<f64>], v: &[Vec<f64>], out: &mut [f64]) {
    let (q, [_, queries, heads, _]) = (job.view(0).row([query, head, stream]), job.ne(0));
    let (slope, cap, token) = (slope(job.float(1), head, heads), job.float(2), stream * queries + query);
    let cached = |key: usize| job.views[KV_ROWS].map_or(Some(key), |rows| rows.index([key, stream, 0, 0]));
    let score = |key: usize| {
        let mask = job.views[MASK].map_or(0.0, |mask| mask.repeated([key, query, head, stream]));
        let Some(row) = cached(key).filter(|_| mask > f64::NEG_INFINITY) else { return f64::NEG_INFINITY };
        let bias = job.views[BIAS_INDICES]
            .map_or(0.0, |indices| job.view(BIAS_TABLE).at([indices.at([key, token, 0, 0]) as usize, head, token, 0]));
        let raw = job.float(0) * dot(&q, &k[row]);
        slope * (mask + bias) + if cap == 0.0 { raw } else { cap * (raw / cap).tanh() }
    };
    let mut weights: Vec<f64> = (0..keys(job)).map(score).collect();
    softmax(&mut weights, job.views[SINKS].map(|sinks| sinks.nth(head)));
    for (key, weight) in weights.into_iter().enumerate() {
        if let Some(row) = cached(key).filter(|_| weight > 0.0) {
            out.iter_mut().zip(&v[row]).for_each(|(out, value)| *out += weight * value);
        }
    }
}
