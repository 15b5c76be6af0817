//! The machine's memory.

/// All of it, in bytes.
pub fn total() -> usize {
    // SAFETY: these only read.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES).max(0) as usize * libc::sysconf(libc::_SC_PAGE_SIZE).max(0) as usize }
}
