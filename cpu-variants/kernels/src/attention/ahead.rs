//! Asking for the next tile while this one is multiplied.

use ggml_fat_simd::prefetch_far;

/// Asks for `bytes` to be brought into the level 2 cache.
#[inline]
pub fn fetch(bytes: &[u8]) {
    let skew = bytes.as_ptr().addr() % 64;
    for line in 0..(skew + bytes.len()).div_ceil(64) {
        prefetch_far(bytes, (64 * line).wrapping_sub(skew));
    }
}

/// Goes through some memory at an even pace.
#[derive(Clone, Copy)]
pub struct Ahead<'a> {
    bytes: &'a [u8],
    at: usize,
    step: usize,
}

impl<'a> Ahead<'a> {
    /// Spreads `bytes` over so many requests. What they would not reach is asked for now.
    #[inline]
    pub fn new(bytes: &'a [u8], requests: usize) -> Self {
        let at = bytes.len().saturating_sub(64 * requests);
        if at > 0 {
            fetch(&bytes[..at]);
        }
        // With nothing to ask for, the requests go to a line that is mapped. Others would each walk the page tables.
        let step = (bytes.len() - at).div_ceil(requests.max(1));
        Self { bytes: if bytes.is_empty() { &[0] } else { bytes }, at, step }
    }

    #[inline(always)]
    pub fn request(&mut self, count: usize) {
        for _ in 0..count {
            prefetch_far(self.bytes, self.at);
            self.at += self.step;
        }
    }
}
