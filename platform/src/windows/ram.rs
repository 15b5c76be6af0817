//! The machine's memory.

use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// All of it, in bytes.
pub fn total() -> usize {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the answer is writable, and has its size.
    unsafe { GlobalMemoryStatusEx(&raw mut status) };
    status.ullTotalPhys as usize
}
