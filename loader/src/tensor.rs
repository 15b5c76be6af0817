//! Views of a caller's buffers.

use crate::{DType, Error};
use bytemuck::Pod;
use ggml_fat_sys::api;
use std::ffi::c_void;

/// How a tensor of up to four dimensions lies in memory, as in ggml.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The element type.
    pub dtype: DType,
    /// Elements along each dimension, fastest first.
    pub ne: [i64; 4],
    /// Bytes between neighbours along each dimension; for a quantised type, `nb[0]` is between blocks.
    pub nb: [usize; 4],
}

impl Layout {
    /// A layout with no gaps. `shape` has one to four sizes, fastest first: `[columns, rows]` for a matrix.
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self, Error> {
        if !(1..=4).contains(&shape.len()) {
            return Err(Error::Invalid(format!("a shape has one to four sizes, unlike {shape:?}")));
        }
        if !shape[0].is_multiple_of(dtype.block_len()) {
            let (row, block) = (shape[0], dtype.block_len());
            return Err(Error::Invalid(format!("a row of {row} is not whole {dtype} blocks of {block}")));
        }
        let too_large = || Error::Invalid(format!("the shape {shape:?} is too large"));
        let (mut ne, mut nb, mut stride) = ([1; 4], [0; 4], dtype.block_bytes());
        for axis in 0..4 {
            let size = shape.get(axis).copied().unwrap_or(1);
            ne[axis] = size.try_into().map_err(|_| too_large())?;
            nb[axis] = stride;
            stride = stride.checked_mul(if axis == 0 { dtype.blocks(size) } else { size }).ok_or_else(too_large)?;
        }
        Ok(Self { dtype, ne, nb })
    }

    /// The bytes from the first element to the end of the last.
    pub fn bytes(&self) -> Result<usize, Error> {
        let span = || {
            let [columns, rest @ ..] = self.ne.map(|size| usize::try_from(size).ok());
            let counts = [columns?.div_ceil(self.dtype.block_len()), rest[0]?, rest[1]?, rest[2]?];
            if counts.contains(&0) {
                return Some(0);
            }
            let mut steps = counts.iter().zip(self.nb).map(|(count, stride)| (count - 1).checked_mul(stride));
            steps.try_fold(self.dtype.block_bytes(), |end, step| end.checked_add(step?))
        };
        span().ok_or_else(|| Error::Invalid(format!("the shape {:?} is negative or too large", self.ne)))
    }

    pub(crate) fn raw(&self, data: *mut c_void, size: usize) -> api::Tensor {
        api::Tensor { data, size, dtype: self.dtype.number(), ne: self.ne, nb: self.nb }
    }
}

/// A tensor to read.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub(crate) layout: Layout,
    /// `None` stands for the destination's buffer.
    pub(crate) data: Option<&'a [u8]>,
}

impl<'a> Tensor<'a> {
    /// A view of `data`. The call that uses it checks that the buffer is long enough.
    pub fn new<T: Pod>(layout: Layout, data: &'a [T]) -> Self {
        Self { layout, data: Some(bytemuck::cast_slice(data)) }
    }

    /// A view of `data` with no gaps; see [`Layout::contiguous`]. The buffer must be exactly the shape's size.
    pub fn contiguous<T: Pod>(dtype: DType, shape: &[usize], data: &'a [T]) -> Result<Self, Error> {
        let layout = Layout::contiguous(dtype, shape)?;
        match (layout.bytes()?, size_of_val(data)) {
            (need, have) if need == have => Ok(Self::new(layout, data)),
            (need, have) => {
                Err(Error::Invalid(format!("{dtype} {shape:?} takes {need} bytes, but the buffer has {have}")))
            }
        }
    }

    /// A view of the destination's own buffer, for an operator that works in place.
    pub fn destination(layout: Layout) -> Self {
        Self { layout, data: None }
    }

    /// How it lies in memory.
    pub fn layout(&self) -> Layout {
        self.layout
    }
}

/// A tensor to write.
#[derive(Debug)]
pub struct TensorMut<'a> {
    pub(crate) layout: Layout,
    pub(crate) data: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    /// A view of `data`. The call that uses it checks that the buffer is long enough.
    pub fn new<T: Pod>(layout: Layout, data: &'a mut [T]) -> Self {
        Self { layout, data: bytemuck::cast_slice_mut(data) }
    }
}
