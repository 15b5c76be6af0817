//! What can go wrong while building and staging.

use crate::{Target, Tier};
use ggml_fat_tiers::Arch;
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
    #[error("ggml-fat does not build the {0} tier; it builds {choices}", choices = ours_beside(.0))]
    ForeignTier(&'static str),
    /// The tier is not of the target's architecture.
    #[error("{0} is a tier of {arch}; those for {1} are {choices}", arch = .0.arch(), choices = crate::tier_names(Tier::ours(.1.arch), ", "))]
    OtherArchitecture(&'static Tier, &'static Target),
    /// The folder holds no C library to link against.
    #[error("{0} is not a sysroot: it has no {mark}", mark = ggml_fat_platform::toolchain::SYSROOT_MARK)]
    NotSysroot(PathBuf),
    /// Cargo failed, or did not make what it was asked for.
    #[error("cargo {0}")]
    Cargo(String),
    /// One of the C compiler's tools failed.
    #[error("{program} failed: {log}")]
    Tool {
        /// Which.
        program: PathBuf,
        /// What it said.
        log: String,
    },
    /// A function for build scripts was called outside one.
    #[error("{0} is not as Cargo sets it; call this from a build script")]
    NotBuildScript(&'static str),
    /// There are no variants for this target.
    #[error("there are no variants for {0}; the targets are {all}", all = triples())]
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

fn triples() -> String {
    crate::Target::ALL.iter().map(|target| target.triple).collect::<Vec<_>>().join(", ")
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}

/// Our tiers of the architecture that has the tier called `name`.
fn ours_beside(name: &str) -> String {
    crate::tier_names(Tier::ours(Tier::named_anywhere(name).map_or(Arch::HOST, Tier::arch)), ", ")
}
