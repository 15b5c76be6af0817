//! What the stand-in for ggml's CPU library and the code that installs it agree on.

use ggml_fat_platform::names;
use std::path::{Path, PathBuf};

/// The folder that `ggml-fat use` keeps beside each stand-in.
pub const FOLDER: &str = ".ggml-fat";
/// A function that only the stand-in exports.
pub const MARKER: &str = "ggml_fat_stand_in";

/// Under `ggml-fat run`, this names the command, which the stand-in asks about each ggml that the program loads.
pub const COMMAND_VARIABLE: &str = "GGML_FAT_RUN_COMMAND";
/// The hidden subcommand that answers. It takes the stand-in's file, and one of the ggml's.
pub const REFUSAL_COMMAND: &str = "refusal";
/// This lists the folders that the command has checked already.
pub const CHECKED_VARIABLE: &str = "GGML_FAT_RUN_CHECKED";

/// Where the stand-in of an earlier release, in `folder`, has its variants.
pub fn variants(folder: &Path) -> PathBuf {
    folder.join(FOLDER).join("variants")
}

/// Whether `file` is called as a library of ggml's backend `name` is: with or without a tier, a hash or a version.
pub fn is_backend(file: &Path, name: &str) -> bool {
    let stem = file.file_name().and_then(|file| names::library_stem(file.to_str()?));
    let rest = stem.and_then(|stem| stem.strip_prefix("ggml-")?.strip_prefix(name));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
}
