//! Telling the user something once, from libraries that share no memory.

use std::ffi::{CString, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::ptr;

/// Writes a line to standard error, unless any variant in this process has already written the same one.
///
/// A host opens and closes each variant in turn, so they share no memory. The first to speak leaves a named, empty
/// mapping behind, which the others find in `/proc`.
pub fn once(text: &str) {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let mark = format!("ggml-fat-said-{:016x}", hasher.finish());
    if std::fs::read("/proc/self/maps").is_ok_and(|maps| String::from_utf8_lossy(&maps).contains(&mark)) {
        return;
    }
    let mark = CString::new(mark).unwrap_or_default();
    // SAFETY: the name is a C string, the kernel chooses the address, and the descriptor is ours. The system call
    // is made directly because glibc before 2.27 has no wrapper for it.
    unsafe {
        let file = libc::syscall(libc::SYS_memfd_create, mark.as_ptr(), libc::MFD_CLOEXEC) as c_int;
        if file >= 0 {
            libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0);
            libc::close(file);
        }
    }
    // A process with no standard error cannot be told.
    let _ = std::io::stderr().write_all(format!("ggml-fat: {text}\n").as_bytes());
}
