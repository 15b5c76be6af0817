//! What the stand-in for ggml's CPU library and the code that installs it agree on.

use ggml_fat_platform::names;
use std::path::{Path, PathBuf};

/// The folder that `ggml-fat use` keeps beside each stand-in.
pub const FOLDER: &str = ".ggml-fat";
/// A function that only the stand-in exports.
pub const MARKER: &str = "ggml_fat_stand_in";

/// Where a stand-in in `folder` finds its variants. They lie two levels down, since ollama takes any subfolder with
/// ggml's libraries for a GPU's.
pub fn variants(folder: &Path) -> PathBuf {
    folder.join(FOLDER).join("variants")
}

/// Whether `file` is called as a library of ggml's backend `name` is: with or without a tier, a hash or a version.
pub fn is_backend(file: &Path, name: &str) -> bool {
    let stem = file.file_name().and_then(|file| names::library_stem(file.to_str()?));
    let rest = stem.and_then(|stem| stem.strip_prefix("ggml-")?.strip_prefix(name));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
}
