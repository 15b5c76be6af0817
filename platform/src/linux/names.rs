//! What libraries and programs are called.

/// What a shared library's file name starts with.
pub const LIBRARY_PREFIX: &str = "lib";
/// What a shared library's file name ends with, unless a version follows.
pub const LIBRARY_SUFFIX: &str = ".so";

/// The file name of the shared library `name`: `ggml-base` gives `libggml-base.so`.
pub fn library(name: &str) -> String {
    format!("{LIBRARY_PREFIX}{name}{LIBRARY_SUFFIX}")
}

/// The name that [`library`] makes `file` from, if there is one.
pub fn library_name(file: &str) -> Option<&str> {
    file.strip_prefix(LIBRARY_PREFIX)?.strip_suffix(LIBRARY_SUFFIX)
}
