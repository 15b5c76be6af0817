//! Kernels that work on whole rows of floats. Slices that go together must be equally long, or the call panics.

mod bands;
pub(crate) mod blocks;
mod convert;
mod hadamard;
mod lanes;
mod narrow;
mod q8;
mod ranks;
mod spans;
mod state;
mod table;
mod tiered;
mod transpose;
mod weighted;

pub use bands::{Rule, Tokens};
pub(crate) use convert::{decode, encode};
pub use hadamard::SHORTEST_HADAMARD;
pub use ranks::RANKED;
pub use state::Step;
pub(crate) use transpose::transpose;

use ggml_fat_formats::DType;

/// An arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
}

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// `max(x, 0)`
    Relu,
    /// `e^x`
    Exp,
    /// `tanh x`
    Tanh,
    /// `1 / (1 + e^-x)`
    Sigmoid,
    /// `x * sigmoid(x)`
    Silu,
    /// GELU in its tanh form.
    Gelu,
    /// `x * sigmoid(1.702 x)`
    GeluQuick,
    /// GELU in its exact form.
    GeluErf,
    /// `ln(1 + e^x)`
    Softplus,
    /// The nearest integer that is not greater.
    Floor,
    /// The nearest integer that is not less.
    Ceil,
    /// The nearest integer, with ties away from zero.
    Round,
    /// The nearest integer toward zero.
    Trunc,
}

/// The constants of [`RowKernels::clamped_swiglu`].
#[derive(Clone, Copy, Debug)]
pub struct Clamping {
    /// The bound on `x` from above, and on the gate from both sides.
    pub limit: f32,
    /// What multiplies the sigmoid's argument.
    pub slope: f32,
    /// What is added to the gate.
    pub bias: f32,
}

/// One tier's row kernels.
pub trait RowKernels {
    /// Decodes `bytes`, which hold `out.len()` elements of any type.
    fn decode(&self, dtype: DType, bytes: &[u8], out: &mut [f32]);
    /// Encodes `x` as any type that [`DType::can_quantize`].
    fn encode(&self, dtype: DType, x: &[f32], bytes: &mut [u8]);
    /// `out = a op b`
    fn binary(&self, op: Binary, a: &[f32], b: &[f32], out: &mut [f32]);
    /// `a = a op b`
    fn binary_in_place(&self, op: Binary, a: &mut [f32], b: &[f32]);
    /// `out = a op b`, with one `b` for all.
    fn binary_scalar(&self, op: Binary, a: &[f32], b: f32, out: &mut [f32]);
    /// `out = f(x)`
    fn unary(&self, f: Unary, x: &[f32], out: &mut [f32]);
    /// `out = f(x) * gate`
    fn gated(&self, f: Unary, x: &[f32], gate: &[f32], out: &mut [f32]);
    /// `out = x * sigmoid(slope * x) * (gate + bias)`, once `x` and `gate` are clamped.
    fn clamped_swiglu(&self, clamping: Clamping, x: &[f32], gate: &[f32], out: &mut [f32]);
    /// The sines and cosines, times `scale`, of angles given in turns between -0.5 and 0.5.
    fn sin_cos(&self, turns: &[f32], scale: f32, sin: &mut [f32], cos: &mut [f32]);
    /// `out = x * scale + bias`
    fn scale(&self, x: &[f32], scale: f32, bias: f32, out: &mut [f32]);
    /// `x = x * scale + bias`
    fn scale_in_place(&self, x: &mut [f32], scale: f32, bias: f32);
    /// `out = (x - mean) * scale`
    fn normalize(&self, x: &[f32], mean: f32, scale: f32, out: &mut [f32]);
    /// `y = y * keep + x * scale`
    fn blend(&self, y: &mut [f32], keep: f32, x: &[f32], scale: f32);
    /// `out = a * b + c * d`
    fn two_products(&self, a: &[f32], b: &[f32], c: &[f32], d: &[f32], out: &mut [f32]);
    /// `out += a * b`
    fn add_product(&self, a: &[f32], b: &[f32], out: &mut [f32]);
    /// `out += weights[i] * rows[i * stride..][..out.len()]`, for each `i` in order.
    fn add_weighted(&self, weights: &[f32], rows: &[f32], stride: usize, out: &mut [f32]);
    /// Updates each row `i` of `state` with `values[i]`, and sets `out[i]` to its product with the query.
    fn recur(&self, step: &Step, values: &[f32], state: &mut [f32], out: &mut [f32]);
    /// With `vectors = [decay, key, query]`, adds `query[i]` times row `i` of the state to `out`, and sets that row of
    /// `state` to `row * decay[i] + key[i] * values`.
    fn recur_by_key(&self, vectors: [&[f32]; 3], values: &[f32], state: &mut [f32], out: &mut [f32]);
    /// The rows in a band, for a state of `[rows, columns]`. They divide any rows that are a multiple of 32.
    fn band_width(&self, shape: [usize; 2]) -> usize;
    /// Takes a state through some tokens, and writes a row of outputs for each. The state is cut into bands of rows, and
    /// each is stored column by column. `next` is the address of as large a state, to ask for meanwhile.
    fn recur_bands(&self, tokens: &Tokens, bands: &mut [f32], next: Option<usize>, out: &mut [f32]);
    /// `out` is the sum of the products of the rows of `a` and `b`, which are as long as it is.
    fn sum_products(&self, a: &[f32], b: &[f32], out: &mut [f32]);
    /// Multiplies rows of `len`, a power of two from [`SHORTEST_HADAMARD`] on, by the orthonormal Hadamard matrix.
    fn hadamard(&self, len: usize, x: &[f32], out: &mut [f32]);
    /// `out[i] = x[i] * cos[i] + x[i ^ 1] * sin[i]`, for an even length.
    fn rotate_pairs(&self, x: &[f32], cos: &[f32], sin: &[f32], out: &mut [f32]);
    /// The sum of `x`.
    fn sum(&self, x: &[f32]) -> f64;
    /// The sum of `(x - mean)^2`.
    fn sum_squares(&self, x: &[f32], mean: f32) -> f64;
    /// The sum of `a * b`.
    fn dot(&self, a: &[f32], b: &[f32]) -> f32;
    /// The greatest of `x`, skipping NaNs; minus infinity if there is none.
    fn max(&self, x: &[f32]) -> f32;
    /// Replaces `x` by `e^(x - shift)`, and returns the sum.
    fn exp_sum(&self, x: &mut [f32], shift: f32) -> f64;
    /// For each of the first `len` values, how many of those are less. Both rows are padded to a multiple of [`RANKED`].
    fn count_less(&self, values: &[f32], len: usize, counts: &mut [f32]);
    /// `to[c * to_stride + r] = from[r * from_stride + c]` for `shape = [rows, columns]`. It moves any 32 bits unchanged.
    fn transpose(&self, from: &[f32], from_stride: usize, shape: [usize; 2], to: &mut [f32], to_stride: usize);
}
