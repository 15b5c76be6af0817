//! Ordering a few keys by counting. It has no branch that depends on them, so it beats sorting up to some hundreds.

use std::array::from_fn;

/// The keys that are ranked together.
pub const RANKED: usize = 32;

/// See [`RowKernels::ranks`](super::RowKernels::ranks). The optimiser makes vectors of the arrays.
#[inline(always)]
pub fn count(keys: &[i32], ranks: &mut [i32]) {
    assert!(keys.len() == ranks.len() && keys.len().is_multiple_of(RANKED), "rows of whole runs");
    for (run, (own, ranks)) in keys.as_chunks::<RANKED>().0.iter().zip(ranks.as_chunks_mut().0).enumerate() {
        let (mut counts, places) = ([0; RANKED], from_fn::<_, RANKED, _>(|place| place as i32));
        for &key in &keys[..run * RANKED] {
            for i in 0..RANKED {
                counts[i] += i32::from(key <= own[i]);
            }
        }
        for (place, &key) in (0..).zip(&keys[run * RANKED..]) {
            for i in 0..RANKED {
                counts[i] += i32::from((key < own[i]) | ((key == own[i]) & (place < places[i])));
            }
        }
        *ranks = counts;
    }
}
