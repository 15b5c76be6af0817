//! A view of memory, and reading it.

use crate::error::{Error, Result, require};
use bytemuck::Pod;
use ggml_fat_formats::DType;
use ggml_fat_formats::float::{bf16_to_f32, f16_to_f32};
use std::ffi::c_void;
use std::marker::PhantomData;

/// Coordinates, or sizes, along the four axes.
pub type At = [usize; 4];

/// What the host keeps in the memory that a view is of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// Anything: activations, or a cache whose hidden cells may hold any bits.
    #[default]
    Data,
    /// Weights, which a product may round.
    Weights,
    /// Weights in [packed](crate::Packer) strips. The view is of whole ones, and only a product can read it.
    Packed,
}

/// A view of up to four dimensions, laid out as in ggml.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tensor<'a> {
    data: *mut u8,
    /// The bytes from `data` to the end of the last element.
    extent: usize,
    /// The element type.
    pub dtype: DType,
    /// What the memory holds.
    pub storage: Storage,
    /// Elements along each dimension, fastest first.
    pub ne: [usize; 4],
    /// Bytes between neighbours along each dimension; for a quantised type, `nb[0]` is between blocks.
    pub nb: [usize; 4],
    /// The host's own handle for the tensor, which custom operators pass back to it; else null.
    pub origin: *mut c_void,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: a view is an address and a shape; it only reads.
unsafe impl Send for Tensor<'_> {}
// SAFETY: as above.
unsafe impl Sync for Tensor<'_> {}

impl Tensor<'_> {
    /// A view of nothing.
    pub const EMPTY: Self = Self {
        data: std::ptr::null_mut(),
        extent: 0,
        dtype: DType::F32,
        storage: Storage::Data,
        ne: [0; 4],
        nb: [0; 4],
        origin: std::ptr::null_mut(),
        memory: PhantomData,
    };

    /// Makes a view, and refuses a shape that is negative, splits a block or overflows.
    ///
    /// # Safety
    /// Unless `data` is null, whenever the view is part of a node being computed, the [`extent`](Self::extent) bytes
    /// at `data` must be valid (and writable, if the node writes them), and nothing else may write them.
    #[inline]
    pub unsafe fn new(data: *mut c_void, dtype: DType, ne: [i64; 4], nb: [usize; 4]) -> Result<Self> {
        require((ne[0] | ne[1] | ne[2] | ne[3]) >= 0, "sizes that are not negative")?;
        let ne = [ne[0] as usize, ne[1] as usize, ne[2] as usize, ne[3] as usize];
        let extent = extent(dtype, ne, nb)?;
        Ok(Self { data: data.cast(), extent, dtype, ne, nb, ..Self::EMPTY })
    }

    /// The same view, of memory that holds this.
    #[inline]
    pub fn stored_as(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// The bytes from the first element to the end of the last.
    #[inline]
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.ne[0] * self.rows()
    }

    /// Whether there is no element.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.extent == 0
    }

    /// The number of rows, over the three outer dimensions.
    #[inline]
    pub fn rows(&self) -> usize {
        self.ne[1] * self.ne[2] * self.ne[3]
    }

    /// The address of the first element.
    #[inline]
    pub fn address(&self) -> usize {
        self.data as usize
    }

    /// The strides of a tensor with no gaps.
    pub fn packed_strides(dtype: DType, ne: [usize; 4]) -> [usize; 4] {
        let row = dtype.row_bytes(ne[0]);
        [dtype.block_bytes(), row, row.saturating_mul(ne[1]), row.saturating_mul(ne[1]).saturating_mul(ne[2])]
    }

    /// Another view of the same memory, starting `offset` bytes in. It must lie within this one.
    pub fn view(&self, offset: usize, dtype: DType, ne: [usize; 4], nb: [usize; 4]) -> Result<Self> {
        let extent = extent(dtype, ne, nb)?;
        require(
            offset.checked_add(extent).is_some_and(|end| end <= self.extent),
            "a view that lies inside its tensor",
        )?;
        let data = if self.data.is_null() { self.data } else { self.data.wrapping_add(offset) };
        Ok(Self { data, extent, dtype, storage: self.storage, ne, nb, ..Self::EMPTY })
    }
}

impl<'a> Tensor<'a> {
    /// The same view, for as long as the caller says.
    ///
    /// # Safety
    /// The memory must stay valid while the view is used.
    #[inline]
    pub(crate) unsafe fn unbound(&self) -> Tensor<'static> {
        let Self { data, extent, dtype, storage, ne, nb, origin, .. } = *self;
        Tensor { data, extent, dtype, storage, ne, nb, origin, memory: PhantomData }
    }

    /// Whether a row's elements are adjacent.
    #[inline]
    pub(crate) fn has_packed_rows(&self) -> bool {
        self.nb[0] == self.dtype.block_bytes() || self.ne[0] <= self.dtype.block_len()
    }

    /// Whether all elements are adjacent and in order.
    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        let packed = Self::packed_strides(self.dtype, self.ne);
        self.has_packed_rows() && (1..4).all(|axis| self.ne[axis] <= 1 || self.nb[axis] == packed[axis])
    }

    /// Whether it is contiguous, aligned `f32`s.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.dtype == DType::F32 && self.is_contiguous() && self.address().is_multiple_of(4)
    }

    /// Whether the two views' extents share a byte. A view with no data shares none.
    #[inline]
    pub(crate) fn overlaps(&self, other: &Tensor) -> bool {
        let (start, other_start) = (self.address(), other.address());
        start.max(other_start) < (start + self.extent).min(other_start + other.extent) && start.min(other_start) != 0
    }

    /// Whether the other view's extent lies within this one's.
    #[inline]
    pub(crate) fn contains(&self, other: &Tensor) -> bool {
        self.address() <= other.address() && other.address() + other.extent <= self.address() + self.extent
    }

    /// Whether the two views are the same elements in the same places.
    #[inline]
    pub(crate) fn coincides(&self, other: &Tensor) -> bool {
        (self.data, self.dtype, self.ne) == (other.data, other.dtype, other.ne)
            && (0..4).all(|axis| self.ne[axis] <= 1 || self.nb[axis] == other.nb[axis])
    }

    /// Whether each stride clears all that the shorter ones span, so that no two elements share a byte.
    pub(crate) fn has_distinct_elements(&self) -> bool {
        let counts = [self.dtype.blocks(self.ne[0]), self.ne[1], self.ne[2], self.ne[3]];
        let mut axes = [0, 1, 2, 3].map(|axis| (self.nb[axis], counts[axis]));
        axes.sort_unstable();
        let mut axes = axes.into_iter().filter(|&(_, count)| count > 1);
        let grow = |span, (stride, count): (usize, usize)| (stride >= span).then(|| span + stride * (count - 1));
        axes.try_fold(self.dtype.block_bytes(), grow).is_some()
    }

    /// The coordinates of the first element of row number `row`.
    #[inline]
    pub(crate) fn row_start(&self, row: usize) -> [usize; 4] {
        if row < self.ne[1] {
            return [0, row, 0, 0];
        }
        let plane = row / self.ne[1];
        [0, row % self.ne[1], plane % self.ne[2], plane / self.ne[2]]
    }

    /// The byte offset of an element, or of its block.
    #[inline]
    pub(crate) fn offset(&self, at: [usize; 4]) -> usize {
        self.dtype.blocks(at[0]) * self.nb[0] + at[1] * self.nb[1] + at[2] * self.nb[2] + at[3] * self.nb[3]
    }

    #[inline]
    pub(super) fn checked(&self, offset: usize, len: usize) -> *mut u8 {
        if len == 0 {
            return std::ptr::dangling_mut::<u64>().cast();
        }
        assert!(
            offset <= self.extent && len <= self.extent - offset && !self.data.is_null(),
            "access outside a tensor"
        );
        self.data.wrapping_add(offset)
    }

    /// Borrows `len` bytes from `offset` on.
    #[inline]
    pub(crate) fn bytes(&self, offset: usize, len: usize) -> &'a [u8] {
        // SAFETY: the range is inside the extent, which the constructor's caller vouched for.
        unsafe { std::slice::from_raw_parts(self.checked(offset, len), len) }
    }

    /// Asks for a row. Those of one head of a cache are too far apart for the CPU to guess.
    #[inline]
    pub(crate) fn fetch_row(&self, at: At) {
        if self.has_packed_rows() {
            ggml_fat_kernels::attention::fetch(self.bytes(self.offset(at), self.dtype.row_bytes(self.ne[0])));
        }
    }

    /// Asks the caches for `len` bytes from `offset` on. They may lie anywhere, and other tasks may be writing them.
    #[inline]
    pub(crate) fn prefetch(&self, offset: usize, len: usize) {
        // SAFETY: the address is not null, and an empty slice borrows nothing.
        let start = unsafe { std::slice::from_raw_parts(self.checked(0, 1), 0) };
        for line in (0..len).step_by(64) {
            ggml_fat_kernels::prefetch_far(start, offset + line);
        }
    }

    /// Borrows `len` elements of a row, if they are adjacent, aligned `f32`s.
    #[inline]
    pub(crate) fn floats(&self, at: [usize; 4], len: usize) -> Option<&'a [f32]> {
        let direct = self.dtype == DType::F32 && self.has_packed_rows();
        direct.then(|| bytemuck::try_cast_slice(self.bytes(self.offset(at), 4 * len)).ok())?
    }

    /// Reads an element's bits as a `T`.
    #[inline]
    pub(crate) fn get<T: Pod>(&self, at: [usize; 4]) -> T {
        bytemuck::pod_read_unaligned(self.bytes(self.offset(at), size_of::<T>()))
    }

    /// Reads an element of any type that is not quantised.
    #[inline]
    pub(crate) fn get_f32(&self, at: [usize; 4]) -> f32 {
        match self.dtype {
            DType::F32 => self.get(at),
            DType::F16 => f16_to_f32(self.get(at)),
            DType::BF16 => bf16_to_f32(self.get(at)),
            other => {
                let mut value = [0.0];
                other.dequantize(self.bytes(self.offset(at), other.block_bytes()), &mut value);
                value[0]
            }
        }
    }

    /// Reads an element of an `I32` or `I64` tensor.
    #[inline]
    pub(crate) fn get_integer(&self, at: [usize; 4]) -> i64 {
        if self.dtype == DType::I64 { self.get(at) } else { self.get::<i32>(at).into() }
    }

    /// Reads an element of an `I32` or `I64` tensor as an index into `len` things.
    #[inline]
    pub(crate) fn get_index(&self, at: [usize; 4], len: usize) -> Result<usize> {
        let index = self.get_integer(at);
        usize::try_from(index).ok().filter(|&index| index < len).ok_or(Error::OutOfRange { index, len })
    }
}

#[inline]
fn extent(dtype: DType, ne: [usize; 4], nb: [usize; 4]) -> Result<usize> {
    /// More than any machine addresses, and small enough that sums and small multiples of sizes cannot overflow.
    const LIMIT: usize = 1 << 56;
    require(ne[0] & (dtype.block_len() - 1) == 0, "rows that are whole blocks")?;
    let counts = [dtype.blocks(ne[0]), ne[1], ne[2], ne[3]];
    let (mut extent, mut len) = (dtype.block_bytes(), 1_usize);
    for axis in 0..4 {
        extent = extent.saturating_add(counts[axis].saturating_sub(1).saturating_mul(nb[axis]));
        len = len.saturating_mul(ne[axis].max(1));
    }
    require(extent < LIMIT && len < LIMIT, "a size that fits in memory")?;
    Ok(if ne.contains(&0) { 0 } else { extent })
}
