//! One operator applied to its sources.

use super::op::{Function, Op, Term};
use crate::error::{Error, Result, require};
use crate::tasks::Context;
use crate::tensors::{Output, Storage, Tensor};

/// The most sources a node can have.
pub const MAX_SOURCES: usize = 10;
/// How many 32-bit parameters a node has.
pub const PARAMS: usize = 16;

/// One operator applied to its sources, in the dialect of the newest ggml.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Node<'a> {
    /// The operator.
    pub op: &'static Op,
    /// A bit for each source that is there. Unused slots are never touched, so a reused node stays in cache.
    present: u16,
    /// Whether nothing else reads the result of the node before it: no later node or graph, and not the host. A pattern
    /// that takes both may then leave that result unwritten.
    pub consumes: bool,
    /// Unless this is 0, nothing but so many next nodes reads the result from [some offset](Self::skippable_from) on.
    pub readers: u8,
    /// ggml's `op_params`.
    pub params: [i32; PARAMS],
    /// Where the result goes.
    pub dst: Tensor<'a>,
    sources: [Tensor<'a>; MAX_SOURCES],
}

impl<'a> Node<'a> {
    /// The bytes at its start that a node of two sources uses.
    pub(crate) const USUAL_BYTES: usize = std::mem::offset_of!(Self, sources) + 2 * size_of::<Tensor>();

    /// A node with no sources yet.
    pub fn new(op: &'static Op, params: [i32; PARAMS], dst: Tensor<'a>) -> Self {
        Self { op, present: 0, consumes: false, readers: 0, params, dst, sources: [Tensor::EMPTY; MAX_SOURCES] }
    }

    /// Makes this a new node with no sources; cheaper than [`new`](Self::new).
    #[inline]
    pub fn reset(&mut self, op: &'static Op, params: [i32; PARAMS], dst: Tensor<'a>) {
        (self.op, self.present, self.consumes, self.readers, self.params, self.dst) = (op, 0, false, 0, params, dst);
    }

    /// Makes this a copy of another, and touches no slot that is unused.
    pub(crate) fn assign(&mut self, other: &Self) {
        self.reset(other.op, other.params, other.dst);
        (self.present, self.consumes, self.readers) = (other.present, other.consumes, other.readers);
        self.sources[..other.slots()].copy_from_slice(&other.sources[..other.slots()]);
    }

    /// The slots up to the last source.
    #[inline]
    fn slots(&self) -> usize {
        (u16::BITS - self.present.leading_zeros()) as usize
    }

    /// Sets a source.
    #[inline]
    pub fn set_source(&mut self, index: usize, source: Tensor<'a>) {
        self.sources[index] = source;
        self.present |= 1 << index;
    }

    /// Removes a source.
    pub fn clear_source(&mut self, index: usize) {
        self.present &= !(1 << index);
    }

    /// A source that may be absent.
    #[inline]
    pub fn optional(&self, index: usize) -> Option<&Tensor<'a>> {
        (self.present >> index & 1 == 1).then(|| &self.sources[index])
    }

    /// A source that must be there.
    #[inline]
    pub fn source(&self, index: usize) -> Result<&Tensor<'a>> {
        self.optional(index).ok_or(Error::MissingSource(index))
    }

    /// The result in slot 0, and the sources after it.
    #[inline]
    pub(crate) fn operand(&self, slot: usize) -> Option<&Tensor<'a>> {
        slot.checked_sub(1).map_or(Some(&self.dst), |index| self.optional(index))
    }

    /// The sources that are there.
    #[inline]
    pub fn sources(&self) -> impl Iterator<Item = &Tensor<'a>> {
        (0..self.slots()).filter_map(|index| self.optional(index))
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
        let is_packed = |slot: usize| self.operand(slot).is_some_and(|tensor| tensor.storage == Storage::Packed);
        let packed_are_read =
            (0..=self.slots()).all(|slot| !is_packed(slot) || (slot == 1 && self.takes_packed_weights()));
        require(packed_are_read, "packed tensors only as the weights of a product")?;
        (self.op.check)(self)
    }

    /// Whether source 0 may be [packed](Storage::Packed).
    #[inline]
    pub fn takes_packed_weights(&self) -> bool {
        self.op.is_product() && self.may_round_activations()
    }

    /// For a product, whether its activations may be rounded to 8 bits. Parameter 3 is the least precision that they must keep: 0 leaves
    /// it to us, 30 is `GGML_PREC_Q8`, and finer ones have lower numbers.
    #[inline]
    pub(crate) fn may_round_activations(&self) -> bool {
        !(1..30).contains(&self.params[3])
    }

    /// Like [`check`](Self::check), for a node that is about to be computed.
    pub(crate) fn check_for_computing(&self) -> Result {
        if self.dst.is_empty() {
            return Ok(());
        }
        self.check()?;
        if self.sources().chain([&self.dst]).any(|tensor| tensor.address() == 0 && !tensor.is_empty()) {
            return Err(Error::Invalid("a tensor has no data"));
        }
        Ok(())
    }

    /// Whether it has an operator that patterns know as `term`.
    #[inline]
    pub(crate) fn is(&self, term: Term) -> bool {
        self.op.term == Some(term)
    }

    /// The right to write the result.
    ///
    /// # Safety
    /// While the output lives, nothing else may write the result's elements, and only the node's sources may be read where they overlap those.
    #[inline]
    pub(crate) unsafe fn output(&self) -> Output<'a> {
        // SAFETY: the maker of the result's view promised that it is writable, and the caller promises the rest.
        unsafe { Output::new(self.dst, self.sources().any(|source| source.overlaps(&self.dst))) }
    }

    /// Computes a node that has been checked.
    ///
    /// # Safety
    /// Meanwhile, nothing else may reach what it writes.
    pub(crate) unsafe fn compute(&self, context: &Context) -> Result {
        // SAFETY: the caller's promise.
        let dst = unsafe { self.output() };
        let Function::Updating(written, update) = self.op.function else { return self.compute_into(dst, context) };
        // SAFETY: as above. Outputs that are in place lend nothing, so it does not matter how these overlap.
        let [first, second] = written.map(|index| unsafe { Output::new(self.sources[index], true) });
        self.within(context, |context| update(self, [dst, first, second], context))
    }

    /// Computes a node that has been checked, and that writes nothing but `dst`, which is its result.
    #[inline]
    pub(crate) fn compute_into(&self, dst: Output, context: &Context) -> Result {
        let Function::Plain(run) = self.op.function else { return Err(Error::Internal) };
        self.within(context, |context| run(self, dst, context))
    }

    #[inline]
    fn within(&self, context: &Context, run: impl FnOnce(&Context) -> Result + Send) -> Result {
        match () {
            () if self.dst.is_empty() => Ok(()),
            () if context.threads() == 1 || self.suits_threads() => context.scope(run),
            () => context.in_order(run),
        }
    }
}

impl PartialEq for Node<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.op, other.op)
            && (self.present, self.consumes, &self.params) == (other.present, other.consumes, &other.params)
            && self.readers == other.readers
            && self.dst == other.dst
            && self.sources().eq(other.sources())
    }
}
