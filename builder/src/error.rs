//! What can go wrong while building and staging.

use std::io;
use std::path::{Path, PathBuf};

/// Why the variants could not be built or staged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This program was not started from a ggml-fat workspace.
    #[error("no ggml-fat source is at hand; use `cargo run` in a checkout, or set GGML_FAT_PREBUILT to a folder")]
    NoSource,
    /// The folder that was named as the source is something else.
    #[error("{0} is not a ggml-fat workspace")]
    NotSource(PathBuf),
    /// A folder of ready libraries lacks one that was asked for.
    #[error("{0} is missing from the folder of ready files; build it, or unset GGML_FAT_PREBUILT")]
    Missing(PathBuf),
    /// Only upstream builds this tier.
    #[error("ggml-fat does not build the {0} tier; it builds {choices}", choices = crate::tier_names(ggml_fat_tiers::OURS, ", "))]
    ForeignTier(&'static str),
    /// The folder holds no C library to link against.
    #[error("{0} is not a sysroot: it has no libc.so in usr/lib64, usr/lib/x86_64-linux-gnu or usr/lib")]
    NotSysroot(PathBuf),
    /// Cargo failed, or did not make what it was asked for.
    #[error("cargo {0}")]
    Cargo(String),
    /// A function for build scripts was called outside one.
    #[error("{0} is not as Cargo sets it; call this from a build script")]
    NotBuildScript(&'static str),
    /// A build script is compiling for a platform that has no variants.
    #[error("the variants are for x86_64-unknown-linux-gnu, but the target is {0}")]
    Target(String),
    /// A file operation failed.
    #[error("cannot {action} {path}: {cause}")]
    Io {
        /// What was tried.
        action: &'static str,
        /// On which path.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
