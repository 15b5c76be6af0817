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
    /// The process has no ggml to register with, or its ggml has a CPU backend already.
    #[error("{0}")]
    Host(String),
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
