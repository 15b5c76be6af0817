//! Memory for temporary tensors. They are made in nested scopes, and a scope's end frees its memory for the next.

use super::spare::Spare;
use crate::error::Result;
use crate::tensors::{At, Tensor};
use crate::threads::{Buffer, Countdowns, Stash};
use ggml_fat_formats::DType;

/// What a [context](super::Context) keeps from one use to the next.
#[derive(Default)]
pub struct Temporaries {
    slots: Vec<Buffer>,
    /// How many tensors there are, and how many scopes.
    pub(super) used: usize,
    pub(super) depth: usize,
    pub(super) spare: Spare,
    pub(super) countdowns: Option<Countdowns>,
    pub(super) stash: Stash,
}

impl Temporaries {
    /// The bytes that are kept for tensors.
    pub fn bytes(&self) -> usize {
        self.slots.iter().map(Buffer::bytes).sum()
    }

    /// Forgets what a failed stage left half done.
    pub fn abandon(&mut self) {
        self.countdowns = None;
    }

    /// Contiguous memory that no other tensor has, and that stays where it is while `used` counts it.
    pub(super) fn next(&mut self, dtype: DType, ne: At) -> Result<Tensor<'static>> {
        let (number, nb) = (self.used, Tensor::packed_strides(dtype, ne));
        self.used += 1;
        if let Some(tensor) = self.spare.lend(number, dtype, ne) {
            return Ok(tensor);
        }
        let slot = number - self.spare.tenants();
        if slot == self.slots.len() {
            self.slots.push(Buffer::default());
        }
        let [memory] = self.slots[slot].floats([nb[3].saturating_mul(ne[3]).div_ceil(4)])?;
        // SAFETY: the memory is large enough, and its slot is not used again while it is counted.
        unsafe { Tensor::new(memory.as_mut_ptr().cast(), dtype, ne.map(|n| n as i64), nb) }
    }
}
