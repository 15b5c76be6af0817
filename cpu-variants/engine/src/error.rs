//! Why a node is refused or fails.

use std::fmt;

/// The engine's result.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a node is refused or fails. It holds no allocation, since hosts ask about many nodes that we refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The operator does not take these types, shapes or parameters; the text says what it needs.
    Unsupported(&'static str),
    /// The node lacks this source.
    MissingSource(usize),
    /// The node has a source here that the operator does not know.
    UnknownSource(usize),
    /// The node sets a parameter here that the operator does not know.
    UnknownParameter(usize),
    /// The data is not valid for the operator.
    Invalid(&'static str),
    /// An index in the data is out of range.
    OutOfRange {
        /// The index.
        index: i64,
        /// The length of what it indexes.
        len: usize,
    },
    /// This many bytes of scratch memory could not be had.
    OutOfMemory(usize),
    /// The host asked to stop.
    Aborted,
    /// The operator panicked.
    Internal,
}

/// The node at which a graph stopped, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The node's index.
    pub node: usize,
    /// The cause.
    pub error: Error,
}

impl Failure {
    /// The same, counted from so many nodes earlier.
    pub(crate) fn after(self, nodes: usize) -> Self {
        Self { node: nodes + self.node, ..self }
    }
}

impl From<Error> for Failure {
    /// Blames the first node.
    fn from(error: Error) -> Self {
        Self { node: 0, error }
    }
}

/// How several nodes fared.
pub type Outcome = std::result::Result<(), Failure>;

/// Refuses a node unless `holds`; `need` completes the sentence "the operator needs ...".
#[inline]
pub(crate) fn require(holds: bool, need: &'static str) -> Result {
    if holds { Ok(()) } else { Err(Error::Unsupported(need)) }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(need) => write!(f, "needs {need}"),
            Self::MissingSource(index) => write!(f, "source {index} is missing"),
            Self::UnknownSource(index) => write!(f, "source {index} is unknown"),
            Self::UnknownParameter(index) => write!(f, "parameter {index} is unknown"),
            Self::Invalid(cause) => f.write_str(cause),
            Self::OutOfRange { index, len } => write!(f, "index {index} is outside 0..{len}"),
            Self::OutOfMemory(bytes) => write!(f, "cannot allocate {bytes} bytes of scratch memory"),
            Self::Aborted => f.write_str("aborted by the host"),
            Self::Internal => f.write_str("internal error; please report it"),
        }
    }
}

impl std::error::Error for Error {}
