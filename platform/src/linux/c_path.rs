//! Paths as C functions take and give them.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The path as a C string, unless none can hold it.
pub fn encode(path: &Path) -> Option<CString> {
    CString::new(path.as_os_str().as_bytes()).ok()
}

/// What makes a C function open the library at `path`, which is loaded.
pub fn of_loaded_library(path: &Path) -> Option<CString> {
    encode(path)
}

/// The path that a C string holds.
pub fn decode(text: &CStr) -> PathBuf {
    OsStr::from_bytes(text.to_bytes()).into()
}
