//! The right to write some elements of a tensor.

use super::{At, Tensor, merge_axes, part, reshaped, swapped};
use crate::error::{Error, Result, require};
use bytemuck::Pod;
use ggml_fat_formats::DType;
use ggml_fat_formats::float::{f32_to_bf16, f32_to_f16};
use std::array::from_fn;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32};

/// A box of a tensor's elements that nothing else writes. Coordinates are the whole tensor's.
pub struct Output<'a> {
    tensor: Tensor<'a>,
    start: At,
    end: At,
    in_place: bool,
}

impl<'a> Deref for Output<'a> {
    type Target = Tensor<'a>;

    #[inline]
    fn deref(&self) -> &Tensor<'a> {
        &self.tensor
    }
}

impl<'a> Output<'a> {
    /// All of a tensor.
    ///
    /// # Safety
    /// Its memory must be writable. While the output lives, nothing else may write its elements, nor read them unless
    /// it is `in_place`.
    #[inline]
    pub unsafe fn new(tensor: Tensor<'a>, in_place: bool) -> Self {
        Self { tensor, start: [0; 4], end: tensor.ne, in_place }
    }

    /// A contiguous tensor at the start of some memory.
    #[inline]
    pub fn over(memory: &'a mut [f32], dtype: DType, ne: At) -> Result<Self> {
        let nb = Tensor::packed_strides(dtype, ne);
        // SAFETY: the memory is borrowed for as long as the view lives, and the view's extent is checked before any
        // use.
        let tensor = unsafe { Tensor::new(memory.as_mut_ptr().cast(), dtype, ne.map(|len| len as i64), nb) }?;
        require(tensor.extent() <= size_of_val(memory), "enough memory")?;
        Ok(Self { tensor, start: [0; 4], end: ne, in_place: false })
    }

    /// The coordinates of the box's first element.
    #[inline]
    pub fn start(&self) -> At {
        self.start
    }

    /// The size of the box.
    #[inline]
    pub fn size(&self) -> At {
        from_fn(|axis| self.end[axis] - self.start[axis])
    }

    /// Whether a source may share its memory.
    #[inline]
    pub fn is_in_place(&self) -> bool {
        self.in_place
    }

    /// The same, knowing whether what is read meanwhile overlaps it.
    ///
    /// # Safety
    /// Unless `in_place`, nothing may read its elements while the output lives.
    #[inline]
    pub unsafe fn knowing(self, in_place: bool) -> Self {
        Self { in_place, ..self }
    }

    /// The same output, for a while.
    #[inline]
    pub fn reborrow(&mut self) -> Output<'_> {
        Output { ..*self }
    }

    /// Ends the writing.
    #[inline]
    pub fn finish(self) -> Tensor<'a> {
        self.tensor
    }

    /// For threads that divide it among themselves.
    #[inline]
    pub fn share(self) -> Shared<'a> {
        assert!(self.is_whole(), "sharing a part of a tensor");
        Shared(self.tensor, self.in_place)
    }

    #[inline]
    fn is_whole(&self) -> bool {
        self.size() == self.tensor.ne
    }

    /// All of another view of the same elements.
    #[inline]
    fn seen_as(self, tensor: Tensor<'a>) -> Self {
        Self { tensor, start: [0; 4], end: tensor.ne, ..self }
    }

    /// A part of the box, as a tensor of its own.
    pub fn part(self, at: At, ne: At) -> Result<Self> {
        let inside = (0..4).all(|axis| self.start[axis] <= at[axis] && at[axis] + ne[axis] <= self.end[axis]);
        require(inside, "a part that lies inside its tensor")?;
        let tensor = part(&self, at, ne)?;
        Ok(self.seen_as(tensor))
    }

    /// The same elements with two axes exchanged.
    #[inline]
    pub fn swapped(mut self, a: usize, b: usize) -> Self {
        self.tensor = swapped(&self, a, b);
        self.start.swap(a, b);
        self.end.swap(a, b);
        self
    }

    /// The same elements in another shape. They must be contiguous.
    #[inline]
    pub fn reshaped(self, ne: At) -> Result<Self> {
        let tensor = reshaped(&self, ne).filter(|_| self.is_whole()).ok_or(Error::Internal)?;
        Ok(self.seen_as(tensor))
    }

    /// The same elements with [longer rows](merge_axes).
    #[inline]
    pub fn merged(self, others: &mut [Tensor]) -> Self {
        assert!(self.is_whole(), "reshaping a part of a tensor");
        let mut tensor = self.tensor;
        merge_axes(&mut tensor, others);
        self.seen_as(tensor)
    }

    /// The same bits as another type of the same size.
    pub fn retyped(mut self, dtype: DType) -> Self {
        assert_eq!([dtype.block_len(), dtype.block_bytes()], [self.dtype.block_len(), self.dtype.block_bytes()]);
        self.tensor.dtype = dtype;
        self
    }

    /// Views of a contiguous output's memory that follow each other, each as its offset, type, size and strides.
    pub fn views<const N: usize>(self, views: [(usize, DType, At, At); N]) -> Result<[Self; N]> {
        require(self.is_whole() && self.is_contiguous(), "a contiguous result")?;
        let (mut tensors, mut end) = ([Tensor::EMPTY; N], 0);
        for (tensor, (offset, dtype, ne, nb)) in tensors.iter_mut().zip(views) {
            *tensor = self.view(offset, dtype, ne, nb)?;
            require(std::mem::replace(&mut end, offset + tensor.extent()) <= offset, "views that do not overlap")?;
        }
        Ok(tensors.map(|tensor| Self { ..self }.seen_as(tensor)))
    }

    /// Panics unless the box has `len` elements from `at` on: along a row, or along whole rows that are adjacent.
    #[inline]
    fn own(&self, at: At, len: usize) {
        let (Self { start, end, .. }, width) = (self, self.ne[0]);
        let starts_inside = (0..4).all(|axis| start[axis] <= at[axis] && at[axis] < end[axis]);
        let has_rows = || end[0] - start[0] == width && self.nb[1] == self.dtype.row_bytes(width);
        let ends_inside = || len <= end[0] - at[0] || (has_rows() && len <= (end[1] - at[1]) * width - at[0]);
        assert!(len == 0 || (starts_inside && ends_inside()), "a write outside the task's part of a tensor");
    }

    /// The place and the size of `len` adjacent elements of the box.
    #[inline]
    fn run(&self, at: At, len: usize) -> (*mut u8, usize) {
        self.own(at, len);
        assert!(len <= self.dtype.block_len() || self.has_packed_rows(), "a run of elements that lie apart");
        let size = self.dtype.row_bytes(len);
        (self.checked(self.offset(at), size), size)
    }

    /// Lends the bytes of `len` adjacent elements, even in place.
    ///
    /// # Safety
    /// While the slice lives, no source may be read where it overlaps them.
    #[inline]
    pub unsafe fn overwrite(&mut self, at: At, len: usize) -> &mut [u8] {
        let (place, size) = self.run(at, len);
        // SAFETY: the bytes are in the box, which is borrowed, and the caller answers for the sources.
        unsafe { std::slice::from_raw_parts_mut(place, size) }
    }

    /// Lends the bytes of `len` adjacent elements.
    #[inline]
    pub fn bytes_mut(&mut self, at: At, len: usize) -> Result<&mut [u8]> {
        require(!self.in_place, "a result apart from its sources")?;
        // SAFETY: no source overlaps the output.
        Ok(unsafe { self.overwrite(at, len) })
    }

    /// Lends `len` elements, if they are adjacent, aligned `f32`s and the output is not in place.
    #[inline]
    pub fn floats_mut(&mut self, at: At, len: usize) -> Option<&mut [f32]> {
        let direct = self.dtype == DType::F32 && self.has_packed_rows();
        direct.then(|| bytemuck::try_cast_slice_mut(self.bytes_mut(at, len).ok()?).ok())?
    }

    /// Moves `count` runs of `len` adjacent elements, which follow each other along an `axis`, from a tensor of the
    /// same type. A run has `size` bytes. This is inlined so that a constant size needs no calls.
    #[inline(always)]
    pub fn copy_runs(&mut self, at: At, (from, source): (&Tensor, At), [axis, count, len, size]: [usize; 4]) {
        let (mut last, to, from) = (at, self.tensor, *from);
        last[axis] += count.saturating_sub(1) * if axis == 0 { len } else { 1 };
        assert!([at, last].into_iter().all(|at| count == 0 || self.run(at, len).1 == size));
        let (target, source) = (to.offset(at), from.offset(source));
        for i in 0..count {
            let (to, from) =
                (to.checked(target + i * to.nb[axis], size), from.checked(source + i * from.nb[axis], size));
            // SAFETY: both runs are inside their tensors, and the one that is written lies between two in the box.
            unsafe { to.copy_from(from, size) }
        }
    }

    /// Takes the bytes of another tensor. Both must be contiguous, and they may overlap.
    pub fn fill_from(&mut self, from: &Tensor) {
        assert!(self.is_whole() && self.is_contiguous() && self.extent() == from.extent());
        // SAFETY: both ranges are their tensors' extents, and this one has no gaps.
        unsafe { self.checked(0, self.extent()).copy_from(from.checked(0, from.extent()), from.extent()) }
    }

    /// Writes the bits of an element, or of a few adjacent ones.
    #[inline]
    pub fn set<T: Pod>(&mut self, at: At, value: T) {
        let (place, size) = self.run(at, size_of::<T>().div_ceil(self.dtype.block_bytes()));
        assert!(size == size_of::<T>(), "a value that is not whole elements");
        // SAFETY: the place is in the box.
        unsafe { place.cast::<T>().write_unaligned(value) }
    }

    /// Writes the bits of elements along a row.
    #[inline]
    pub fn set_run<T: Pod>(&mut self, at @ [first, i1, i2, i3]: At, values: &[T]) {
        if self.has_packed_rows() {
            let (place, size) = self.run(at, values.len());
            assert!(size == size_of_val(values), "values that are not the elements");
            // SAFETY: the place is in the box, and the two may overlap.
            return unsafe { place.copy_from(values.as_ptr().cast(), size) };
        }
        (first..).zip(values).for_each(|(i0, &value)| self.set([i0, i1, i2, i3], value));
    }

    /// Writes an element of any type that is not quantised.
    #[inline]
    pub fn set_f32(&mut self, at: At, value: f32) {
        match self.dtype {
            DType::F32 => self.set(at, value),
            DType::F16 => self.set(at, f32_to_f16(value)),
            DType::BF16 => self.set(at, f32_to_bf16(value)),
            // SAFETY: nothing is read before the borrow ends.
            other => other.quantize(&[value], unsafe { self.overwrite(at, 1) }),
        }
    }
}

/// An output that several threads write, by some rule of their own.
#[derive(Clone, Copy)]
pub struct Shared<'a>(Tensor<'a>, bool);

impl<'a> Deref for Shared<'a> {
    type Target = Tensor<'a>;

    #[inline]
    fn deref(&self) -> &Tensor<'a> {
        &self.0
    }
}

impl<'a> Shared<'a> {
    /// The box of some `size` at `start`, as far as the tensor has it.
    ///
    /// # Safety
    /// While it lives, no other thread and no other box may reach its elements.
    #[inline]
    pub unsafe fn claim(&self, start: At, size: At) -> Output<'a> {
        let end: At = from_fn(|axis| start[axis].saturating_add(size[axis]).min(self.ne[axis]));
        Output { tensor: self.0, start: from_fn(|axis| start[axis].min(end[axis])), end, in_place: self.1 }
    }

    /// A contiguous tensor at the start of this one's memory, which must be contiguous too.
    #[inline]
    pub fn start_as(&self, dtype: DType, ne: At) -> Result<Self> {
        require(self.is_contiguous(), "contiguous memory")?;
        Ok(Self(self.view(0, dtype, ne, Tensor::packed_strides(dtype, ne))?, self.1))
    }

    /// Lends `len` floats of a row. The tensor must have adjacent, aligned `f32`s.
    ///
    /// # Safety
    /// While the slice lives, nothing else may reach its elements.
    #[inline]
    pub unsafe fn claim_floats(&self, at: At, len: usize) -> &'a mut [f32] {
        // SAFETY: the range is inside the tensor, and the caller has it to itself.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.checked(self.offset(at), 4 * len), 4 * len) };
        bytemuck::cast_slice_mut(bytes)
    }

    /// Whether [`store`](Self::store) can write any element.
    pub fn has_atomic_elements(&self) -> bool {
        let size = self.dtype.block_bytes();
        matches!(size, 1 | 2 | 4) && self.nb.iter().chain([&self.address()]).all(|bytes| bytes.is_multiple_of(size))
    }

    /// Writes an element that other tasks may store too. One of the values stays, whole.
    ///
    /// # Safety
    /// An element must start at `offset`, and meanwhile other threads may only store it.
    #[inline(always)]
    pub unsafe fn store(&self, offset: usize, value: &[u8]) {
        let place = self.checked(offset, value.len());
        assert!(place.addr() & (value.len() - 1) == 0, "an element that is not aligned");
        // SAFETY: the place is inside the extent and aligned, and tasks that share it only store it.
        unsafe {
            match *value {
                [a] => AtomicU8::from_ptr(place).store(a, Relaxed),
                [a, b] => AtomicU16::from_ptr(place.cast::<()>().cast()).store(u16::from_ne_bytes([a, b]), Relaxed),
                _ => AtomicU32::from_ptr(place.cast::<()>().cast()).store(bytemuck::pod_read_unaligned(value), Relaxed),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    #[test]
    fn a_box_takes_writes_to_its_own_elements_and_to_no_others() {
        let mut memory = [0.0; 32];
        let shared = Output::over(&mut memory, DType::F32, [4, 4, 2, 1]).unwrap().share();
        let takes = |size: At, at: At, len: usize| {
            // SAFETY: there is one box at a time.
            let mut output = unsafe { shared.claim([0, 1, 0, 0], size) };
            catch_unwind(AssertUnwindSafe(|| output.floats_mut(at, len).unwrap().fill(1.0))).is_ok()
        };
        let (rows, corner) = ([4, 2, 1, 1], [2, 2, 1, 1]);
        assert!(takes(rows, [0, 1, 0, 0], 8) && takes(rows, [3, 1, 0, 0], 5) && takes(corner, [0, 2, 0, 0], 2));
        assert!(!takes(rows, [0, 1, 0, 0], 9) && !takes(rows, [3, 0, 0, 0], 1) && !takes(rows, [0, 1, 1, 0], 1));
        assert!(!takes(corner, [0, 1, 0, 0], 3) && !takes(corner, [2, 1, 0, 0], 1));
        assert_eq!(memory.iter().map(|&value| value as u32).rev().fold(0, |bits, bit| bits << 1 | bit), 0xff0);
    }
}
