//! Normalisations.

use super::same_shape;
use crate::fill::Input;
use crate::job::{Job, dot};
use crate::operator::Operator;
use crate::{Case, Expected};

pub const OPERATORS: &[Operator] = &[
    Operator::new("NORM", "a", same_shape, |job| job.each_row(|row| standardized(job.view(0).row(row), job.float(0))))
        .params("eps:f")
        .input(off_centre),
    Operator::new("GROUP_NORM", "a", same_shape, group_norm).params("num_groups:p eps:f").input(off_centre),
    Operator::new("RMS_NORM", "a", same_shape, |job| divided(job, |x| rms(x, job.float(0))))
        .params("eps:f")
        .input(any_size),
    Operator::new("L2_NORM", "a", same_shape, |job| divided(job, |x| dot(x, x).sqrt().max(job.float(0))))
        .params("eps:f")
        .input(any_size),
    Operator::new("RMS_NORM_BACK", "grad x", same_shape, rms_norm_back).params("eps:f"),
];

/// A mean far from zero defeats a variance that is taken in one pass.
fn off_centre(case: &Case, _: usize) -> Input {
    if case.is_extreme() { Input::Between(99.0, 101.0) } else { Input::Between(-1.0, 2.0) }
}

fn any_size(case: &Case, _: usize) -> Input {
    Input::Rows(if case.is_extreme() {
        |_, random, [i1, ..], row| row.fill_with(|| [1e15, 0.0, 1e-3, 1e-15][i1 % 4] * random.between(-1.0, 1.0))
    } else {
        |_, random, _, row| {
            let magnitude = random.between(0.1, 10.0);
            row.fill_with(|| random.between(-magnitude, magnitude));
        }
    })
}

fn rms(x: &[f64], eps: f64) -> f64 {
    (dot(x, x) / x.len() as f64 + eps).sqrt()
}

fn divided(job: &Job, divisor: impl Fn(&[f64]) -> f64) -> Expected {
    job.each_row(|row| {
        let x = job.view(0).row(row);
        let divisor = divisor(&x);
        x.into_iter().map(|x| x / divisor).collect()
    })
}

fn standardized(mut x: Vec<f64>, eps: f64) -> Vec<f64> {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    for x in &mut x {
        *x -= mean;
    }
    let deviation = rms(&x, eps);
    x.into_iter().map(|x| x / deviation).collect()
}

/// Groups are equal runs of channels, but for the last.
fn group_norm(job: &Job) -> Expected {
    let ([width, height, channels, _], all) = (job.dst.ne, job.view(0).all());
    let images = all.chunks(width * height * channels);
    let groups = images.flat_map(|image| image.chunks(width * height * channels.div_ceil(job.count(0))));
    Expected::leading(groups.flat_map(|group| standardized(group.to_vec(), job.float(1))).collect())
}

fn rms_norm_back(job: &Job) -> Expected {
    job.each_row(|row| {
        let [grad, x] = job.sources().map(|source| source.row(row));
        let rms = rms(&x, job.float(0));
        let along = dot(&grad, &x) / (x.len() as f64 * rms * rms);
        grad.iter().zip(&x).map(|(grad, x)| (grad - along * x) / rms).collect()
    })
}
