//! Pooling and interpolation.

use super::window::{Window, grid};
use crate::job::Job;
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, Expected};

const POOL: &str = "pool_type:n k0:p k1:p s0:p s1:p p0:n p1:n";
const MAX_POOL: i32 = 0;

const NEAREST: i32 = 0;
const BILINEAR: i32 = 1;
const BICUBIC: i32 = 2;
const ALIGN_CORNERS: i32 = 1 << 8;
const ANTIALIAS: i32 = 1 << 9;

pub const OPERATORS: &[Operator] = &[
    Operator::new("POOL_1D", "a", |case| pooled(case, case.ne(0)), pool).params("pool_type:n k0:p s0:p p0:n"),
    Operator::new("POOL_2D", "a", |case| pooled(case, case.ne(0)), pool).params(POOL),
    Operator::new("POOL_2D_BACK", "grad a", pool_back_shape, pool_back).params(POOL),
    Operator::new("UPSCALE", "a", upscale_shape, upscale).params("mode"),
];

fn windows(case: &Case) -> [Window; 2] {
    let window = |params: [usize; 3]| {
        let [taps, stride, padding] = params.map(|param| case.count(param));
        Window { taps, stride, padding, dilation: 1 }
    };
    if case.op == "POOL_1D" { [window([1, 2, 3]), Window::POINT] } else { [window([1, 3, 5]), window([2, 4, 6])] }
}

fn pooled(case: &Case, [width, height, ne2, ne3]: [usize; 4]) -> Shape {
    need!(case.count(0) < 2, "there is no pooling type {}", case.count(0));
    let [x, y] = windows(case);
    Ok([x.places(width)?, y.places(height)?, ne2, ne3])
}

/// The coordinates of the elements in a window, without its padding.
fn covered(case: &Case, image: [usize; 4], [x, y, i2, i3]: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    let [wx, wy] = windows(case);
    grid(wx.reads(x, image[0]), wy.reads(y, image[1])).map(move |((_, x), (_, y))| [x, y, i2, i3])
}

/// Padding counts toward an average in two dimensions, but not in one.
fn pool(job: &Job) -> Expected {
    job.each(|i| {
        let values: Vec<f64> = covered(job, job.ne(0), i).map(|at| job.view(0).at(at)).collect();
        if job.params[0] == MAX_POOL {
            return values.into_iter().fold(f32::MIN.into(), f64::max);
        }
        let count = if job.op == "POOL_1D" { values.len().max(1) } else { job.count(1) * job.count(2) };
        values.iter().sum::<f64>() / count as f64
    })
}

fn pool_back_shape(case: &Case) -> Shape {
    case.need_shape(0, pooled(case, case.ne(1))?)?;
    Ok(case.ne(1))
}

/// A maximum's gradient goes to the first element that reaches it.
fn pool_back(job: &Job) -> Expected {
    let ([grad, image], [wx, wy], ne) = (job.sources(), windows(job), job.ne(0));
    job.each(|i @ [x, y, i2, i3]| {
        let places = grid(wx.readers(x, ne[0]), wy.readers(y, ne[1])).map(|((_, x), (_, y))| [x, y, i2, i3]);
        let share = |place| match job.params[0] {
            MAX_POOL => {
                let first =
                    covered(job, job.dst.ne, place).reduce(|a, b| if image.at(b) > image.at(a) { b } else { a });
                f64::from(first == Some(i))
            }
            _ => 1.0 / (wx.taps * wy.taps) as f64,
        };
        places.map(|place| share(place) * grad.at(place)).sum()
    })
}

fn upscale_shape(case: &Case) -> Shape {
    let mode = case.params[0];
    let known = [NEAREST, BILINEAR, BICUBIC, BILINEAR | ANTIALIAS].contains(&(mode & !ALIGN_CORNERS));
    need!(known, "there is no mode {mode}");
    Ok(case.dst.ne)
}

/// The source elements along an axis that make up the result's element `i`, with their weights.
fn taps(case: &Case, axis: usize, i: usize) -> Vec<(usize, f64)> {
    let (from, to) = (case.ne(0)[axis], case.dst.ne[axis]);
    let (mode, aligned) = (case.params[0] & !ALIGN_CORNERS, axis < 2 && case.params[0] & ALIGN_CORNERS != 0);
    let ends = usize::from(aligned && from > 1 && to > 1);
    if mode == NEAREST || axis >= 2 {
        // Which neighbour is nearest is defined by this division in `f32`.
        let ratio = (to - ends) as f32 / (from - ends) as f32;
        return vec![(((i as f32 / ratio) as usize).min(from - 1), 1.0)];
    }
    let (step, half) = ((from - ends) as f64 / (to - ends) as f64, if aligned { 0.0 } else { 0.5 });
    let centre = (i as f64 + half) * step - half;
    if mode & ANTIALIAS != 0 {
        // A triangle as wide as the step, cut off at the image's edges.
        let reach = step.max(1.0);
        let [first, end] = [-reach, reach].map(|side| (centre + side + 2.0 * half) as usize);
        let weight = |at: usize| (1.0 - (at as f64 - centre).abs() / reach).max(0.0);
        let total: f64 = (first..end.min(from)).map(weight).sum();
        return (first..end.min(from)).map(|at| (at, weight(at) / total.max(f64::MIN_POSITIVE))).collect();
    }
    let tap = |offset: i32| {
        let at = centre.floor() + f64::from(offset);
        let distance = (at - centre).abs();
        ((at as usize).min(from - 1), if mode == BICUBIC { keys_cubic(distance) } else { 1.0 - distance })
    };
    if mode == BICUBIC { -1..3 } else { 0..2 }.map(tap).collect()
}

/// Keys's cubic convolution kernel, with the slope -3/4 at a distance of 1.
fn keys_cubic(x: f64) -> f64 {
    if x <= 1.0 { (x - 1.0) * (1.25 * x * x - x - 1.0) } else { -0.75 * (x - 1.0) * (x - 2.0).powi(2) }
}

fn upscale(job: &Job) -> Expected {
    let [xs, ys, zs, ws] =
        [0, 1, 2, 3].map(|axis| (0..job.dst.ne[axis]).map(|i| taps(job, axis, i)).collect::<Vec<_>>());
    job.each(|[i0, i1, i2, i3]| {
        let at = |x, y| job.view(0).at([x, y, zs[i2][0].0, ws[i3][0].0]);
        grid(xs[i0].iter(), ys[i1].iter()).map(|(&(x, across), &(y, down))| across * down * at(x, y)).sum()
    })
}
