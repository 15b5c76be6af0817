//! The geometry of a window that slides along one axis.

use crate::Invalid;
use crate::validate::need;

#[derive(Clone, Copy)]
pub struct Window {
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Window {
    /// The window of an axis that is not convolved.
    pub const POINT: Self = Self { taps: 1, stride: 1, padding: 0, dilation: 1 };

    /// How many places the window takes along `len` elements.
    pub fn places(self, len: usize) -> Result<usize, Invalid> {
        need!(self.stride > 0 && self.dilation > 0, "strides and dilations must be positive");
        let (span, padded) = (self.dilation * (self.taps - 1) + 1, len + 2 * self.padding);
        need!(span <= padded, "a window that spans {span} does not fit in {padded} elements, padding included");
        Ok((padded - span) / self.stride + 1)
    }

    /// The element that a tap reads at a place, unless it is padding.
    #[inline]
    pub fn element(self, place: usize, tap: usize, len: usize) -> Option<usize> {
        (place * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&element| element < len)
    }

    /// Each tap that reads no padding at a place, with its element.
    pub fn reads(self, place: usize, len: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.taps).filter_map(move |tap| Some((tap, self.element(place, tap, len)?)))
    }

    /// Each tap that reads an element at one of the first `places`, with that place.
    pub fn readers(self, element: usize, places: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.taps).filter_map(move |tap| {
            let start = (element + self.padding).checked_sub(tap * self.dilation)?;
            (start.is_multiple_of(self.stride) && start / self.stride < places).then_some((tap, start / self.stride))
        })
    }
}

/// Every pair of an item of `x` and an item of `y`, with `x` changing fastest.
pub fn grid<X, Y: Copy>(
    x: impl Iterator<Item = X> + Clone,
    y: impl Iterator<Item = Y>,
) -> impl Iterator<Item = (X, Y)> {
    y.flat_map(move |y| x.clone().map(move |x| (x, y)))
}
