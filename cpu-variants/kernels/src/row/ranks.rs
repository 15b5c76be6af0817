//! Ordering a few values by counting. No branch depends on them, so it beats sorting up to some hundreds.

use crate::tile;
use crate::weights::four;
use ggml_fat_simd::Floats;

/// The values that are ranked together on any tier.
pub const RANKED: usize = 64;

/// See [`RowKernels::count_less`](super::RowKernels::count_less).
#[inline(always)]
pub fn count_less<S: Floats>(s: S, values: &[f32], len: usize, counts: &mut [f32]) {
    assert!(values.len() == counts.len() && values.len().is_multiple_of(RANKED), "rows of whole runs");
    let runs = values.chunks_exact(4 * S::LANES).zip(counts.chunks_exact_mut(4 * S::LANES));
    for (own, counts) in runs.take(len.div_ceil(4 * S::LANES)) {
        let (own, mut sums) = (tile::load::<S, 4>(s, own), [s.splat(0.0); 4]);
        for &other in &values[..len] {
            sums = four!(|i| s.add(sums[i], s.if_less(s.splat(other), own[i], s.splat(1.0), s.splat(0.0))));
        }
        tile::store(s, sums, counts);
    }
}
