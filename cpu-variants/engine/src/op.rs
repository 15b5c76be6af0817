//! What an operator is, and the list of all of them.

use crate::{Context, Node, Result, ops};
use std::ffi::CStr;
use std::fmt;

/// A row of the operator table.
pub struct Op {
    name: &'static CStr,
    /// A source at this index or later is unknown, and refuses the node.
    pub(crate) sources: usize,
    /// A parameter at this index or later is unknown, and refuses the node unless it is 0.
    pub(crate) params: usize,
    /// Accepts exactly the types, shapes and parameters that `run` computes. It reads no data.
    pub(crate) check: fn(&Node) -> Result,
    /// Computes a node that `check` accepted and whose result is not empty.
    pub(crate) run: fn(&Node, &Context) -> Result,
    /// Whether `run` keeps its tasks apart however the sources overlap the result.
    pub(crate) stages_overlaps: bool,
    /// Whether source 0 is a matrix, or several, that source 1 is multiplied by.
    is_product: bool,
}

impl Op {
    pub(crate) const fn new(
        name: &'static CStr,
        sources: usize,
        params: usize,
        check: fn(&Node) -> Result,
        run: fn(&Node, &Context) -> Result,
    ) -> Self {
        Self { name, sources, params, check, run, stages_overlaps: false, is_product: false }
    }

    pub(crate) const fn staging_overlaps(self) -> Self {
        Self { stages_overlaps: true, ..self }
    }

    pub(crate) const fn product(self) -> Self {
        Self { is_product: true, ..self }
    }

    /// Whether it is `MUL_MAT` or `MUL_MAT_ID`.
    #[inline]
    pub fn is_product(&self) -> bool {
        self.is_product
    }

    /// Every operator.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        ops::FAMILIES.iter().copied().flatten()
    }

    /// Finds an operator by ggml's name for it, or for its unary or GLU kind. This is a linear search.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|op| op.name.to_bytes() == name.as_bytes())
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
