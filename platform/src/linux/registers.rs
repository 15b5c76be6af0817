//! Registers that a process must ask for before it uses them.

use std::io;

/// Asks the system to save the AMX tiles of every thread of this process. It refuses if a thread has a signal stack too
/// small to hold them.
pub fn request_matrices() -> io::Result<()> {
    const REQUEST_PERMISSION: libc::c_long = 0x1023;
    const TILE_DATA: libc::c_long = 18;
    // SAFETY: the request takes no pointer.
    match unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
