//! Products with a *panel*: a matrix that is three vectors wide, stored row by row.
//!
//! A product holds 3 x `NR` sums, three vectors and a broadcast: 16 registers for `NR` = 4, and 28 for 8. Unlike six,
//! those divide the usual head sizes and channel counts.

use crate::inlined;
use crate::tile::{self, Sums};
use ggml_fat_simd::Floats;

/// The vectors across a panel.
pub(crate) const MR: usize = 3;
/// Every tier's `NR` divides this, so callers pad to it.
pub const PANEL_STEP: usize = 8;

/// Evaluates `$body` with the tier's `NR` as a constant.
macro_rules! with_nr {
    ($tier:ty, $nr:ident, $body:expr) => {
        if const { <$tier>::REGISTERS >= 32 } {
            const $nr: usize = 8;
            $body
        } else {
            const $nr: usize = 4;
            $body
        }
    };
}

pub(crate) use with_nr;

/// Like [`tile::step`], in an order that keeps the sums in their registers.
#[inline(always)]
pub(crate) fn step<S: Floats, const NR: usize>(
    s: S,
    sums: &mut Sums<S, MR, NR>,
    row: &[f32],
    b: impl Fn(usize) -> f32,
) {
    let a: [S::F; MR] = tile::load(s, row);
    for n in 0..NR {
        let b = s.splat(b(n));
        for m in 0..MR {
            sums[n][m] = s.settle(s.mul_add(a[m], b, sums[n][m]));
        }
    }
}

/// The products of `panel` with `NR` rows that are `stride` apart, each as long as the panel is deep.
#[inline(always)]
pub(crate) fn product<S: Floats, const NR: usize>(s: S, panel: &[f32], from: &[f32], stride: usize) -> Sums<S, MR, NR> {
    let depth = panel.len() / (MR * S::LANES);
    let mut rows = [from; NR];
    for n in 0..NR {
        rows[n] = &from[n * stride..][..depth];
    }
    let mut sums = [[s.splat(0.0); MR]; NR];
    for (d, vectors) in (0..depth).zip(panel.chunks_exact(MR * S::LANES)) {
        step(s, &mut sums, vectors, inlined!(|n: usize| rows[n][d]));
    }
    sums
}
