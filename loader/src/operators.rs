//! The common operators, with their shapes checked and their results in plain slices.
//!
//! Shapes are ggml's, fastest dimension first. A result has no gaps, and its slice must be exactly its size.

use crate::{Context, DType, Error, Layout, Tensor, TensorMut};

/// Conversions see a slice as rows of up to this many values, so that threads can share it.
const ROW: usize = 4096;
/// ggml's `GGML_PREC_F32`.
const FULL_PRECISION: i32 = 10;

impl Context {
    /// Encodes `values`, which must be whole blocks of `dtype`, into `dtype.row_bytes(values.len())` bytes.
    pub fn quantize(&mut self, dtype: DType, values: &[f32], bytes: &mut [u8]) -> Result<(), Error> {
        let (plain, packed) = conversion(dtype, values.len(), bytes.len())?;
        self.convert(Tensor::new(plain, values), TensorMut::new(packed, bytes))
    }

    /// Decodes `bytes`, which must hold exactly `values.len()` elements of `dtype`.
    pub fn dequantize(&mut self, dtype: DType, bytes: &[u8], values: &mut [f32]) -> Result<(), Error> {
        let (plain, packed) = conversion(dtype, values.len(), bytes.len())?;
        self.convert(Tensor::new(packed, bytes), TensorMut::new(plain, values))
    }

    /// Multiplies `weights` `[k, m]` by `input` `[k, n]`, giving `[m, n]`: for each of the `n` input vectors, its dot
    /// product with every row of weights. Further dimensions are batches, over which the weights repeat.
    pub fn mul_mat(&mut self, weights: Tensor<'_>, input: Tensor<'_>, output: &mut [f32]) -> Result<(), Error> {
        let (a, b) = (weights.layout.ne, input.layout.ne);
        require(a[0] == b[0] && divides(a, b), || format!("mul_mat: weights {a:?} do not fit input {b:?}"))?;
        self.produce("MUL_MAT", &[], [a[1], b[1], b[2], b[3]], output, &[Some(weights), Some(input)])
    }

    /// Computes `soft_max(scale * q·k + mask) · v`.
    ///
    /// `q` is F32 `[d, queries, heads]`, `k` is `[d, keys, kv_heads]` and `v` is `[dv, keys, kv_heads]`, where
    /// `kv_heads` divides `heads`. `mask` is F16 `[keys, queries]`. The result is `[dv, heads, queries]`.
    pub fn attention(
        &mut self,
        [q, k, v]: [Tensor<'_>; 3],
        mask: Option<Tensor<'_>>,
        scale: f32,
        output: &mut [f32],
    ) -> Result<(), Error> {
        let [qs, ks, vs] = [q, k, v].map(|tensor| tensor.layout.ne);
        let fit = qs[0] == ks[0] && ks[1..] == vs[1..] && divides(ks, qs);
        require(fit, || format!("attention: q {qs:?}, k {ks:?} and v {vs:?} do not fit each other"))?;
        check_mask("attention", mask, [ks[1], qs[1], qs[2], qs[3]])?;
        let (params, shape) = ([bits(scale), 0, 0, FULL_PRECISION], [vs[0], qs[2], qs[1], qs[3]]);
        self.produce("FLASH_ATTN_EXT", &params, shape, output, &[Some(q), Some(k), Some(v), mask])
    }

    /// Divides each row by the square root of its mean square plus `epsilon`.
    pub fn rms_norm(&mut self, input: Tensor<'_>, epsilon: f32, output: &mut [f32]) -> Result<(), Error> {
        self.normalise("RMS_NORM", input, epsilon, output)
    }

    /// Takes each row's mean away, and divides it by the square root of its variance plus `epsilon`.
    pub fn layer_norm(&mut self, input: Tensor<'_>, epsilon: f32, output: &mut [f32]) -> Result<(), Error> {
        self.normalise("NORM", input, epsilon, output)
    }

    /// The soft-max of each row of `scale * input + mask`.
    pub fn soft_max(
        &mut self,
        input: Tensor<'_>,
        mask: Option<Tensor<'_>>,
        scale: f32,
        output: &mut [f32],
    ) -> Result<(), Error> {
        check_mask("soft_max", mask, input.layout.ne)?;
        self.produce("SOFT_MAX", &[bits(scale)], input.layout.ne, output, &[Some(input), mask])
    }

    fn normalise(&mut self, op: &str, input: Tensor<'_>, epsilon: f32, output: &mut [f32]) -> Result<(), Error> {
        require(epsilon >= 0.0, || format!("{op}: epsilon is {epsilon}, and must be 0 or more"))?;
        self.produce(op, &[bits(epsilon)], input.layout.ne, output, &[Some(input)])
    }

    fn convert(&mut self, from: Tensor<'_>, to: TensorMut<'_>) -> Result<(), Error> {
        let sources = [Some(from), Some(Tensor::destination(to.layout))];
        self.compute("CPY", &[], to, &sources)
    }

    fn produce(
        &mut self,
        op: &str,
        params: &[i32],
        shape: [i64; 4],
        output: &mut [f32],
        sources: &[Option<Tensor<'_>>],
    ) -> Result<(), Error> {
        // A negative size becomes one that is too large.
        let layout = Layout::contiguous(DType::F32, &shape.map(|size| size as usize))?;
        let (need, have) = (layout.bytes()? / size_of::<f32>(), output.len());
        require(need == have, || format!("{op}: the result {shape:?} has {need} values, but the output has {have}"))?;
        self.compute(op, params, TensorMut::new(layout, output), sources)
    }
}

/// The layouts of `count` values as F32 and as `dtype`.
fn conversion(dtype: DType, count: usize, bytes: usize) -> Result<(Layout, Layout), Error> {
    let need = Layout::contiguous(dtype, &[count])?.bytes()?;
    require(need == bytes, || format!("{count} values of {dtype} take {need} bytes, but the buffer has {bytes}"))?;
    let row = 1 << count.trailing_zeros().min(ROW.ilog2());
    let shape = if row < ROW / 16 { [count, 1] } else { [row, count / row] };
    Ok((Layout::contiguous(DType::F32, &shape)?, Layout::contiguous(dtype, &shape)?))
}

fn check_mask(op: &str, mask: Option<Tensor<'_>>, scores: [i64; 4]) -> Result<(), Error> {
    let Some(mask) = mask.map(|mask| mask.layout.ne) else { return Ok(()) };
    let fit = mask[0] == scores[0] && mask[1] >= scores[1] && divides(mask, scores);
    require(fit, || format!("{op}: the mask {mask:?} does not fit the scores {scores:?}"))
}

/// Whether `small`'s batches repeat a whole number of times over `large`'s.
fn divides(small: [i64; 4], large: [i64; 4]) -> bool {
    (2..4).all(|axis| small[axis] == large[axis] || large[axis].checked_rem(small[axis]) == Some(0))
}

fn require(condition: bool, message: impl FnOnce() -> String) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}

fn bits(value: f32) -> i32 {
    value.to_bits() as i32
}
