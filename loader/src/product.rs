//! Sample matrix products, for trying and for timing a variant.

use crate::{DType, Error, Tensor, Variant, graph};
use std::time::{Duration, Instant};

/// How many rows of weights differ. A prime, so that no tile size hides a misplaced row.
const DISTINCT_ROWS: usize = 37;
/// The largest error allowed, as a share of a typical result. Rounding activations to 8 bits costs under 0.02.
const TOLERANCE: f64 = 0.05;
/// How long each product is repeated for; the fastest run counts.
const TIMING: Duration = Duration::from_millis(100);

/// What to do with a function that computes a product.
pub(crate) type Work<'a> = &'a mut dyn FnMut(&mut dyn FnMut() -> Result<(), Error>) -> Result<(), Error>;

/// Weights of `rows` by `depth`, times `columns` vectors.
pub(crate) struct Product {
    pub dtype: DType,
    pub depth: usize,
    pub rows: usize,
    pub columns: usize,
    pub weights: Vec<u8>,
    pub input: Vec<f32>,
}

/// One thread's speed on a 1024 by 1024 Q8_0 matrix, in billions of operations a second.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Speed {
    /// Times one column, as in generating text.
    pub one_column: f64,
    /// Times 64 columns, as in reading a prompt.
    pub many_columns: f64,
}

impl Variant {
    /// Times the variant for about 0.2 s, and checks its results. Upstream's are timed without repacking.
    pub fn speed(&self) -> Result<Speed, Error> {
        let time = |columns| {
            let (product, mut best) = (Product::new(DType::Q8_0, 1024, 1024, columns), Duration::MAX);
            product.run(self, &mut |compute| {
                let started = Instant::now();
                while best == Duration::MAX || started.elapsed() < TIMING {
                    let start = Instant::now();
                    compute()?;
                    best = best.min(start.elapsed());
                }
                Ok(())
            })?;
            Ok::<_, Error>((2 * product.depth * product.rows * columns) as f64 / best.as_secs_f64() / 1e9)
        };
        Ok(Speed { one_column: time(1)?, many_columns: time(64)? })
    }

    /// Checks small products of the commonest types, through both the one-column and the many-column kernels.
    pub(crate) fn self_test(&self) -> Result<(), Error> {
        for dtype in [DType::F32, DType::F16, DType::Q8_0, DType::Q4_0, DType::Q4_K, DType::Q6_K] {
            for columns in [1, 19] {
                Product::new(dtype, 256, DISTINCT_ROWS, columns).run(self, &mut |compute| compute())?;
            }
        }
        Ok(())
    }
}

impl Product {
    fn new(dtype: DType, depth: usize, rows: usize, columns: usize) -> Self {
        let mut state = 1_u32;
        let mut noise = |count| -> Vec<f32> {
            let next = |_| {
                state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                state as i32 as f32 / i32::MAX as f32
            };
            (0..count).map(next).collect()
        };
        let mut distinct = vec![0; dtype.row_bytes(depth) * DISTINCT_ROWS];
        dtype.quantize(&noise(depth * DISTINCT_ROWS), &mut distinct);
        let weights = distinct.into_iter().cycle().take(dtype.row_bytes(depth) * rows).collect();
        Self { dtype, depth, rows, columns, weights, input: noise(depth * columns) }
    }

    /// Gives `work` a function that computes the product on one thread, and then checks the result.
    fn run(&self, variant: &Variant, work: Work<'_>) -> Result<(), Error> {
        if variant.api().is_none() {
            return self.check(&graph::run(variant, self, work)?);
        }
        let (mut context, mut output) = (variant.context(1)?, vec![f32::NAN; self.rows * self.columns]);
        let weights = Tensor::contiguous(self.dtype, &[self.depth, self.rows], &self.weights)?;
        let input = Tensor::contiguous(DType::F32, &[self.depth, self.columns], &self.input)?;
        work(&mut || context.mul_mat(weights, input, &mut output))?;
        self.check(&output)
    }

    fn check(&self, output: &[f32]) -> Result<(), Error> {
        let mut weights = vec![0.0; self.depth * DISTINCT_ROWS];
        self.dtype.dequantize(&self.weights[..self.dtype.row_bytes(weights.len())], &mut weights);
        // Both factors are uniform in -1..1, so each term has a variance of 1/9.
        let limit = TOLERANCE * (self.depth as f64 / 9.0).sqrt();
        for (input, output) in self.input.chunks(self.depth).zip(output.chunks(self.rows)) {
            let dot = |row: &[f32]| row.iter().zip(input).map(|(&w, &x)| f64::from(w) * f64::from(x)).sum();
            let expected: Vec<f64> = weights.chunks(self.depth).map(dot).collect();
            for (&got, &expected) in output.iter().zip(expected.iter().cycle()) {
                if got.is_nan() || (f64::from(got) - expected).abs() > limit {
                    return Err(Error::Failed(format!("a {} product gave {got:.3}, not {expected:.3}", self.dtype)));
                }
            }
        }
        Ok(())
    }
}
