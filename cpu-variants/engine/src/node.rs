//! One operator applied to its sources.

use crate::{Error, Op, Result, Tensor};

/// The most sources a node can have.
pub const MAX_SOURCES: usize = 10;
/// How many 32-bit parameters a node has.
pub const PARAMS: usize = 16;

/// One operator applied to its sources, in the dialect of the newest ggml.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Node {
    /// The operator.
    pub op: &'static Op,
    /// A bit for each source that is there. Unused slots are never touched, so a reused node stays in cache.
    present: u16,
    /// ggml's `op_params`.
    pub params: [i32; PARAMS],
    /// Where the result goes.
    pub dst: Tensor,
    sources: [Tensor; MAX_SOURCES],
}

impl Node {
    /// A node with no sources yet.
    pub fn new(op: &'static Op, params: [i32; PARAMS], dst: Tensor) -> Self {
        Self { op, present: 0, params, dst, sources: [Tensor::EMPTY; MAX_SOURCES] }
    }

    /// Makes this a new node with no sources; cheaper than [`new`](Self::new).
    #[inline]
    pub fn reset(&mut self, op: &'static Op, params: [i32; PARAMS], dst: Tensor) {
        (self.op, self.present, self.params, self.dst) = (op, 0, params, dst);
    }

    /// Sets a source.
    #[inline]
    pub fn set_source(&mut self, index: usize, source: Tensor) {
        self.sources[index] = source;
        self.present |= 1 << index;
    }

    /// Removes a source.
    pub fn clear_source(&mut self, index: usize) {
        self.present &= !(1 << index);
    }

    /// A source that may be absent.
    #[inline]
    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        (self.present >> index & 1 == 1).then(|| &self.sources[index])
    }

    /// A source that must be there.
    #[inline]
    pub fn source(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).ok_or(Error::MissingSource(index))
    }

    /// The sources that are there.
    #[inline]
    pub fn sources(&self) -> impl Iterator<Item = &Tensor> {
        (0..(u16::BITS - self.present.leading_zeros()) as usize).filter_map(|index| self.optional(index))
    }

    /// A parameter that holds a float.
    #[inline]
    pub fn float(&self, index: usize) -> f32 {
        f32::from_bits(self.params[index] as u32)
    }

    /// Whether threads that write different coordinates of the result are sure to keep out of each other's bytes.
    /// Hosts' nodes nearly always are; any other is computed on one thread.
    pub(crate) fn suits_threads(&self) -> bool {
        let dst = &self.dst;
        let apart = |source: &Tensor| !source.overlaps(dst) || source.coincides(dst);
        (dst.is_contiguous() || dst.has_distinct_elements()) && (self.op.stages_overlaps || self.sources().all(apart))
    }

    /// Whether the engine can compute the node. It reads no data.
    pub fn check(&self) -> Result {
        if let Some(index) = (self.present >> self.op.sources != 0).then(|| self.present.ilog2()) {
            return Err(Error::UnknownSource(index as usize));
        }
        if let Some(index) = self.params[self.op.params..].iter().position(|&param| param != 0) {
            return Err(Error::UnknownParameter(self.op.params + index));
        }
        (self.op.check)(self)
    }
}
