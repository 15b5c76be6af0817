//! Equally spaced rows whose bounds are checked once. The optimiser cannot see that a stride keeps within a slice, and
//! its checks would cost more than the work on a short row.

/// `count` rows of `len` elements in `data`, which is a shared or a mutable slice.
#[derive(Clone, Copy)]
pub struct Spaced<D> {
    data: D,
    count: usize,
    stride: usize,
    len: usize,
}

/// Panics unless the last row ends within `available` elements.
#[inline(always)]
fn check(available: usize, [count, len]: [usize; 2], stride: usize) {
    let end = stride.checked_mul(count.saturating_sub(1)).and_then(|last| last.checked_add(len));
    assert!(end.is_some_and(|end| end <= available), "rows outside their slice");
}

impl<'a, E> Spaced<&'a [E]> {
    /// `shape` is the number of rows and their length.
    #[inline(always)]
    pub fn new(data: &'a [E], shape @ [count, len]: [usize; 2], stride: usize) -> Self {
        check(data.len(), shape, stride);
        Self { data, count, stride, len }
    }

    /// One of the rows.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [E] {
        assert!(index < self.count);
        // SAFETY: the last row is inside `data`, and this one starts no later.
        unsafe { self.data.get_unchecked(index * self.stride..index * self.stride + self.len) }
    }
}

impl<'a, E> Spaced<&'a mut [E]> {
    /// The same, to write them.
    #[inline(always)]
    pub fn new_mut(data: &'a mut [E], shape @ [count, len]: [usize; 2], stride: usize) -> Self {
        check(data.len(), shape, stride);
        Self { data, count, stride, len }
    }

    /// One of the rows.
    #[inline(always)]
    pub fn row_mut(&mut self, index: usize) -> &mut [E] {
        assert!(index < self.count);
        // SAFETY: the last row is inside `data`, and this one starts no later.
        unsafe { self.data.get_unchecked_mut(index * self.stride..index * self.stride + self.len) }
    }
}
