//! Memory that is mapped directly, so that an overrun faults.

use std::{io, ptr, slice};

/// Zeroed pages between two that fault.
pub struct Pages {
    start: *mut u8,
    len: usize,
}

fn page() -> usize {
    // SAFETY: the call only reads.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Pages {
    /// At least `len` bytes.
    pub fn new(len: usize) -> io::Result<Self> {
        let len = len.next_multiple_of(page());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, and only its inside is opened up.
        unsafe {
            let outer = libc::mmap(ptr::null_mut(), len + 2 * page(), libc::PROT_NONE, flags, -1, 0);
            if outer == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let pages = Self { start: outer.cast::<u8>().add(page()), len };
            if libc::mprotect(pages.start.cast(), len, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(pages)
        }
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
        unsafe { libc::munmap(self.start.sub(page()).cast(), self.len + 2 * page()) };
    }
}
