//! Telling the user something once, from libraries that share no memory.

use super::wide;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::ptr;
use windows_sys::Win32::Foundation::{CloseHandle, ERROR_ALREADY_EXISTS, GetLastError};
use windows_sys::Win32::System::Threading::CreateEventW;

/// Writes a line to standard error, unless any variant in this process has already written the same one.
///
/// A host opens and closes each variant in turn, so they share no memory. The first to speak leaves a named event
/// open, which the others find.
pub fn once(text: &str) {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    let mark = wide::text(format!(r"Local\ggml-fat-said-{}-{hash:016x}", std::process::id())).unwrap_or(vec![0]);
    // SAFETY: the name is terminated, and the handle is ours.
    unsafe {
        let event = CreateEventW(ptr::null(), 0, 0, mark.as_ptr());
        if !event.is_null() && GetLastError() == ERROR_ALREADY_EXISTS {
            CloseHandle(event);
            return;
        }
    }
    // A process with no standard error cannot be told.
    let _ = std::io::stderr().write_all(format!("ggml-fat: {text}\n").as_bytes());
}
