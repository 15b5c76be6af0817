//! Refusing a case that no backend could compute.

use crate::operator::{Operator, slots};
use crate::{Case, DType, Operand};
use std::fmt;

/// The most elements along one axis.
const MAX_EXTENT: usize = i32::MAX as usize;
/// The most elements or bytes in a tensor.
const MAX_SIZE: usize = 1 << 44;

/// Why a case makes no sense.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    cause: String,
    unknown_operator: bool,
}

impl Invalid {
    pub(crate) fn new(cause: String) -> Self {
        Self { cause, unknown_operator: false }
    }

    /// Whether the reference does not know the operator, as opposed to its shapes being wrong.
    pub fn is_unknown_operator(&self) -> bool {
        self.unknown_operator
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Invalid {}

/// A result's shape, or why it has none.
pub(crate) type Shape = Result<[usize; 4], Invalid>;

/// Returns an [`Invalid`] unless the condition holds.
macro_rules! need {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Invalid::new(format!($($message)+)));
        }
    };
}
pub(crate) use need;

impl Case {
    /// Checks that the operator is known, and that the layouts, sources and parameters fit it. It allocates no tensor.
    ///
    /// Any element types pass, except that indices must be integers: which ones work is for a backend to say.
    pub fn validate(&self) -> Result<(), Invalid> {
        let Some(operator) = Operator::named(&self.op) else {
            return Err(Invalid { cause: format!("{} is not a known operator", self.op), unknown_operator: true });
        };
        self.check(operator).map_err(|invalid| Invalid::new(format!("{}: {invalid}", self.op)))
    }

    fn check(&self, operator: &Operator) -> Result<(), Invalid> {
        check_layout("the result", &self.dst)?;
        self.check_sources(operator)?;
        self.check_params(operator)?;
        if let Some(index) = self.overwrites() {
            let dst = self.dst;
            let same = |source: Operand| {
                let strides = (0..4).all(|axis| dst.extent(axis) <= 1 || source.nb[axis] == dst.nb[axis]);
                source.dtype == dst.dtype && source.ne == dst.ne && strides
            };
            need!(self.src[index].is_some_and(same), "the result overwrites source {index}, so it needs its layout");
        }
        if self.dst.elements() == 0 {
            return Ok(());
        }
        need!(!self.dst.may_overlap(), "the result's strides {:?} make its elements overlap", self.dst.nb);
        if let Some(index) = self.src.iter().position(|source| source.is_some_and(|source| source.elements() == 0)) {
            need!(self.op == "CONCAT", "source {index} is empty, but the result is not");
        }
        let shape = (operator.shape)(self)?;
        need!(self.dst.ne == shape, "the result has shape {:?}, but the sources give {shape:?}", self.dst.ne);
        Ok(())
    }

    fn check_sources(&self, operator: &Operator) -> Result<(), Invalid> {
        let mut slots = slots(operator.sources);
        for (index, source) in self.src.iter().enumerate() {
            match (slots.next(), source) {
                (None, _) => {
                    need!(source.is_none(), "it takes no source {index}");
                }
                (Some(slot), None) => {
                    need!(slot.optional, "source {index} ({}) is missing", slot.name);
                }
                (Some(slot), Some(source)) => {
                    let (what, dtype) = (format!("source {index} ({})", slot.name), source.dtype);
                    check_layout(&what, source)?;
                    let integer = matches!(dtype, DType::I32 | DType::I64);
                    need!(slot.kind != "i" || integer, "{what} holds indices, so it must be i32 or i64, not {dtype}");
                }
            }
        }
        Ok(())
    }

    fn check_params(&self, operator: &Operator) -> Result<(), Invalid> {
        let mut slots = slots(operator.params);
        for (index, &value) in self.params.iter().enumerate() {
            let Some(slot) = slots.next() else {
                need!(value == 0, "it takes no parameter {index}, which is {value}");
                continue;
            };
            let name = slot.name;
            need!(slot.kind != "f" || !self.float(index).is_nan(), "parameter {index} ({name}) is NaN");
            need!(slot.kind != "n" || value >= 0, "parameter {index} ({name}) is {value}, and cannot be negative");
            need!(slot.kind != "p" || value > 0, "parameter {index} ({name}) is {value}, and must be positive");
        }
        Ok(())
    }

    /// Checks that a source, if it is there, has a shape.
    pub(crate) fn need_shape(&self, source: usize, shape: [usize; 4]) -> Result<(), Invalid> {
        let ne = self.src[source].map_or(shape, |source| source.ne);
        need!(ne == shape, "source {source} ({}) has shape {ne:?}, but needs {shape:?}", self.source_name(source));
        Ok(())
    }

    /// Checks that whole repeats of a source, if it is there, make a shape.
    pub(crate) fn need_repeats(&self, source: usize, shape: [usize; 4]) -> Result<(), Invalid> {
        let ne = self.src[source].map_or(shape, |source| source.ne);
        let repeats = (0..4).all(|axis| shape[axis].is_multiple_of(ne[axis]));
        need!(
            repeats,
            "source {source} ({}) has shape {ne:?}, which does not divide {shape:?}",
            self.source_name(source)
        );
        Ok(())
    }

    fn source_name(&self, source: usize) -> &'static str {
        slots(self.operator().sources).nth(source).map_or("", |slot| slot.name)
    }
}

fn check_layout(what: &str, operand: &Operand) -> Result<(), Invalid> {
    let Operand { dtype, ne, nb } = *operand;
    let (len, size) = (dtype.block_len(), dtype.block_bytes());
    let small = ne.iter().all(|&n| n <= MAX_EXTENT) && operand.elements().max(operand.bytes()) <= MAX_SIZE;
    need!(small, "{what} is too large: shape {ne:?}, strides {nb:?}");
    need!(ne[0].is_multiple_of(len), "{what} has rows of {}, but {dtype} comes in blocks of {len}", ne[0]);
    let aligned = (0..4).all(|axis| operand.extent(axis) <= 1 || nb[axis].is_multiple_of(size));
    need!(aligned, "{what} has strides {nb:?}, but {dtype} needs multiples of {size} bytes");
    Ok(())
}
