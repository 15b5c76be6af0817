//! Copying and converting: whole tensors, or rows chosen by index.

use crate::compare::Tolerance;
use crate::fill::{Input, wide};
use crate::job::Job;
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::view::round_trip;
use crate::{Case, DType, Expected};

const fn copy(name: &'static str, sources: &'static str) -> Operator {
    Operator::new(name, sources, copy_shape, |job| Expected::leading(converted(job, job.view(0).all())))
        .input(copied)
        .tolerance(conversion_tolerance)
}

pub const OPERATORS: &[Operator] = &[
    copy("DUP", "src"),
    copy("CONT", "src"),
    copy("CPY", "src dst?").overwrites(|case| case.src[1].map(|_| 1)),
    copy("SLEEP", "src").params("us:n").overwrites(|_| Some(0)),
    Operator::new("GET_ROWS", "src rows:i", get_rows_shape, get_rows)
        .input(|case, source| if source == 1 { Input::Index(0, case.ne(0)[1]) } else { copied(case, source) })
        .tolerance(conversion_tolerance),
    Operator::new("SET_ROWS", "src idx:i dst", set_rows_shape, set_rows)
        .input(|case, source| if source == 1 { Input::Distinct(0, case.dst.ne[1]) } else { copied(case, source) })
        .overwrites(|_| Some(2))
        .tolerance(conversion_tolerance),
    Operator::new("GET_ROWS_BACK", "grad rows:i", get_rows_back_shape, get_rows_back)
        .input(|case, source| if source == 1 { Input::Index(0, case.dst.ne[1]) } else { Input::UNIT }),
];

/// What to expect of values that a backend writes to the result; see [`Tolerance::quantizing`].
pub fn stored(case: &Case, values: Vec<f64>) -> Vec<f64> {
    let dtype = case.dst.dtype;
    if dtype.is_quantized() && !dtype.quantizer_is_search() { round_trip(dtype, &values) } else { values }
}

/// The tolerance for `written` elements that went through [`stored`].
pub fn stored_tolerance(case: &Case, written: usize, unquantized: Tolerance) -> Tolerance {
    if case.dst.dtype.is_quantized() { Tolerance::quantizing(case.dst.dtype, written) } else { unquantized }
}

/// Blocks that keep their type are copied, not quantised again.
fn converted(case: &Case, values: Vec<f64>) -> Vec<f64> {
    if case.source(0).dtype == case.dst.dtype { values } else { stored(case, values) }
}

fn conversion_tolerance(case: &Case) -> Tolerance {
    let source = case.source(0);
    match source.dtype {
        dtype if dtype == case.dst.dtype => Tolerance::Exact,
        // Decoding may or may not fuse its multiply and add.
        dtype if dtype.is_quantized() => stored_tolerance(case, source.elements(), Tolerance::Sums(1e-12)),
        _ => stored_tolerance(case, source.elements(), Tolerance::Exact),
    }
}

fn copied(case: &Case, source: usize) -> Input {
    let is_float = |dtype| matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
    if case.dst.dtype.is_integer() {
        Input::within(120.0)
    } else if !case.is_extreme() || source != 0 {
        Input::UNIT
    } else if is_float(case.source(0).dtype) && is_float(case.dst.dtype) {
        Input::Rows(|case, random, _, row| {
            // What is not finite, the edge of `f16`'s range, and ties for `f16` and for `bf16`.
            let edges = [f64::INFINITY, f64::NAN, 65519.0, 65520.0, 2049.0, 2051.0, 257.0, 259.0];
            let dtype = case.source(0).dtype;
            row.fill_with(
                || if random.one_in(8) { random.choose(&edges) * random.sign() } else { wide(dtype, random) },
            );
        })
    } else {
        Input::Peaks(1000.0)
    }
}

fn copy_shape(case: &Case) -> Shape {
    let (from, to) = (case.source(0).elements(), case.dst.elements());
    need!(from == to, "the source has {from} elements, but the result has {to}");
    Ok(case.dst.ne)
}

fn get_rows_shape(case: &Case) -> Shape {
    let ([n, _, ne2, ne3], rows) = (case.ne(0), case.ne(1)[0]);
    case.need_shape(1, [rows, ne2, ne3, 1])?;
    Ok([n, rows, ne2, ne3])
}

fn get_rows(job: &Job) -> Expected {
    let [table, rows] = job.sources();
    job.each_row(|[i1, i2, i3]| converted(job, table.row([rows.at([i1, i2, i3, 0]) as usize, i2, i3])))
}

fn set_rows_shape(case: &Case) -> Shape {
    let ([n, rows, ne2, ne3], places, index) = (case.ne(0), case.dst.ne[1], case.ne(1));
    need!(rows <= places, "{rows} rows cannot go to different ones of {places}");
    case.need_shape(1, [rows, index[1], index[2], 1])?;
    case.need_repeats(1, [rows, ne2, ne3, 1])?;
    Ok([n, places, ne2, ne3])
}

fn set_rows(job: &Job) -> Expected {
    let ([rows, places, target], ne) = (job.sources(), job.dst.ne);
    let mut values = target.all();
    for (n, row) in rows.rows().enumerate() {
        let [i1, i2, i3] = rows.layout.nth_row(n);
        let place = places.repeated([i1, i2, i3, 0]) as usize + ne[1] * (i2 + ne[2] * i3);
        values[place * ne[0]..][..ne[0]].copy_from_slice(&converted(job, row));
    }
    Expected::leading(values)
}

fn get_rows_back_shape(case: &Case) -> Shape {
    let [n, rows, ..] = case.ne(0);
    case.need_shape(0, [n, rows, 1, 1])?;
    case.need_shape(1, [rows, 1, 1, 1])?;
    Ok([n, case.dst.ne[1], 1, 1])
}

fn get_rows_back(job: &Job) -> Expected {
    let mut values = vec![0.0; job.dst.elements()];
    for (row, place) in job.view(0).rows().zip(job.view(1).all()) {
        values[place as usize * row.len()..].iter_mut().zip(row).for_each(|(sum, term)| *sum += term);
    }
    Expected::leading(values)
}
