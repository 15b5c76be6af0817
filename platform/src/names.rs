//! What libraries and programs are called.

use crate::target::Target;

/// What a shared library's file name starts with.
pub const LIBRARY_PREFIX: &str = Target::HOST.system.library_prefix();
/// What a shared library's file name ends with, unless a version follows.
pub const LIBRARY_SUFFIX: &str = Target::HOST.system.library_suffix();

/// The file name of the shared library `name`: `ggml-base` gives `libggml-base.so`.
pub fn library(name: &str) -> String {
    Target::HOST.system.library(name)
}

/// The name that [`library`] makes `file` from, if there is one.
pub fn library_name(file: &str) -> Option<&str> {
    Target::HOST.system.library_name(file)
}

/// Like [`library_name`], but a version may follow: `libggml-base.so.0.9` gives `ggml-base`.
pub fn library_stem(file: &str) -> Option<&str> {
    Target::HOST.system.library_stem(file)
}

/// The file name of the program `name`.
pub fn program(name: &str) -> String {
    Target::HOST.system.program(name)
}

/// The variable that lists the folders in which libraries are looked for.
pub const LIBRARY_PATH_VARIABLE: &str = crate::system::LIBRARY_PATH_VARIABLE;
