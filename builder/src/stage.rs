//! Putting a file in place so that a reader sees the old one or the new one, whole.

use crate::Error;
use ggml_fat_platform::files;
use std::fs;
use std::path::{Path, PathBuf};

/// Copies `from` to `name` in `folder`. A process that has the old file mapped keeps it, and an equal file is left
/// untouched.
pub(crate) fn place(from: &Path, folder: &Path, name: &str) -> Result<PathBuf, Error> {
    write(&fs::read(from).map_err(Error::io("read", from))?, folder, name, 0o755)
}

/// Like [`place`], from memory.
pub(crate) fn write(bytes: &[u8], folder: &Path, name: &str, mode: u32) -> Result<PathBuf, Error> {
    let to = folder.join(name);
    files::update(&to, bytes, mode).map_err(Error::io("write", &to))?;
    Ok(to)
}
