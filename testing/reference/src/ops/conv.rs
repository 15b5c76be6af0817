//! Convolutions, and the unfolding of images into columns.

use super::product;
use super::window::{Window, grid};
use crate::compare::Tolerance;
use crate::job::{Job, sum};
use crate::operator::Operator;
use crate::validate::{Shape, need};
use crate::{Case, DType, Expected, limits};
use std::array::from_fn;

const PLANE: &str = "s0:p s1:p p0:n p1:n d0:p d1:p";
const UNFOLD: &str = "s0:p s1:n p0:n p1:n d0:p d1:n is_2D";

pub const OPERATORS: &[Operator] = &[
    Operator::new("IM2COL", "kernel input", |case| unfolded(case, case.ne(0), case.ne(1)), im2col)
        .params(UNFOLD)
        .exact(),
    Operator::new("IM2COL_BACK", "grad kernel", im2col_back_shape, im2col_back).params(UNFOLD),
    Operator::new("IM2COL_3D", "kernel input", im2col_3d_shape, im2col_3d)
        .params("s0:p s1:p s2:p p0:n p1:n p2:n d0:p d1:p d2:p IC:p")
        .exact(),
    Operator::new("COL2IM_1D", "columns", col2im_shape, col2im).params("s0:p OC:p p0:n").tolerance(|case| {
        if case.dst.dtype == DType::F32 {
            Tolerance::DEFAULT
        } else {
            limits::sums_in_place(case, case.ne(0)[0] / case.count(1))
        }
    }),
    Operator::new("CONV_2D", "kernel input", conv_2d_shape, conv_2d)
        .params(PLANE)
        .tolerance(limits::convolution)
        .terms(|case| product(&case.ne(0)[..3])),
    Operator::new("CONV_2D_DW", "kernel input", depthwise_shape, depthwise)
        .params(PLANE)
        .terms(|case| product(&case.ne(0)[..2])),
    Operator::new("CONV_3D", "kernel input", conv_3d_shape, conv_3d)
        .params("s0:p s1:p s2:p p0:n p1:n p2:n d0:p d1:p d2:p IC:p N:p OC:p")
        .tolerance(limits::convolution)
        .terms(|case| product(&case.ne(0)[..3]) * case.count(9)),
    Operator::new("CONV_TRANSPOSE_1D", "kernel input", transpose_1d_shape, transpose_1d)
        .params("s0:p p0:n d0:p")
        .terms(|case| case.ne(0)[0].div_ceil(case.count(0)) * case.ne(0)[2]),
    Operator::new("CONV_TRANSPOSE_2D", "kernel input", transpose_2d_shape, transpose_2d)
        .params("stride:p")
        .tolerance(limits::convolution)
        .terms(|case| {
            let ([width, height, _, channels], stride) = (case.ne(0), case.count(0));
            width.div_ceil(stride) * height.div_ceil(stride) * channels
        }),
];

/// The windows of `N` axes, from parameters that are `N` strides, `N` paddings and `N` dilations.
fn windows<const N: usize>(case: &Case, kernel: [usize; 4]) -> [Window; N] {
    from_fn(|axis| {
        let [stride, padding, dilation] = [0, 1, 2].map(|kind| case.count(kind * N + axis));
        Window { taps: kernel[axis], stride, padding, dilation }
    })
}

/// The windows of a transposed convolution, which slide over its result.
fn spreading(case: &Case, taps: usize) -> Window {
    Window { taps, stride: case.count(0), ..Window::POINT }
}

fn is_2d(case: &Case) -> bool {
    case.params[6] == 1
}

/// For unfolding: the windows, and the image's width, height, channels and count. A signal is an image of one row.
fn unfolding(case: &Case, kernel: [usize; 4], image: [usize; 4]) -> ([Window; 2], [usize; 4]) {
    let [x, y] = windows(case, kernel);
    if is_2d(case) { ([x, y], image) } else { ([x, Window::POINT], [image[0], 1, image[1], image[2]]) }
}

fn unfolded(case: &Case, kernel: [usize; 4], image: [usize; 4]) -> Shape {
    need!(is_2d(case) || image[3] == 1, "signals have three axes, but the shape is {image:?}");
    let ([x, y], [width, height, channels, count]) = unfolding(case, kernel, image);
    let wanted = kernel[if is_2d(case) { 2 } else { 1 }];
    need!(wanted == channels, "the kernel has {wanted} input channels, but the image has {channels}");
    let (column, across, down) = (x.taps * y.taps * channels, x.places(width)?, y.places(height)?);
    Ok(if is_2d(case) { [column, across, down, count] } else { [column, across, count, 1] })
}

fn im2col(job: &Job) -> Expected {
    let ([wx, wy], [width, height, ..]) = unfolding(job, job.ne(0), job.ne(1));
    job.each(|[i, across, i2, i3]| {
        let (tx, ty, channel) = (i % wx.taps, i / wx.taps % wy.taps, i / wx.taps / wy.taps);
        let read = || {
            let x = wx.element(across, tx, width)?;
            Some(if is_2d(job) { [x, wy.element(i2, ty, height)?, channel, i3] } else { [x, channel, i2, 0] })
        };
        read().map_or(0.0, |at| job.view(1).at(at))
    })
}

fn im2col_back_shape(case: &Case) -> Shape {
    case.need_shape(0, unfolded(case, case.ne(1), case.dst.ne)?)?;
    Ok(case.dst.ne)
}

fn im2col_back(job: &Job) -> Expected {
    let (([wx, wy], _), ne) = (unfolding(job, job.ne(1), job.dst.ne), job.ne(0));
    job.each(|[x, i1, i2, i3]| {
        let (y, channel, rows) = if is_2d(job) { (i1, i2, ne[2]) } else { (0, i1, 1) };
        let terms = grid(wx.readers(x, ne[1]), wy.readers(y, rows)).map(|((tx, across), (ty, down))| {
            job.view(0).at([(channel * wy.taps + ty) * wx.taps + tx, across, if is_2d(job) { down } else { i2 }, i3])
        });
        terms.sum()
    })
}

fn im2col_3d_shape(case: &Case) -> Shape {
    let ([x, y, z], [width, height, depth, planes], channels) = (windows(case, case.ne(0)), case.ne(1), case.count(9));
    need!(planes.is_multiple_of(channels), "{planes} volumes are not whole sets of {channels} channels");
    let column = product(&[x.taps, y.taps, z.taps, channels]);
    Ok([column, x.places(width)?, y.places(height)?, product(&[z.places(depth)?, planes / channels])])
}

fn im2col_3d(job: &Job) -> Expected {
    let ([wx, wy, wz], ne, channels) = (windows(job, job.ne(0)), job.ne(1), job.count(9));
    let layers = job.dst.ne[3] / (ne[3] / channels);
    job.each(|[i, across, down, i3]| {
        let read = || {
            let x = wx.element(across, i % wx.taps, ne[0])?;
            let y = wy.element(down, i / wx.taps % wy.taps, ne[1])?;
            let z = wz.element(i3 % layers, i / wx.taps / wy.taps % wz.taps, ne[2])?;
            Some([x, y, z, i3 / layers * channels + i / wx.taps / wy.taps / wz.taps])
        };
        read().map_or(0.0, |at| job.view(1).at(at))
    })
}

fn col2im_shape(case: &Case) -> Shape {
    let ([column, steps, ..], channels) = (case.ne(0), case.count(1));
    case.need_shape(0, [column, steps, 1, 1])?;
    need!(column.is_multiple_of(channels), "columns of {column} are not whole kernels for {channels} channels");
    Ok([((steps - 1) * case.count(0) + column / channels).saturating_sub(2 * case.count(2)), channels, 1, 1])
}

fn col2im(job: &Job) -> Expected {
    let [column, steps, ..] = job.ne(0);
    let window = Window { padding: job.count(2), ..spreading(job, column / job.count(1)) };
    job.each(|[x, channel, ..]| {
        window.readers(x, steps).map(|(tap, step)| job.view(0).at([channel * window.taps + tap, step, 0, 0])).sum()
    })
}

fn conv_2d_shape(case: &Case) -> Shape {
    let ([x, y], [width, height, channels, count], outputs) = (windows(case, case.ne(0)), case.ne(1), case.ne(0)[3]);
    case.need_shape(0, [x.taps, y.taps, channels, outputs])?;
    Ok([x.places(width)?, y.places(height)?, outputs, count])
}

/// One plane of the kernel applied to one plane of the input.
fn filter(job: &Job, [wx, wy]: [Window; 2], [across, down]: [usize; 2], kernel: [usize; 2], input: [usize; 2]) -> f64 {
    let ([weights, image], ne) = (job.sources(), job.ne(1));
    let taps = grid(wx.reads(across, ne[0]), wy.reads(down, ne[1]));
    taps.map(|((tx, x), (ty, y))| weights.at([tx, ty, kernel[0], kernel[1]]) * image.at([x, y, input[0], input[1]]))
        .sum()
}

fn conv_2d(job: &Job) -> Expected {
    let windows = windows(job, job.ne(0));
    job.some(|[x, y, out, n]| sum(job.ne(1)[2], |channel| filter(job, windows, [x, y], [channel, out], [channel, n])))
}

fn depthwise_shape(case: &Case) -> Shape {
    let ([x, y], [width, height, channels, count]) = (windows(case, case.ne(0)), case.ne(1));
    case.need_shape(0, [x.taps, y.taps, 1, channels])?;
    Ok([x.places(width)?, y.places(height)?, channels, count])
}

fn depthwise(job: &Job) -> Expected {
    let windows = windows(job, job.ne(0));
    job.some(|[x, y, channel, n]| filter(job, windows, [x, y], [0, channel], [channel, n]))
}

fn conv_3d_shape(case: &Case) -> Shape {
    let ([x, y, z], [width, height, depth, _]) = (windows(case, case.ne(0)), case.ne(1));
    let [channels, count, outputs] = [9, 10, 11].map(|param| case.count(param));
    case.need_shape(0, [x.taps, y.taps, z.taps, channels * outputs])?;
    case.need_shape(1, [width, height, depth, channels * count])?;
    Ok([x.places(width)?, y.places(height)?, z.places(depth)?, outputs * count])
}

fn conv_3d(job: &Job) -> Expected {
    let ([wx, wy, wz], channels, outputs) = (windows(job, job.ne(0)), job.count(9), job.count(11));
    job.some(|[x, y, layer, i3]| {
        let (kernel, input) = (i3 % outputs * channels, i3 / outputs * channels);
        let planes = grid(wz.reads(layer, job.ne(1)[2]), 0..channels);
        planes
            .map(|((tz, z), channel)| filter(job, [wx, wy], [x, y], [tz, kernel + channel], [z, input + channel]))
            .sum()
    })
}

fn transpose_1d_shape(case: &Case) -> Shape {
    let ([taps, outputs, channels, _], steps) = (case.ne(0), case.ne(1)[0]);
    need!(case.count(1) == 0 && case.count(2) == 1, "it takes no padding and no dilation");
    case.need_shape(0, [taps, outputs, channels, 1])?;
    case.need_shape(1, [steps, channels, 1, 1])?;
    Ok([(steps - 1) * case.count(0) + taps, outputs, 1, 1])
}

fn transpose_1d(job: &Job) -> Expected {
    let ([kernel, input], [steps, channels, ..]) = (job.sources(), job.ne(1));
    job.some(|[x, out, ..]| {
        let readers = spreading(job, job.ne(0)[0]).readers(x, steps);
        readers.map(|(tap, step)| sum(channels, |c| kernel.at([tap, out, c, 0]) * input.at([step, c, 0, 0]))).sum()
    })
}

fn transpose_2d_shape(case: &Case) -> Shape {
    let ([kx, ky, outputs, _], [width, height, channels, count], stride) = (case.ne(0), case.ne(1), case.count(0));
    case.need_shape(0, [kx, ky, outputs, channels])?;
    Ok([(width - 1) * stride + kx, (height - 1) * stride + ky, outputs, count])
}

fn transpose_2d(job: &Job) -> Expected {
    let ([kernel, input], ne) = (job.sources(), job.ne(1));
    let [wx, wy] = [0, 1].map(|axis| spreading(job, job.ne(0)[axis]));
    job.some(|[x, y, out, n]| {
        let readers = grid(wx.readers(x, ne[0]), wy.readers(y, ne[1]));
        readers.map(|((tx, x), (ty, y))| sum(ne[2], |c| kernel.at([tx, ty, out, c]) * input.at([x, y, c, n]))).sum()
    })
}
