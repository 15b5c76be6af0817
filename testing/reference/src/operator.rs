//! What the reference knows about an operator.

use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::{Job, SAMPLE_BYTES};
use crate::validate::Shape;
use crate::{Case, Expected, ops};

/// A row of the operator table.
pub struct Operator {
    pub name: &'static str,
    /// The sources' names, in order. After a name, `:i` means indices, and then `?` that it may be absent.
    pub sources: &'static str,
    /// The parameters' names, in order; `_` is one that is ignored. After a name, `:f` means a float, `:n` not
    /// negative and `:p` positive, and then `?` that descriptions leave it out when it is zero.
    pub params: &'static str,
    /// Checks that the sources and parameters fit together, and gives the result's shape.
    pub shape: fn(&Case) -> Shape,
    pub compute: fn(&Job) -> Expected,
    /// What each source is filled with.
    pub input: fn(&Case, usize) -> Input,
    pub tolerance: fn(&Case) -> Tolerance,
    /// The source whose buffer is the result's even if the case is not marked in place.
    pub overwrites: fn(&Case) -> Option<usize>,
    /// How many of the result's elements, from the first, a backend must write.
    pub defined: fn(&Case) -> usize,
    /// The multiply-adds for each element of the result, if it is a sum of products. Large results are then sampled.
    pub terms: Option<fn(&Case) -> usize>,
    /// Upstream's wording for the types and shapes.
    pub summary: Option<fn(&Case) -> String>,
}

/// Defines methods that replace one field.
macro_rules! setters {
    ($($field:ident: $type:ty = $wrap:expr;)*) => {$(
        pub const fn $field(mut self, value: $type) -> Self {
            self.$field = $wrap(value);
            self
        }
    )*};
}

impl Operator {
    pub const fn new(
        name: &'static str,
        sources: &'static str,
        shape: fn(&Case) -> Shape,
        compute: fn(&Job) -> Expected,
    ) -> Self {
        Self {
            name,
            sources,
            params: "",
            shape,
            compute,
            input: |_, _| Input::UNIT,
            tolerance: |_| Tolerance::DEFAULT,
            overwrites: |_| None,
            defined: |case| case.dst.elements(),
            terms: None,
            summary: None,
        }
    }

    setters! {
        params: &'static str = std::convert::identity;
        input: fn(&Case, usize) -> Input = std::convert::identity;
        tolerance: fn(&Case) -> Tolerance = std::convert::identity;
        overwrites: fn(&Case) -> Option<usize> = std::convert::identity;
        defined: fn(&Case) -> usize = std::convert::identity;
        terms: fn(&Case) -> usize = Some;
        summary: fn(&Case) -> String = Some;
    }

    /// For an operator that only moves or selects elements.
    pub const fn exact(self) -> Self {
        self.tolerance(|_| Tolerance::Exact)
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        ops::FAMILIES.iter().copied().flatten()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|operator| operator.name == name)
    }
}

/// One word of [`Operator::sources`] or [`Operator::params`].
pub struct Slot {
    pub name: &'static str,
    pub kind: &'static str,
    pub optional: bool,
}

pub fn slots(words: &'static str) -> impl Iterator<Item = Slot> {
    words.split_whitespace().map(|word| {
        let bare = word.trim_end_matches('?');
        let (name, kind) = bare.split_once(':').unwrap_or((bare, ""));
        Slot { name, kind, optional: bare != word }
    })
}

/// The name of every operator that the reference computes.
pub fn operators() -> impl Iterator<Item = &'static str> {
    Operator::all().map(|operator| operator.name)
}

/// What a case costs a backend, for turning times into rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Work {
    /// Two for each multiply-add of a product, a convolution or attention, masked or not; 0 for other operators.
    pub flops: u64,
    /// The bytes read and written, each counted once. Only the rows or experts that indices can reach count.
    pub bytes: u64,
}

impl Case {
    #[track_caller]
    pub(crate) fn operator(&self) -> &'static Operator {
        Operator::named(&self.op).expect("validation finds an unknown operator")
    }

    /// The source whose buffer the result is written into, if any. Call [`expect`](Self::expect) before a backend
    /// overwrites it.
    pub fn overwrites(&self) -> Option<usize> {
        let always = Operator::named(&self.op).and_then(|operator| (operator.overwrites)(self));
        always.or(self.in_place.then_some(0))
    }

    /// What the case costs a backend.
    pub fn work(&self) -> Work {
        let payload = |elements: usize, of: crate::Operand| of.dtype.row_bytes(elements.min(of.elements())) as u64;
        let whole = |operand: &crate::Operand| payload(usize::MAX, *operand);
        let sources_from = |first: usize| self.src[first..].iter().flatten().map(whole).sum::<u64>();
        let bytes = match self.op.as_str() {
            "GET_ROWS" => payload(self.dst.elements(), self.source(0)) + sources_from(1) + whole(&self.dst),
            "SET_ROWS" => sources_from(0) - sources_from(2) + payload(self.source(0).elements(), self.dst),
            "MUL_MAT_ID" => {
                let reached = self.dst.elements().saturating_mul(self.ne(0)[0]);
                payload(reached, self.source(0)) + sources_from(1) + whole(&self.dst)
            }
            "CPY" => whole(&self.source(0)) + whole(&self.dst),
            _ => sources_from(0) + whole(&self.dst),
        };
        let terms = self.operator().terms.filter(|_| self.dst.elements() > 0).map_or(0, |terms| terms(self));
        Work { flops: (2 * self.dst.elements() as u64).saturating_mul(terms as u64), bytes }
    }

    /// An estimate of the bytes needed to check the case: its buffers, and what the reference allocates.
    pub fn memory(&self) -> usize {
        let mut own = self.dst.elements().saturating_mul(24);
        if Operator::named(&self.op).is_some_and(|operator| operator.terms.is_some()) {
            own = own.min(SAMPLE_BYTES);
        }
        // Attention keeps one head's keys and values decoded; other operators, a few rows.
        let kept = |source: &crate::Operand| {
            let rows = if self.op == "FLASH_ATTN_EXT" { source.ne[1] } else { 4 };
            source.ne[0].saturating_mul(rows).saturating_mul(8).saturating_add(source.bytes())
        };
        self.src.iter().flatten().map(kept).fold(own.saturating_add(self.dst.bytes()), usize::saturating_add)
    }
}
