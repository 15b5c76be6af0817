//! Matrix products, and the triangular solve.

use crate::describe::list;
use crate::fill::Input;
use crate::job::{FAST_TERMS, Job, SAMPLE, dot, sum};
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected, limits};

/// The most columns that are kept decoded, and the most that a sample takes.
const COLUMNS: usize = 128;
/// What decoding a weight costs, in multiply-adds.
const DECODING: usize = 4;
/// The hint that the weights are the orthonormal Hadamard matrix, so that a backend need not read them.
const HADAMARD: i32 = 1;
const PARAMS: &str = "prec? hint? prec_a? prec_b?";

pub const OPERATORS: &[Operator] = &[
    Operator::new("MUL_MAT", "a b", mul_mat_shape, mul_mat)
        .params(PARAMS)
        .input(input)
        .tolerance(limits::product)
        .terms(|case| case.ne(0)[0])
        .summary(|case| {
            let ([k, m, ne2, ne3], b) = (case.ne(0), case.ne(1));
            let (batches, repeats) = (list(&[ne2, ne3]), list(&[b[2] / ne2, b[3] / ne3]));
            format!("{},m={m},n={},k={k},bs={batches},nr={repeats}", types(case), b[1])
        }),
    Operator::new("MUL_MAT_ID", "a b ids:i", mul_mat_id_shape, mul_mat_id)
        .params(PARAMS)
        .input(input)
        .tolerance(limits::product)
        .terms(|case| case.ne(0)[0])
        .summary(|case| {
            let ([k, m, experts, _], [used, n, ..]) = (case.ne(0), case.ne(2));
            let shared = u8::from(case.ne(1)[1] != used);
            format!("{},n_mats={experts},n_used={used},b={shared},m={m},n={n},k={k}", types(case))
        }),
    Operator::new("OUT_PROD", "a b", out_prod_shape, out_prod).tolerance(limits::product).terms(|case| case.ne(0)[1]),
    Operator::new("SOLVE_TRI", "a b", solve_shape, solve).input(|_, source| match source {
        0 => Input::Rows(|_, random, [i, ..], row| {
            let small = 2.0 / row.len() as f64;
            row.fill(0.0);
            row[..i].fill_with(|| random.between(-small, small));
            row[i] = random.between(1.0, 2.0);
        }),
        _ => Input::UNIT,
    }),
];

fn types(case: &Case) -> String {
    format!("type_a={},type_b={}", case.source(0).dtype, case.source(1).dtype)
}

fn input(case: &Case, source: usize) -> Input {
    match source {
        0 if case.params[1] == HADAMARD => Input::Rows(|_, _, [i, ..], row| {
            let size = (row.len() as f64).sqrt().recip();
            row.iter_mut().enumerate().for_each(|(j, x)| *x = if (i & j).count_ones() % 2 == 0 { size } else { -size });
        }),
        0 if case.is_extreme() => Input::Peaks(4.0),
        // Each fits an `f16`, but the sum of a block does not.
        1 if case.is_extreme() => Input::Peaks(10000.0),
        2 => Input::Distinct(-i64::from(case.is_extreme()), case.ne(0)[2]),
        _ => Input::UNIT,
    }
}

/// Which of the first source's matrices goes with one of the second's.
fn shared_plane(case: &Case, i2: usize, i3: usize) -> [usize; 2] {
    let (a, b) = (case.ne(0), case.ne(1));
    [i2 / (b[2] / a[2]), i3 / (b[3] / a[3])]
}

fn mul_mat_shape(case: &Case) -> Shape {
    let ([k, m, ..], [depth, n, ne2, ne3]) = (case.ne(0), case.ne(1));
    need!(k == depth, "the rows of source 0 have {k} elements, but those of source 1 have {depth}");
    case.need_repeats(0, [k, m, ne2, ne3])?;
    let fits = case.params[1] != HADAMARD || (m == k && k.is_power_of_two());
    need!(fits, "a Hadamard matrix is square with a power of two for its side, not {k} by {m}");
    Ok([m, n, ne2, ne3])
}

fn mul_mat(job: &Job) -> Expected {
    products(job, |column @ [_, i2, i3]| Some((shared_plane(job, i2, i3), column)))
}

fn mul_mat_id_shape(case: &Case) -> Shape {
    let ([k, m, experts, _], [used, tokens, ..]) = (case.ne(0), case.ne(2));
    case.need_shape(0, [k, m, experts, 1])?;
    case.need_shape(2, [used, tokens, 1, 1])?;
    case.need_shape(1, [k, case.ne(1)[1], tokens, 1])?;
    case.need_repeats(1, [k, used, tokens, 1])?;
    Ok([m, used, tokens, 1])
}

/// A negative id gives zeros.
fn mul_mat_id(job: &Job) -> Expected {
    products(job, |[slot, token, _]| {
        let expert = job.view(2).index([slot, token, 0, 0])?;
        Some(([expert, 0], [slot % job.ne(1)[1], token, 0]))
    })
}

/// Computes a result in which `operands` gives each column's matrix of weights and row of source 1.
///
/// A sample is a grid: some of the rows in some of the columns.
fn products(job: &Job, operands: impl Fn([usize; 3]) -> Option<([usize; 2], [usize; 3])>) -> Expected {
    let (m, k, mut random) = (job.dst.ne[0], job.terms(), job.sampler());
    let affordable = job.dst.elements() <= (FAST_TERMS / k).min(SAMPLE);
    let columns = random.sample(job.dst.rows(), if affordable { usize::MAX } else { COLUMNS });
    let pairs = columns.iter().enumerate().filter_map(|(n, &column)| Some((operands(job.dst.nth_row(column))?, n)));
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_unstable();
    let groups: Vec<_> = pairs.chunk_by(|a, b| a.0.0 == b.0.0).flat_map(|same| same.chunks(COLUMNS)).collect();
    let rows =
        random.sample(m, (FAST_TERMS / k / (columns.len() + DECODING * groups.len())).min(SAMPLE / columns.len()));

    let mut values = vec![0.0; rows.len() * columns.len()];
    for group in groups {
        let ([i2, i3], _) = group[0].0;
        let decoded: Vec<_> = group.iter().map(|&((_, row), n)| (job.view(1).row(row), n)).collect();
        for (r, &row) in rows.iter().enumerate() {
            let weights = job.view(0).row([row, i2, i3]);
            for (column, n) in &decoded {
                values[n * rows.len() + r] = dot(&weights, column);
            }
        }
    }
    Expected::at(columns.iter().flat_map(|column| rows.iter().map(move |row| column * m + row)).collect(), values)
}

fn out_prod_shape(case: &Case) -> Shape {
    let ([m, k, ..], [n, depth, ne2, ne3]) = (case.ne(0), case.ne(1));
    need!(k == depth, "source 0 has {k} rows, but source 1 has {depth}");
    case.need_repeats(0, [m, k, ne2, ne3])?;
    Ok([m, n, ne2, ne3])
}

fn out_prod(job: &Job) -> Expected {
    let [a, b] = job.sources();
    job.some(|[i, j, i2, i3]| {
        let [a2, a3] = shared_plane(job, i2, i3);
        sum(a.layout.ne[1], |k| a.at([i, k, a2, a3]) * b.at([j, k, i2, i3]))
    })
}

fn solve_shape(case: &Case) -> Shape {
    let [_, n, ne2, ne3] = case.ne(1);
    case.need_shape(0, [n, n, ne2, ne3])?;
    Ok(case.ne(1))
}

/// Solves `A X = B` for a lower triangular `A`, a row of `X` at a time.
fn solve(job: &Job) -> Expected {
    let mut solved: Vec<Vec<f64>> = Vec::new();
    job.each_row(|row @ [i, ..]| {
        solved.truncate(i);
        let [a, b] = job.sources().map(|source| source.row(row));
        solved.push((0..b.len()).map(|j| (b[j] - sum(i, |t| a[t] * solved[t][j])) / a[i]).collect());
        solved[i].clone()
    })
}
