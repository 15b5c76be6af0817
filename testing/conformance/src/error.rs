//! Why a command could not do its job.

use std::{io, path::Path};

/// Why a command could not do its job. A failing case is not an error: it is a row of the report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The flags make no sense.
    #[error("{0}")]
    Usage(String),
    /// An input is bad, or the system refused something.
    #[error("{0}")]
    Failed(String),
    /// Whatever read the standard output has gone.
    #[error("standard output was closed")]
    OutputClosed,
}

impl Error {
    /// Wraps an I/O error as "cannot VERB PATH: cause".
    pub(crate) fn io(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Failed(format!("cannot {verb} {}: {cause}", path.display()))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
