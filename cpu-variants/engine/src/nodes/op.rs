//! A row of the table of operators.

use super::Node;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::{Output, Tensor};
use std::ffi::CStr;
use std::fmt;

/// Computes a node that its check accepted, and whose result is not empty.
type Run = fn(&Node, Output, &Context) -> Result;
/// The same for an operator that also updates two of its sources.
type Update = fn(&Node, [Output; 3], &Context) -> Result;

/// How an operator is computed.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Plain(Run),
    /// With the numbers of the sources that it writes.
    Updating([usize; 2], Update),
}

/// What an element of a result depends on. That decides along which axes a node can be cut into smaller ones with the
/// same bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    /// The same element of each source.
    Elements,
    /// The same if there are two sources, or else the same row of the only one.
    Gated,
    /// The same element of source 0, if that has the result's shape. Source 1 only names the destination.
    Copy,
    /// The same row of source 0.
    Rows,
    Rope,
    AddId,
    SetRows,
}

/// What an operator is to the patterns that fuse it with its neighbours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Term {
    Add,
    Mul,
    Scale,
    Silu,
    SoftMax,
    Copy,
    Contiguous,
    Concat,
    Repeat,
    Pad,
    GetRows,
    GroupNorm,
    ShortConvolution,
    /// The patches of an image, or of a volume.
    Patches,
    SolidPatches,
    /// Source 0 is a matrix, or several, that source 1 is multiplied by. Source 2 may route the columns.
    Product,
    Attention,
}

/// How a recurrent operator updates states where they lie.
#[derive(Clone, Copy)]
pub struct Recurrence {
    /// The two parts of its result: the outputs, and the last states.
    pub parts: for<'a> fn(&Node<'a>) -> Result<[Tensor<'a>; 2]>,
    /// Computes the outputs, and updates these states instead of the result's.
    pub update: fn(&Node, Output, Option<Output>, &Context) -> Result,
    /// The source that holds the first states, and any that says which of them each sequence has.
    pub states: usize,
    pub slots: Option<usize>,
}

/// A row of the table of operators.
pub struct Op {
    name: &'static CStr,
    /// A source at this index or later is unknown, and refuses the node.
    pub(super) sources: usize,
    /// A parameter at this index or later is unknown, and refuses the node unless it is 0.
    pub(super) params: usize,
    /// Accepts exactly the types, shapes and parameters that the function computes. It reads no data.
    pub(super) check: fn(&Node) -> Result,
    pub(super) function: Function,
    /// Whether the function keeps its tasks apart however the sources overlap the result.
    pub(super) stages_overlaps: bool,
    /// Whether it is the host's code, or waits, so that its size says nothing of its time.
    pub(crate) is_foreign: bool,
    /// How it may be fused.
    pub(crate) reads: Option<Reads>,
    pub(crate) term: Option<Term>,
    pub(crate) recurrence: Option<Recurrence>,
}

impl Op {
    pub(crate) const fn new(
        name: &'static CStr,
        sources: usize,
        params: usize,
        check: fn(&Node) -> Result,
        run: Run,
    ) -> Self {
        let function = Function::Plain(run);
        Self {
            name,
            sources,
            params,
            check,
            function,
            stages_overlaps: false,
            is_foreign: false,
            reads: None,
            term: None,
            recurrence: None,
        }
    }

    /// One with no parameters that writes two of its sources as well.
    pub(crate) const fn updating(
        name: &'static CStr,
        sources: usize,
        written: [usize; 2],
        check: fn(&Node) -> Result,
        run: Update,
    ) -> Self {
        Self { function: Function::Updating(written, run), ..Self::new(name, sources, 0, check, |_, _, _| Ok(())) }
    }

    pub(crate) const fn staging_overlaps(self) -> Self {
        Self { stages_overlaps: true, ..self }
    }

    pub(crate) const fn foreign(self) -> Self {
        Self { is_foreign: true, ..self }
    }

    pub(crate) const fn reading(self, reads: Reads) -> Self {
        Self { reads: Some(reads), ..self }
    }

    pub(crate) const fn fusing_as(self, term: Term) -> Self {
        Self { term: Some(term), ..self }
    }

    pub(crate) const fn recurring(self, recurrence: Recurrence) -> Self {
        Self { recurrence: Some(recurrence), ..self }
    }

    /// Whether it is `MUL_MAT` or `MUL_MAT_ID`.
    #[inline]
    pub fn is_product(&self) -> bool {
        self.term == Some(Term::Product)
    }

    /// The name.
    pub fn name(&self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    /// The name, for C.
    pub fn c_name(&self) -> &'static CStr {
        self.name
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
