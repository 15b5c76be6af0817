//! Asking for memory before it is needed.

use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};

/// Asks for the cache line `offset` bytes past the start of `data`, in every cache. It may lie anywhere.
#[inline(always)]
pub fn prefetch<E>(data: &[E], offset: usize) {
    // SAFETY: SSE is baseline, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(data.as_ptr().cast::<i8>().wrapping_add(offset)) }
}

/// Like [`prefetch`], for data that is wanted later: it need not come nearer than the level 2 cache.
#[inline(always)]
pub fn prefetch_far<E>(data: &[E], offset: usize) {
    // SAFETY: SSE is baseline, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(data.as_ptr().cast::<i8>().wrapping_add(offset)) }
}
