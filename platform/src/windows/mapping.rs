//! What [`pages`](crate::pages) needs of the system.

use std::{io, ptr};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_NOACCESS, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

pub fn page() -> usize {
    4096
}

/// Addresses that fault.
pub fn reserve(len: usize) -> io::Result<*mut u8> {
    // SAFETY: the system chooses the address.
    let start = unsafe { VirtualAlloc(ptr::null(), len, MEM_RESERVE, PAGE_NOACCESS) };
    if start.is_null() { Err(io::Error::last_os_error()) } else { Ok(start.cast()) }
}

/// # Safety
/// The range is whole pages of a reservation.
pub unsafe fn open(start: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    let fails = len > 0 && unsafe { VirtualAlloc(start.cast(), len, MEM_COMMIT, PAGE_READWRITE) }.is_null();
    if fails { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// The range is a whole reservation, which is not used again.
pub unsafe fn release(start: *mut u8, _len: usize) {
    // SAFETY: the caller's promise.
    unsafe { VirtualFree(start.cast(), 0, MEM_RELEASE) };
}
