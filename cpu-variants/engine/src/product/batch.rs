//! What every block of a batch needs to know.

use super::operands::{Column, Product};
use super::part::{Part, Target};
use super::schedule::Schedule;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::At;

/// A batch whose columns have been encoded.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub context: &'a Context<'a>,
    pub product: Product<'a>,
    pub schedule: &'a Schedule,
    pub records: &'a [f32],
}

impl<'a> Batch<'a> {
    /// Places a column by its number.
    #[inline(always)]
    pub fn column(&self, index: usize) -> Column {
        self.product.column(index)
    }

    /// All the records of a part's encoding.
    pub fn records_of(&self, part: &Part) -> &'a [f32] {
        &self.records[self.schedule.records.0[part.encoding].floats.clone()]
    }

    /// The records of one column of a part in the strip form, whose activations start `at`.
    #[inline]
    pub fn column_records(&self, part: &Part, column: usize, at: At) -> &'a [f32] {
        &self.records[self.schedule.records.0[part.encoding].column(column, self.product.x, at)]
    }

    /// Writes the sums of some rows of a column.
    ///
    /// # Safety
    /// They must be in a block of the calling task.
    #[inline(always)]
    pub unsafe fn write(&self, part: &Part, at: At, sums: &[f32]) -> Result {
        let Target { dst, is_plain, .. } = part.target;
        if *is_plain {
            // SAFETY: the blocks of a product do not overlap, and no source shares memory with the result.
            unsafe { dst.claim_floats(at, sums.len()) }.copy_from_slice(sums);
            return Ok(());
        }
        // SAFETY: as above.
        self.context.write(&mut unsafe { dst.claim(at, [sums.len(), 1, 1, 1]) }, at, sums)
    }
}
