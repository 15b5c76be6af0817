//! What can go wrong while choosing or using a variant.

use crate::{Report, Verdict};
use ggml_fat_tiers::OverrideError;
use std::path::PathBuf;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A forced, capped or disabled name is unknown, or the forced tier would crash here.
    #[error(transparent)]
    Override(#[from] OverrideError),
    /// No file could be used. The report has the reason for each.
    #[error("{}", .0.failure())]
    NoVariant(Box<Report>),
    /// The one file that was asked for cannot be used.
    #[error("{path}: {verdict}")]
    Refused {
        /// The file.
        path: PathBuf,
        /// Why not.
        verdict: Verdict,
    },
    /// The process has no ggml to register with.
    #[error("this process has no shared libggml; build ggml with GGML_BACKEND_DL=ON, and load it first")]
    NoGgml,
    /// The process's ggml has a CPU backend already, and would keep using it.
    #[error(
        "ggml has a CPU backend already; register before ggml_backend_load_all and llama_backend_init, and build \
         ggml with GGML_BACKEND_DL=ON"
    )]
    AlreadyRegistered,
    /// An unknown operator or type, or shapes or parameters that the operator does not take.
    #[error("{0}")]
    Unsupported(String),
    /// A wrong shape, a short buffer or an index out of range.
    #[error("{0}")]
    Invalid(String),
    /// The variant ran out of memory or met a defect of its own.
    #[error("{0}")]
    Failed(String),
}
