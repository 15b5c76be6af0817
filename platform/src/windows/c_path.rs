//! Paths as C functions take and give them: in UTF-8, as ggml's do.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

/// The path as a C string, unless none can hold it.
pub fn encode(path: &Path) -> Option<CString> {
    CString::new(path.to_str()?).ok()
}

/// What makes a C function that may read its argument in any code page open the library at `path`, which is loaded.
/// The system knows such a library by its file's name alone.
pub fn of_loaded_library(path: &Path) -> Option<CString> {
    let is_plain = path.as_os_str().is_ascii() && path.as_os_str().len() < 260;
    encode(if is_plain { path } else { path.file_name()?.as_ref() })
}

/// The path that a C string holds.
pub fn decode(text: &CStr) -> PathBuf {
    text.to_string_lossy().into_owned().into()
}
