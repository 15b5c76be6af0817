//! The crate's one error type.

use crate::text::plain;
use std::{fmt::Display, io};

/// What kind of thing went wrong, for callers that act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// A config or an option is wrong.
    Config,
    /// An archive or its manifest is malformed or unsafe.
    Archive,
    /// An archive is past a limit of size or count.
    Limit,
    /// Content does not have the SHA-256 it should.
    Hash,
    /// A signature is missing or wrong, or a key is unusable.
    Signature,
    /// A download failed, or was needed while offline.
    Network,
    /// Another process held a lock in the cache for too long.
    Busy,
    /// The package cannot run on this machine, or with the app's ggml.
    Incompatible,
    /// The variants or the app did not build.
    Build,
    /// The audit or the matrix check failed.
    Check,
}

/// A failure, with a message that names its cause.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The message is one line, whatever text it quotes.
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: plain(&message.to_string()) }
    }

    /// A message of several lines, none of which an archive may start.
    pub(crate) fn lines(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().lines().map(plain).collect::<Vec<_>>().join("\n") }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says where it went wrong.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{}: {}", plain(&place.to_string()), self.message), ..self }
    }
}

/// The error must name its file, as those of `fs_err` and of `files::cannot` do.
impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, cause)
    }
}

impl From<ggml_fat_builder::Error> for Error {
    fn from(cause: ggml_fat_builder::Error) -> Self {
        Self::lines(ErrorKind::Build, cause)
    }
}

/// Makes an [`Error`] of the named kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)*)) };
}

/// Returns an [`error!`].
macro_rules! fail {
    ($($arguments:tt)*) => { return Err($crate::error::error!($($arguments)*)) };
}

pub(crate) use {error, fail};
