//! What [`pages`](crate::pages) needs of the system.

use std::{io, ptr};

pub fn page() -> usize {
    // SAFETY: the call only reads.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Addresses that fault.
pub fn reserve(len: usize) -> io::Result<*mut u8> {
    // SAFETY: the kernel chooses the address.
    let start =
        unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0) };
    if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start.cast()) }
}

/// # Safety
/// The range is whole pages of a reservation.
pub unsafe fn open(start: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    let fails = unsafe { libc::mprotect(start.cast(), len, libc::PROT_READ | libc::PROT_WRITE) } != 0;
    if fails { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// The range is a whole reservation, which is not used again.
pub unsafe fn release(start: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.cast(), len) };
}
