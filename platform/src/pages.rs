//! Memory that is mapped directly, so that an overrun faults.

use crate::system::mapping::{self, page};
use std::{io, slice};

/// Zeroed pages between two that fault.
pub struct Pages {
    start: *mut u8,
    len: usize,
}

impl Pages {
    /// At least `len` bytes.
    pub fn new(len: usize) -> io::Result<Self> {
        let len = len.next_multiple_of(page());
        let pages = Self { start: mapping::reserve(len + 2 * page())?.wrapping_add(page()), len };
        // SAFETY: only the inside of the reservation is opened up.
        unsafe { mapping::open(pages.start, len) }.map(|()| pages)
    }

    /// The first byte, for C to read and write while no slice is borrowed.
    pub fn pointer(&self) -> *mut u8 {
        self.start
    }

    /// Every byte.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped and initialised for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    /// Every byte, to write.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is unique.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped.
        unsafe { mapping::release(self.start.sub(page()), self.len + 2 * page()) };
    }
}
