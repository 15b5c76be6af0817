//! stable-diffusion.cpp's products of 8-bit integers.
//!
//! A *packed* matrix holds rows of integers, zero rows up to a multiple of four, then a scale for each row as `f32`.

use crate::fill::Input;
use crate::job::{Job, dot, sum};
use crate::operator::Operator;
use crate::random::Random;
use crate::validate::{Shape, need};
use crate::{Case, DType, Expected, limits};

pub const OPERATORS: &[Operator] = &[
    Operator::new("QUANTIZE_I8_CONVROT", "a", pack_shape, pack)
        .params("group:p")
        .input(|_, _| Input::Rows(exactly_rotated))
        .exact(),
    Operator::new("MUL_MAT_I8", "a b scale? bias?", product_shape, product)
        .params("prec? _ group:n prec_b? packed:n?")
        .input(|case, source| if source == 1 && case.params[4] > 0 { Input::Rows(packed_row) } else { Input::UNIT })
        .tolerance(limits::product)
        .terms(|case| case.ne(0)[0]),
];

/// Each group times a Kronecker power of the 4 x 4 Hadamard matrix with its minus ones on the antidiagonal, normalised.
/// The rotation is its own inverse.
fn rotated(row: &[f64], group: usize) -> Vec<f64> {
    let entry = |i: usize, j: usize| -> f64 {
        let digits = (0..group.ilog2()).step_by(2);
        digits.map(|shift| if (i >> shift & 3) + (j >> shift & 3) == 3 { -0.5 } else { 0.5 }).product()
    };
    row.chunks(group).flat_map(|part| (0..group).map(move |i| sum(group, |j| entry(i, j) * part[j]))).collect()
}

/// Values that `f32` rotates and scales without error, so that the packed bytes can be compared exactly.
fn exactly_rotated(case: &Case, random: &mut Random, _: [usize; 3], row: &mut [f64]) {
    let step = 1.0 / f64::from(1 << random.below(8));
    row.fill_with(|| step * (random.below(253) as f64 - 126.0 + random.choose(&[-0.25, 0.0, 0.25])));
    row[random.below(row.len())] = 127.0 * step * random.sign();
    row.copy_from_slice(&rotated(row, case.params[0] as usize));
}

fn packed_row(case: &Case, random: &mut Random, [index, ..]: [usize; 3], row: &mut [f64]) {
    let Some(after) = index.checked_sub(case.dst.rows().next_multiple_of(4)) else {
        return row.fill_with(|| random.below(255) as f64 - 127.0);
    };
    for (at, byte) in (after * row.len()..).zip(row) {
        *byte = f64::from((0.01 + (at / 4 % 7) as f32 / 300.0).to_le_bytes()[at % 4] as i8);
    }
}

fn packed_shape(group: i32, len: usize, rows: usize) -> Shape {
    let fits = [1, 4, 16, 64, 256].contains(&group) && len > 0 && len.is_multiple_of(group as usize);
    need!(fits, "a row of {len} is not made of groups of {group}, or that is no power of 4 up to 256");
    Ok([len, rows.saturating_add(3) / 4 * 4 + rows.saturating_mul(4).div_ceil(len), 1, 1])
}

fn pack_shape(case: &Case) -> Shape {
    need!(case.dst.dtype == DType::I8, "the result must be i8");
    packed_shape(case.params[0], case.ne(0)[0], case.source(0).rows())
}

fn pack(job: &Job) -> Expected {
    let (mut values, mut scales) = (Vec::new(), Vec::new());
    for row in job.view(0).rows() {
        let row = rotated(&row, job.params[0] as usize);
        let scale = row.iter().fold(0.0, |max, x| x.abs().max(max)) / 127.0;
        values.extend(row.iter().map(|x| (x / scale).round_ties_even()));
        scales.extend((scale as f32).to_le_bytes().map(|byte| f64::from(byte as i8)));
    }
    values.resize(job.source(0).rows().next_multiple_of(4) * job.ne(0)[0], 0.0);
    values.extend(scales);
    values.resize(job.dst.elements(), 0.0);
    Expected::leading(values)
}

fn product_shape(case: &Case) -> Shape {
    let ([len, outputs, ..], [_, _, group, _, packed, ..]) = (case.ne(0), case.params);
    need!(case.source(0).dtype == DType::I8, "source 0 must be i8");
    case.need_shape(0, [len, outputs, 1, 1])?;
    for source in [2, 3] {
        let fits = case.src[source].is_none_or(|vector| vector.elements() == outputs);
        need!(fits, "source {source} must have an element for each of the {outputs} rows of weights");
    }
    let [_, ne1, ne2, ne3] = if packed > 0 { case.dst.ne } else { case.ne(1) };
    if packed > 0 {
        need!(case.source(1).dtype == DType::I8, "packed activations must be i8");
        case.need_shape(1, packed_shape(packed, len, case.dst.rows())?)?;
    } else {
        packed_shape(group.max(1), len, 0)?;
        case.need_shape(1, [len, ne1, ne2, ne3])?;
    }
    Ok([outputs, ne1, ne2, ne3])
}

/// Activations that come as floats are not rounded here, so a backend's rounding counts as its error.
fn product(job: &Job) -> Expected {
    let ([weights, x], rows) = (job.sources(), job.dst.rows());
    let unpacked = |n: usize| {
        let at = rows.next_multiple_of(4) * job.ne(0)[0] + 4 * n;
        let scale = f32::from_le_bytes(std::array::from_fn(|byte| x.nth(at + byte) as i8 as u8));
        x.row([n, 0, 0]).iter().map(|integer| integer * f64::from(scale)).collect()
    };
    let columns: Vec<Vec<f64>> = if job.params[4] > 0 {
        (0..rows).map(unpacked).collect()
    } else {
        x.rows().map(|row| rotated(&row, job.params[2].max(1) as usize)).collect()
    };
    let [_, ne1, ne2, _] = job.dst.ne;
    job.some(|[row, i1, i2, i3]| {
        let vector = |source: usize, absent: f64| job.views[source].as_ref().map_or(absent, |vector| vector.nth(row));
        dot(&weights.row([row, 0, 0]), &columns[i1 + ne1 * (i2 + ne2 * i3)]) * vector(2, 1.0) + vector(3, 0.0)
    })
}
