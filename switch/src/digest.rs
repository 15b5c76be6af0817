//! SHA-256 values, as text.

use sha2::{Digest, Sha256};
use std::fs::File;
use std::io;
use std::path::Path;

/// None if the file cannot be read.
pub(crate) fn of_file(file: &Path) -> Option<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(file.is_file().then_some(file)?).ok()?, &mut hasher).ok()?;
    Some(format!("{:x}", hasher.finalize()))
}

/// A short name for a file that stands for `text`.
pub(crate) fn key(text: impl AsRef<Path>) -> String {
    format!("{:x}", Sha256::digest(text.as_ref().as_os_str().as_encoded_bytes()))[..12].into()
}
