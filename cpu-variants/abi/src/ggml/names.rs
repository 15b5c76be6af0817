//! What a host's operator and type numbers mean.
//!
//! The host's name functions have no bounds check, so a number is named when a tensor first has it. After that a
//! look-up is one load.

use super::Host;
use super::types::{FromFloat, Tensor, ToFloat, text};
use super::versions::Rule;
use ggml_fat_engine::Op;
use ggml_fat_formats::DType;
use std::borrow::Cow;
use std::sync::OnceLock;

/// What the engine makes of an operator.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// It changes no data.
    View,
    Compute(&'static Op, Rule),
    /// Parameter 0 picks the operator, from the family with this index.
    Family(usize),
    Unknown,
}

/// What the engine makes of a type.
#[derive(Clone, Copy)]
pub(super) enum Type {
    Known(DType),
    /// A type newer than we are, or a fork's own.
    Foreign,
}

/// Answers for the numbers that have been met. Larger numbers are worked out each time.
struct Cache<T>(Box<[OnceLock<T>]>);

impl<T: Copy> Cache<T> {
    fn new() -> Self {
        Self((0..256).map(|_| OnceLock::new()).collect())
    }

    #[inline]
    fn get(&self, number: u32, find: impl FnOnce() -> T) -> T {
        match self.0.get(number as usize) {
            Some(answer) => *answer.get_or_init(find),
            None => find(),
        }
    }
}

const FAMILIES: [&str; 2] = ["UNARY", "GLU"];

pub(super) struct Names {
    operators: Cache<Meaning>,
    kinds: [Cache<Meaning>; FAMILIES.len()],
    types: Cache<Type>,
    pub int8_product: Option<&'static Op>,
    pub custom: Option<&'static Op>,
}

impl Names {
    pub fn new() -> Self {
        Self {
            operators: Cache::new(),
            kinds: FAMILIES.map(|_| Cache::new()),
            types: Cache::new(),
            int8_product: Op::named("MUL_MAT_I8"),
            custom: Op::named("CUSTOM"),
        }
    }
}

impl Host {
    /// What a node does. The result is a family only if the host nests them.
    #[inline]
    pub(super) fn meaning(&self, node: &Tensor) -> Meaning {
        // SAFETY: the number is one that the host gave a tensor.
        match self.names.operators.get(node.op, || self.meaning_of(&unsafe { text((self.call.op_name)(node.op)) })) {
            Meaning::Family(family) => {
                self.names.kinds[family].get(node.params[0] as u32, || self.meaning_of(&self.operator_name(node)))
            }
            meaning => meaning,
        }
    }

    /// Whether parameter 0 of a node that has been met is the host's number for its kind.
    pub(super) fn is_kind(&self, node: &Tensor) -> bool {
        matches!(self.names.operators.get(node.op, || Meaning::Unknown), Meaning::Family(_))
    }

    /// Whether a `CUSTOM` node stands for an operator that the application registered.
    pub(super) fn is_extension(&self, node: &Tensor) -> bool {
        // SAFETY: the tensor is the host's.
        self.extensions.as_ref().is_some_and(|call| !unsafe { (call.ext_op_get)(node) }.is_null())
    }

    #[cold]
    fn meaning_of(&self, name: &str) -> Meaning {
        if let Some(family) = FAMILIES.iter().position(|&family| family == name) {
            Meaning::Family(family)
        } else if ["NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"].contains(&name) {
            Meaning::View
        } else {
            Op::named(name).map_or(Meaning::Unknown, |op| Meaning::Compute(op, Rule::of(name, self.dialect)))
        }
    }

    /// The name of a node's operator, or of its kind if it has one.
    pub(super) fn operator_name(&self, node: &Tensor) -> Cow<'static, str> {
        // SAFETY: the tensor is the host's, and the name is static.
        unsafe { text((self.call.op_desc)(node)) }
    }

    /// A tensor's type. Forks reuse names, so the block must match too.
    #[inline]
    pub(super) fn type_of(&self, tensor: &Tensor) -> Type {
        self.names.types.get(tensor.dtype, || {
            // SAFETY: the number is one that the host gave a tensor.
            let traits = unsafe { &*(self.call.get_type_traits)(tensor.dtype) };
            let block = (traits.block_len as usize, traits.block_bytes);
            let known = DType::named(&self.type_name(tensor));
            known.filter(|dtype| (dtype.block_len(), dtype.block_bytes()) == block).map_or(Type::Foreign, Type::Known)
        })
    }

    pub(super) fn type_name(&self, tensor: &Tensor) -> Cow<'static, str> {
        // SAFETY: the number is one that the host gave a tensor, and the name is static.
        unsafe { text((*(self.call.get_type_traits)(tensor.dtype)).name) }
    }

    /// The host's decoder for a tensor, if it has one and the tensor's rows have no gaps.
    pub(super) fn decoder(&self, tensor: &Tensor) -> Option<ToFloat> {
        // SAFETY: the number is one that the host gave a tensor.
        let traits = unsafe { &*(self.call.get_type_traits)(tensor.dtype) };
        traits.to_float.filter(|_| tensor.nb[0] == traits.block_bytes)
    }

    /// The host's quantiser for a type that one of its tensors has had, ready for use.
    pub(super) fn quantizer(&self, dtype: DType) -> Option<FromFloat> {
        let is_it = |answer: &OnceLock<Type>| matches!(answer.get(), Some(Type::Known(known)) if *known == dtype);
        let number = self.names.types.0.iter().position(is_it)? as u32;
        // SAFETY: the number is one that the host gave a tensor. Any thread may ask for the search tables.
        unsafe {
            let quantizer = (*(self.call.get_type_traits)(number)).from_float?;
            (self.call.quantize_init)(number);
            Some(quantizer)
        }
    }
}
