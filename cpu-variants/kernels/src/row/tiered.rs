//! The row kernels, for any tier.

use super::lanes::{self, fold, map};
use super::{Binary, Clamping, RowKernels, Step, Tokens, Unary, bands, convert, hadamard, state, transpose, weighted};
use crate::{Tiered, enter, inlined, math};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Isa};

/// Expands `$body` once for each operator, with `$f` as its vector function.
macro_rules! with_binary {
    ($s:ident, $op:expr, |$f:ident| $body:expr) => {
        with_binary!($s, $op, $f, $body, Add add, Sub sub, Mul mul, Div div)
    };
    ($s:ident, $op:expr, $f:ident, $body:expr, $($variant:ident $method:ident),*) => {
        match $op {
            $(Binary::$variant => {
                let $f = inlined!(|a, b| $s.$method(a, b));
                $body
            })*
        }
    };
}

/// Expands `$body` once for each function, with `$f` as its name.
macro_rules! with_unary {
    ($kind:expr, |$f:ident| $body:expr) => {
        with_unary!($kind, $f, $body, Relu relu, Exp exp, Tanh tanh, Sigmoid sigmoid, Silu silu, Gelu gelu,
            GeluQuick gelu_quick, GeluErf gelu_erf, Softplus softplus, Floor floor, Ceil ceil, Round round, Trunc trunc)
    };
    ($kind:expr, $f:ident, $body:expr, $($variant:ident $function:ident),*) => {
        match $kind {
            $(Unary::$variant => {
                use math::$function as $f;
                $body
            })*
        }
    };
}

/// Long sums are taken in runs of this many values, and the runs added in `f64`.
const RUN: usize = 2048;

impl<T: Isa> RowKernels for Tiered<T> {
    fn decode(&self, dtype: DType, bytes: &[u8], out: &mut [f32]) {
        convert::decode(self.0, dtype, bytes, out);
    }

    fn encode(&self, dtype: DType, x: &[f32], bytes: &mut [u8]) {
        convert::encode(self.0, dtype, x, bytes);
    }

    fn binary(&self, op: Binary, a: &[f32], b: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, with_binary!(s, op, |f| map(s, [a, b], out, inlined!(|[a, b]: [_; 2], _| f(a, b)))));
    }

    fn binary_in_place(&self, op: Binary, a: &mut [f32], b: &[f32]) {
        let s = self.0.floats();
        enter!(self.0, with_binary!(s, op, |f| map(s, [b], a, inlined!(|[b]: [_; 1], a| f(a, b)))));
    }

    fn binary_scalar(&self, op: Binary, a: &[f32], b: f32, out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, with_binary!(s, op, |f| map(s, [a], out, inlined!(|[a]: [_; 1], _| f(a, s.splat(b))))));
    }

    fn unary(&self, f: Unary, x: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, with_unary!(f, |function| map(s, [x], out, inlined!(|[x]: [_; 1], _| function(s, x)))));
    }

    fn gated(&self, f: Unary, x: &[f32], gate: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, with_unary!(f, |f| map(s, [x, gate], out, inlined!(|[x, g]: [_; 2], _| s.mul(f(s, x), g)))));
    }

    fn clamped_swiglu(&self, Clamping { limit, slope, bias }: Clamping, x: &[f32], gate: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        let unit = inlined!(move |[x, gate]: [_; 2], _| {
            let (x, gate) = (s.min(s.splat(limit), x), s.max(s.splat(-limit), s.min(s.splat(limit), gate)));
            s.mul(math::times_logistic(s, x, s.mul(x, s.splat(-slope))), s.add(gate, s.splat(bias)))
        });
        enter!(self.0, map(s, [x, gate], out, unit));
    }

    fn sin_cos(&self, turns: &[f32], scale: f32, sin: &mut [f32], cos: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, {
            map(s, [turns], sin, inlined!(|[x]: [_; 1], _| s.mul(math::sin_turns(s, x), s.splat(scale))));
            map(s, [turns], cos, inlined!(|[x]: [_; 1], _| s.mul(math::cos_turns(s, x), s.splat(scale))));
        });
    }

    fn scale(&self, x: &[f32], scale: f32, bias: f32, out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, map(s, [x], out, inlined!(|[x]: [_; 1], _| s.mul_add(x, s.splat(scale), s.splat(bias)))));
    }

    fn scale_in_place(&self, x: &mut [f32], scale: f32, bias: f32) {
        let s = self.0.floats();
        enter!(self.0, map(s, [], x, inlined!(|[]: [_; 0], x| s.mul_add(x, s.splat(scale), s.splat(bias)))));
    }

    fn normalize(&self, x: &[f32], mean: f32, scale: f32, out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, map(s, [x], out, inlined!(|[x]: [_; 1], _| s.mul(s.sub(x, s.splat(mean)), s.splat(scale)))));
    }

    fn blend(&self, y: &mut [f32], keep: f32, x: &[f32], scale: f32) {
        let s = self.0.floats();
        enter!(
            self.0,
            map(s, [x], y, inlined!(|[x]: [_; 1], y| s.mul_add(x, s.splat(scale), s.mul(y, s.splat(keep)))))
        );
    }

    fn two_products(&self, a: &[f32], b: &[f32], c: &[f32], d: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, map(s, [a, b, c, d], out, inlined!(|[a, b, c, d]: [_; 4], _| s.mul_add(a, b, s.mul(c, d)))));
    }

    fn add_product(&self, a: &[f32], b: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, map(s, [a, b], out, inlined!(|[a, b]: [_; 2], sum| s.mul_add(a, b, sum))));
    }

    fn add_weighted(&self, weights: &[f32], rows: &[f32], stride: usize, out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, weighted::add(s, weights, rows, stride, out));
    }

    fn recur(&self, step: &Step, values: &[f32], state: &mut [f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, state::recur(s, step, values, state, out));
    }

    fn recur_by_key(&self, vectors: [&[f32]; 3], values: &[f32], state: &mut [f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, state::recur_by_key(s, vectors, values, state, out));
    }

    fn band_width(&self, shape: [usize; 2]) -> usize {
        bands::width::<T>(shape)
    }

    fn recur_bands(&self, tokens: &Tokens, bands: &mut [f32], next: Option<usize>, out: &mut [f32]) {
        bands::recur(self.0, tokens, bands, next, out);
    }

    fn sum_products(&self, a: &[f32], b: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, weighted::sum_products(s, a, b, out));
    }

    fn hadamard(&self, len: usize, x: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, hadamard::transform(s, len, x, out));
    }

    fn rotate_pairs(&self, x: &[f32], cos: &[f32], sin: &[f32], out: &mut [f32]) {
        let s = self.0.floats();
        let rotate = inlined!(move |[x, cos, sin]: [_; 3], _| s.mul_add(x, cos, s.mul(s.swap_pairs(x), sin)));
        enter!(self.0, map(s, [x, cos, sin], out, rotate));
    }

    fn sum(&self, x: &[f32]) -> f64 {
        let s = self.0.floats();
        let add = inlined!(move |sum, [x]: [_; 1]| s.add(sum, x));
        x.chunks(RUN).map(|x| f64::from(enter!(self.0, lanes::total(s, fold(s, [x], 0.0, 0.0, add))))).sum()
    }

    fn sum_squares(&self, x: &[f32], mean: f32) -> f64 {
        let s = self.0.floats();
        let add = inlined!(move |sum, [x]: [_; 1]| {
            let deviation = s.sub(x, s.splat(mean));
            s.mul_add(deviation, deviation, sum)
        });
        x.chunks(RUN).map(|x| f64::from(enter!(self.0, lanes::total(s, fold(s, [x], mean, 0.0, add))))).sum()
    }

    fn dot(&self, a: &[f32], b: &[f32]) -> f32 {
        let s = self.0.floats();
        enter!(self.0, lanes::total(s, fold(s, [a, b], 0.0, 0.0, inlined!(|sum, [a, b]: [_; 2]| s.mul_add(a, b, sum)))))
    }

    fn max(&self, x: &[f32]) -> f32 {
        let s = self.0.floats();
        enter!(self.0, {
            let least = f32::NEG_INFINITY;
            let [a, b, c, d] = fold(s, [x], least, least, inlined!(|max, [x]: [_; 1]| s.max(x, max)));
            s.greatest(s.max(s.max(a, b), s.max(c, d)))
        })
    }

    fn exp_sum(&self, x: &mut [f32], shift: f32) -> f64 {
        let s = self.0.floats();
        let run = |x: &mut [f32]| {
            let values = &mut *x;
            enter!(self.0, map(s, [], values, inlined!(|[]: [_; 0], x| math::exp(s, s.sub(x, s.splat(shift))))));
            self.sum(x)
        };
        x.chunks_mut(RUN).map(run).sum()
    }

    fn count_less(&self, values: &[f32], len: usize, counts: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, super::ranks::count_less(s, values, len, counts));
    }

    fn transpose(&self, from: &[f32], from_stride: usize, shape: [usize; 2], to: &mut [f32], to_stride: usize) {
        transpose(self.0, from, from_stride, shape, to, to_stride);
    }
}
