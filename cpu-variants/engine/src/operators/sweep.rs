//! How a kernel moves along one axis of its input.

use super::check::{counts, sizes};
use crate::error::{Result, require};
use crate::nodes::Node;

/// How a kernel moves along one axis of its input.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Sweep {
    /// Along an axis that is only a batch.
    pub const STILL: Self = Self { taps: 1, stride: 1, padding: 0, dilation: 1 };

    /// Reads an axis from parameters that list `axes` strides, then as many paddings, then as many dilations.
    pub fn new(node: &Node, axis: usize, axes: usize, taps: usize) -> Result<Self> {
        let ([stride], [padding]) = (counts(node, axis)?, sizes(node, axes + axis)?);
        require((1..=i32::MAX as usize).contains(&taps), "a kernel that is neither empty nor vast")?;
        // Hosts pass any dilation for a kernel of one tap.
        let [dilation] = if taps == 1 { [1] } else { counts(node, 2 * axes + axis)? };
        Ok(Self { taps, stride, padding, dilation })
    }

    /// The stretch of padded input that `outputs` places read.
    pub fn reach(self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1
    }

    /// The places on an input of `len`. As in ggml, a kernel that overhangs by less than a stride still gets one.
    pub fn outputs(self, len: usize) -> usize {
        let slack = (len + 2 * self.padding) as i64 - self.reach(1) as i64;
        (slack / self.stride as i64 + 1).max(0) as usize
    }

    /// The element of an input of `len` that a tap reads at a place, unless that is padding.
    #[inline]
    pub fn input(self, place: usize, tap: usize, len: usize) -> Option<usize> {
        (place * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&index| index < len)
    }

    /// The place, below `outputs`, at which a tap reads the element `index`.
    #[inline]
    pub fn place(self, index: usize, tap: usize, outputs: usize) -> Option<usize> {
        let travel = (index + self.padding).checked_sub(tap * self.dilation)?;
        Some(travel / self.stride).filter(|&place| place * self.stride == travel && place < outputs)
    }
}
