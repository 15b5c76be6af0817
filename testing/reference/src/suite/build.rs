//! Shorthand for writing cases.

use crate::{Case, DType, Operand, Values};

/// A contiguous tensor. Axes that are left out have one element.
pub fn tensor<const N: usize>(dtype: DType, ne: [usize; N]) -> Operand {
    Operand::contiguous(dtype, std::array::from_fn(|axis| ne.get(axis).copied().unwrap_or(1)))
}

pub fn floats<const N: usize>(ne: [usize; N]) -> Operand {
    tensor(DType::F32, ne)
}

pub fn halves<const N: usize>(ne: [usize; N]) -> Operand {
    tensor(DType::F16, ne)
}

pub fn ints<const N: usize>(ne: [usize; N]) -> Operand {
    tensor(DType::I32, ne)
}

/// The types that a model's weights can have.
pub fn weight_types() -> impl Iterator<Item = DType> {
    let other = |dtype: DType| dtype.is_integer() || matches!(dtype, DType::F64 | DType::Q8_1 | DType::Q8_K);
    DType::ALL.iter().copied().filter(move |&dtype| !other(dtype))
}

/// The quantised weight types that an operator can write. The rest need an importance matrix, or a long search.
pub fn writable_types() -> impl Iterator<Item = DType> {
    use DType::{IQ1_M, IQ1_S, IQ2_S, IQ2_XS, IQ2_XXS, IQ3_S, IQ3_XXS};
    let unwritable = [IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S];
    weight_types().filter(move |dtype| dtype.is_quantized() && !unwritable.contains(dtype))
}

/// The least length of whole blocks that is `len` or more.
pub fn whole_blocks(dtype: DType, len: usize) -> usize {
    len.next_multiple_of(dtype.block_len())
}

impl Operand {
    /// The same shape as a corner of a larger tensor, so that there are gaps along every axis but the first.
    pub(super) fn gapped(self) -> Self {
        let [ne0, ne1, ne2, ne3] = self.ne;
        Self { ne: self.ne, ..Self::contiguous(self.dtype, [ne0 + 3 * self.dtype.block_len(), ne1 + 1, ne2 + 1, ne3]) }
    }

    /// The same shape with a gap after each row, and no other.
    pub(super) fn padded(self) -> Self {
        let [ne0, ne1, ne2, ne3] = self.ne;
        Self { ne: self.ne, ..Self::contiguous(self.dtype, [ne0 + 3 * self.dtype.block_len(), ne1, ne2, ne3]) }
    }

    /// The same shape, stored with its axes in this order, fastest first.
    pub(super) fn stored_as(mut self, order: [usize; 4]) -> Self {
        let packed = Self::contiguous(self.dtype, order.map(|axis| self.ne[axis]));
        order.into_iter().zip(packed.nb).for_each(|(axis, stride)| self.nb[axis] = stride);
        self
    }

    /// Stored with axes 1 and 2 exchanged, as heads and tokens are in attention.
    pub(super) fn permuted(self) -> Self {
        self.stored_as([0, 2, 1, 3])
    }

    pub(super) fn transposed(self) -> Self {
        self.stored_as([1, 0, 2, 3])
    }
}

/// A case whose result's shape is yet to be worked out.
#[derive(Clone)]
pub struct Draft(Case);

/// Starts a case. Unless told otherwise, its result is contiguous, and has source 0's type and shape or the shape
/// that the operator's rule gives.
pub fn op<const N: usize>(name: &str, sources: [Operand; N]) -> Draft {
    let dst = sources.first().map_or(floats([1]), |first| Operand::contiguous(first.dtype, first.ne));
    sources
        .into_iter()
        .enumerate()
        .fold(Draft(Case::new(name, dst)), |draft, (index, source)| draft.with(index, source))
}

impl Draft {
    pub fn op(&self) -> &str {
        &self.0.op
    }

    pub fn with(mut self, index: usize, source: impl Into<Option<Operand>>) -> Self {
        self.0.src[index] = source.into();
        self
    }

    /// Sets parameters from `first` on.
    pub fn ints<const N: usize>(mut self, first: usize, values: [i32; N]) -> Self {
        self.0.params[first..first + N].copy_from_slice(&values);
        self
    }

    pub fn counts<const N: usize>(self, first: usize, values: [usize; N]) -> Self {
        self.ints(first, values.map(|value| value as i32))
    }

    pub fn floats<const N: usize>(self, first: usize, values: [f32; N]) -> Self {
        self.ints(first, values.map(|value| value.to_bits() as i32))
    }

    pub fn result(mut self, dst: Operand) -> Self {
        self.0.dst = dst;
        self
    }

    pub fn result_type(self, dtype: DType) -> Self {
        let ne = self.0.dst.ne;
        self.result(Operand::contiguous(dtype, ne))
    }

    pub fn in_place(mut self) -> Self {
        self.0.in_place = true;
        self
    }

    pub fn extreme(mut self) -> Self {
        self.0.values = Values::Extreme;
        self
    }

    /// A mistake is left in the case, for [`Case::validate`] to report.
    pub fn finish(self) -> Case {
        let mut case = self.0;
        // A stride along an axis of one element means nothing, and must not tell two cases apart.
        for source in case.src.iter_mut().flatten().filter(|source| source.is_contiguous()) {
            *source = Operand::contiguous(source.dtype, source.ne);
        }
        if let Some(target) = case.overwrites() {
            case.dst = case.source(target);
        } else if let Some(ne) = (case.operator().shape)(&case).ok().filter(|&ne| ne != case.dst.ne) {
            case.dst = Operand::contiguous(case.dst.dtype, ne);
        }
        case
    }
}
