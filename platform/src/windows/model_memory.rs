//! The memory and the files that a host keeps a model's weights in.

use std::mem::MaybeUninit;
use windows_sys::Win32::System::Memory::{MEM_MAPPED, MEMORY_BASIC_INFORMATION, VirtualQuery, VirtualUnlock};

/// Does nothing: large pages need a privilege here, and cannot be asked for once memory is allocated.
pub fn prefer_large_pages(_start: *mut u8, _len: usize) {}

/// Bytes of a mapped file, whose pages can leave the process and come back the same.
pub struct Mapped<'a>(&'a [u8]);

impl<'a> Mapped<'a> {
    /// `None` for any other memory.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let mut region = MaybeUninit::<MEMORY_BASIC_INFORMATION>::zeroed();
        // SAFETY: the call only describes the address, and all zeros are a valid description.
        let region = unsafe {
            VirtualQuery(bytes.as_ptr().cast(), region.as_mut_ptr(), size_of_val(&region));
            region.assume_init()
        };
        (region.Type == MEM_MAPPED).then_some(Self(bytes))
    }

    /// Takes the pages of some of the bytes out of the process. The system's cache of the file keeps them while it has room.
    pub fn give_back(&self, part: &[u8]) {
        if self.0.as_ptr_range().contains(&part.as_ptr()) {
            // SAFETY: unlocking pages that are not locked takes them out of the working set, and changes no byte.
            unsafe { VirtualUnlock(part.as_ptr().cast(), part.len()) };
        }
    }
}

/// Always 0: a process has no cheap way to list its own files here.
pub fn open_bytes(_magic: [u8; 4]) -> usize {
    0
}
