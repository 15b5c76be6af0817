//! Seeded inputs.

mod blocks;

use crate::random::Random;
use crate::view::encode;
use crate::{Case, DType, MAX_SOURCES, Operand};

/// Fills the row at some coordinates.
pub type FillRow = fn(&Case, &mut Random, [usize; 3], &mut [f64]);

/// What a source holds.
#[derive(Clone, Copy)]
pub enum Input {
    /// Uniform over a range. Quantised blocks are random codes with a scale that reaches about the upper end.
    Between(f64, f64),
    /// Runs of 32 or more that sit at plus or minus a magnitude, or are zero, among uniform ones: what overflows
    /// integer sums. Quantised blocks have saturated codes.
    Peaks(f64),
    /// Magnitudes from tiny to nearly the type's greatest, with zeros and halves of odd numbers.
    Wide,
    /// Like `Wide`, but above zero.
    WidePositive,
    /// Integers from the first number up to, but without, the second.
    Index(i64, usize),
    /// Integers in such a range that do not repeat within a row, if there are enough of them.
    Distinct(i64, usize),
    Rows(FillRow),
}

impl Input {
    pub const UNIT: Self = Self::within(1.0);

    pub const fn within(magnitude: f64) -> Self {
        Self::Between(-magnitude, magnitude)
    }

    fn fill_row(self, case: &Case, dtype: DType, random: &mut Random, at: [usize; 3], row: &mut [f64]) {
        let span = |from: i64, to: usize| (to as i64 - from) as usize;
        match self {
            // A range meant for floats would leave integers all zero.
            Self::Between(..) if dtype.is_integer() => {
                let magnitude = 2_f64.powi(8 * dtype.block_bytes().min(4) as i32 - 1) - 1.0;
                row.fill_with(|| random.between(-magnitude, magnitude));
            }
            Self::Between(low, high) => row.fill_with(|| random.between(low, high)),
            Self::Peaks(magnitude) => row.chunks_mut(256).for_each(|block| peaks(magnitude, random, block)),
            Self::Wide => row.fill_with(|| wide(dtype, random)),
            Self::WidePositive => row.fill_with(|| wide(dtype, random).abs().max(1e-7)),
            Self::Index(from, to) => row.fill_with(|| from as f64 + random.below(span(from, to)) as f64),
            Self::Distinct(from, to) => {
                let order = random.permutation(span(from, to));
                row.iter_mut().zip(order.iter().cycle()).for_each(|(value, &n)| *value = from as f64 + n as f64);
            }
            Self::Rows(fill) => fill(case, random, at, row),
        }
    }
}

/// Up to 256 values of [`Input::Peaks`], which are never all zero.
fn peaks(magnitude: f64, random: &mut Random, block: &mut [f64]) {
    if block.len() == 256 && random.one_in(3) {
        return block.fill(magnitude * random.sign());
    }
    for (n, run) in block.chunks_mut(32).enumerate() {
        match random.below(6) {
            0 if n > 0 => run.fill(0.0),
            1 | 2 => run.fill(magnitude * random.sign()),
            3 => run.fill_with(|| magnitude * random.sign()),
            _ => run.fill_with(|| random.between(-magnitude, magnitude)),
        }
    }
}

/// One value of [`Input::Wide`].
pub fn wide(dtype: DType, random: &mut Random) -> f64 {
    let greatest = match dtype {
        DType::F32 | DType::F64 | DType::BF16 => 100.0,
        DType::F16 => 15.9,
        _ => 8.0,
    };
    let magnitude = match random.below(16) {
        0 => 0.0,
        1 => random.below(16) as f64 / 2.0,
        2..8 => random.between(-26.0, greatest).exp2(),
        _ => random.between(-3.0, 8.0).exp2(),
    };
    magnitude * random.sign()
}

impl Case {
    /// A generator that depends on `seed` and on all of the case but its name.
    pub(crate) fn random(&self, seed: u64) -> Random {
        Random::keyed(seed, &format!("{} {}", self.op, self.describe()))
    }

    /// Fills a source's buffer, which has its [`bytes`](Operand::bytes), with values that suit the operator: indices
    /// are in range, masks leave something to see, and quantised blocks have sane scales.
    ///
    /// The bytes depend only on `seed` and the case, without its name. Gaps between elements hold NaN, so a backend
    /// that reads them fails.
    pub fn fill(&self, source: usize, seed: u64, buffer: &mut [u8]) {
        let layout @ Operand { dtype, ne, nb } = self.source(source);
        assert_eq!(buffer.len(), layout.bytes(), "the size of source {source}");
        if self.dst.elements() == 0 || layout.elements() == 0 {
            return buffer.fill(0);
        }
        if !layout.is_contiguous() {
            buffer.fill(0xff);
        }
        let mut random = Random::keyed(self.random(seed).bits(), &source.to_string());
        let input = (self.operator().input)(self, source);
        let blocks = blocks::Maker::new(dtype, input);
        let mut values = vec![0.0; ne[0]];
        for at in (0..layout.rows()).map(|n| layout.nth_row(n)) {
            let packed = if let Some(blocks) = &blocks {
                blocks.row(&mut random, ne[0])
            } else {
                input.fill_row(self, dtype, &mut random, at, &mut values);
                encode(dtype, &values)
            };
            let row = &mut buffer[layout.row_offset(at)..];
            let piece = if nb[0] == dtype.block_bytes() { packed.len() } else { dtype.block_bytes() };
            for (n, bytes) in packed.chunks_exact(piece).enumerate() {
                row[n * nb[0]..][..piece].copy_from_slice(bytes);
            }
        }
    }

    /// A [filled](Self::fill) buffer for each of [`src`](Self::src); empty where there is no source.
    pub fn inputs(&self, seed: u64) -> Vec<Vec<u8>> {
        let filled = |source: usize| {
            let mut buffer = vec![0; self.src[source]?.bytes()];
            self.fill(source, seed, &mut buffer);
            Some(buffer)
        };
        (0..MAX_SOURCES).map(|source| filled(source).unwrap_or_default()).collect()
    }
}
