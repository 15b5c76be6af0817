//! Cutting an output into equal boxes, so that threads can write it together.

use super::{At, Output, Shared, points};
use std::array::from_fn;
use std::ops::Range;

/// An output in boxes of one size, numbered with the first axis fastest. Those at the edges may be smaller.
pub struct Tiles<'a> {
    whole: Shared<'a>,
    size: At,
    counts: At,
    numbers: Range<usize>,
}

impl<'a> Tiles<'a> {
    /// A size that is larger than an axis takes all of it.
    #[inline]
    pub fn new(output: Output<'a>, size: At) -> Self {
        let (ne, size) = (output.ne, size.map(|len| len.max(1)));
        assert!(size[0] >= ne[0] || size[0] & (output.dtype.block_len() - 1) == 0, "tiles that split a block");
        let count = |axis: usize| match size[axis] {
            1 => ne[axis],
            size if size >= ne[axis] => ne[axis].min(1),
            size => ne[axis].div_ceil(size),
        };
        let counts: At = from_fn(count);
        Self { whole: output.share(), size, counts, numbers: 0..counts.iter().product() }
    }

    /// Only some of them, which are numbered from 0 again.
    pub fn only(self, numbers: Range<usize>) -> Self {
        assert!(numbers.end <= self.numbers.end);
        Self { numbers, ..self }
    }

    /// How many there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    /// Whether different tiles have different bytes.
    #[inline]
    pub fn are_apart(&self) -> bool {
        self.whole.is_contiguous() || self.whole.has_distinct_elements()
    }

    /// The tiles of some numbers.
    ///
    /// # Safety
    /// No number may be taken twice. Unless the tiles [are apart](Self::are_apart), only one may be used at a time.
    #[inline]
    pub unsafe fn take(&self, numbers: Range<usize>) -> impl Iterator<Item = Output<'a>> {
        let [start, end] = [numbers.start, numbers.end].map(|number| self.numbers.end.min(self.numbers.start + number));
        points(self.counts, start..end).map(|point| {
            // SAFETY: the caller's promise.
            unsafe { self.whole.claim(from_fn(|axis| point[axis] * self.size[axis]), self.size) }
        })
    }
}
