//! Cases of the convolutions, pooling and interpolation.

use super::Suite;
use super::build::{floats, halves, op, tensor};
use crate::DType::{BF16, F16, F32};

/// A kernel's width and height, then two strides, two paddings and two dilations.
const WINDOWS: [([usize; 2], [usize; 6]); 6] = [
    ([3, 3], [1, 1, 1, 1, 1, 1]),
    ([1, 1], [1, 1, 0, 0, 1, 1]),
    ([3, 3], [2, 2, 0, 0, 1, 1]),
    ([5, 2], [3, 1, 4, 2, 2, 3]),
    ([4, 4], [4, 4, 0, 0, 1, 1]),
    ([2, 7], [1, 2, 3, 3, 1, 1]),
];

pub fn add(suite: &mut Suite) {
    planes(suite);
    volumes(suite);
    transposed(suite);
    pools(suite);
    upscale(suite);
}

fn planes(suite: &mut Suite) {
    for (n, ([kx, ky], window @ [stride, _, padding, _, dilation, _])) in WINDOWS.into_iter().enumerate() {
        for image @ [width, _, channels, count] in [[19, 7, 3, 2], [40, 33, 20, 1]] {
            for dtype in [F16, F32] {
                let (kernel, input) = (tensor(dtype, [kx, ky, channels, 2 * channels + 1]), floats(image));
                let small = n == 0 && width == 19;
                let unfold = op("IM2COL", [kernel, input]).counts(0, window).ints(6, [1]);
                suite.add_small_if(small, unfold.clone());
                suite.add_small_if(small, op("CONV_2D", [kernel, input]).counts(0, window).result_type(F32));
                let grad = unfold.result_type(F32).finish().dst;
                suite.add(op("IM2COL_BACK", [grad, kernel]).counts(0, window).ints(6, [1]).result(input));

                let (kernel, input) = (tensor(dtype, [kx, channels, 4]), floats([3 * width, channels, count]));
                let line = [stride, 0, padding, 0, dilation, 0];
                let unfold = op("IM2COL", [kernel, input]).counts(0, line);
                suite.add(unfold.clone());
                suite.add(
                    op("IM2COL_BACK", [unfold.result_type(F32).finish().dst, kernel]).counts(0, line).result(input),
                );

                let depthwise = op("CONV_2D_DW", [tensor(dtype, [kx, ky, 1, channels]), floats(image)]);
                suite.add(depthwise.counts(0, window).result_type(F32));
            }
            suite.add(op("IM2COL", [halves([kx, ky, channels]), halves(image)]).counts(0, window).ints(6, [1]));

            // With the channels innermost, the result has them innermost too.
            let kernel = floats([kx, ky, 1, channels]).stored_as([3, 2, 0, 1]);
            let depthwise = op("CONV_2D_DW", [kernel, floats(image).stored_as([2, 0, 1, 3])]).counts(0, window);
            let result = depthwise.clone().finish().dst.stored_as([2, 0, 1, 3]);
            suite.add_small_if(n == 0 && width == 19, depthwise.result(result));
        }
    }
    for dtype in [F16, F32] {
        let deep = op("CONV_2D", [tensor(dtype, [3, 3, 320, 35]), floats([9, 8, 320, 2])]);
        suite.add(deep.counts(0, WINDOWS[0].1).result_type(F32));
    }
}

fn volumes(suite: &mut Suite) {
    let windows = [
        ([3, 3, 3], [1, 1, 1, 1, 1, 1, 1, 1, 1]),
        ([1, 1, 1], [1, 1, 1, 0, 0, 0, 1, 1, 1]),
        ([3, 2, 2], [2, 1, 3, 0, 2, 1, 1, 3, 2]),
    ];
    for ([kx, ky, kz], window) in windows {
        for (dtype, [channels, count, outputs]) in [(F16, [2, 1, 3]), (F32, [3, 2, 5]), (F16, [7, 2, 18])] {
            let sources = [tensor(dtype, [kx, ky, kz, channels * outputs]), floats([11, 5, 4, channels * count])];
            suite.add(op("IM2COL_3D", sources).ints(0, window).counts(9, [channels]));
            suite.add(op("CONV_3D", sources).ints(0, window).counts(9, [channels, count, outputs]).result_type(F32));
        }
    }
}

fn transposed(suite: &mut Suite) {
    for (taps, stride, channels) in [(3, 2, 5), (4, 4, 33), (2, 3, 1), (7, 1, 16)] {
        for dtype in [F32, F16] {
            let line = op("CONV_TRANSPOSE_1D", [tensor(dtype, [taps, 6, channels]), floats([21, channels])]);
            suite.add(line.counts(0, [stride, 0, 1]).result_type(F32));
            let plane = op("CONV_TRANSPOSE_2D", [tensor(dtype, [taps, 3, 6, channels]), floats([9, 5, channels])]);
            suite.add(plane.clone().counts(0, [stride]).result_type(F32));
            suite.add(plane.with(1, floats([4, 3, channels, 2])).counts(0, [stride]).result_type(F32));
        }
        for dtype in [F32, F16, BF16] {
            suite.add(op("COL2IM_1D", [tensor(dtype, [taps * channels, 21])]).counts(0, [stride, channels, taps / 2]));
        }
    }
}

fn pools(suite: &mut Suite) {
    for kind in [0, 1] {
        for window @ [taps, _, stride, _, padding, _] in [[3, 3, 2, 2, 1, 1], [2, 2, 2, 2, 0, 0], [5, 1, 1, 3, 2, 0]] {
            for a in [floats([19, 8, 3, 2]), halves([19, 8, 3, 2]), floats([70, 64, 5])] {
                suite.add(op("POOL_1D", [a]).counts(0, [kind, taps, stride, padding]).result_type(F32));
                suite.add(op("POOL_2D", [a]).counts(0, [kind]).counts(1, window).result_type(F32));
            }
            let a = floats([19, 8, 3, 2]);
            let grad = op("POOL_2D", [a]).counts(1, window).finish().dst;
            suite.add(op("POOL_2D_BACK", [grad, a]).counts(0, [kind]).counts(1, window));
        }
    }
}

fn upscale(suite: &mut Suite) {
    let (aligned, antialiased) = (1 << 8, 1 << 9);
    for mode in [0, 1, 2, 1 | aligned, 2 | aligned, 1 | antialiased] {
        let resize = |a, ne| op("UPSCALE", [a]).ints(0, [mode]).result(floats(ne));
        let a = floats([19, 7, 3, 2]);
        suite.add(resize(a, [38, 14, 3, 2]));
        suite.add(resize(a.transposed(), [38, 14, 3, 2]));
        suite.add(resize(a, [45, 11, 7, 3]));
        suite.add(resize(a, [5, 3, 2, 1]));
        suite.add(resize(floats([1, 4, 2]), [6, 1, 2, 1]));
        suite.add(resize(floats([32, 32, 8]), [64, 64, 8, 1]));
    }
}
