//! Why a job failed or was refused. Each refusal names the way out.

use ggml_fat_loader::api::OLDEST_GGML;
use std::io;
use std::path::PathBuf;

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure or a refusal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant is")]
pub enum Error {
    /// It names its file, as the errors of `fs_err` and of `files::cannot` do.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0} is not a file or a folder, nor a program on PATH")]
    NoTarget(PathBuf),
    #[error("{0} holds over {1} files; name the program, or the folder of its environment")]
    TooLarge(PathBuf, usize),
    #[error(
        "found no shared ggml in {0}. If it is a launcher, name the program or the folder that it starts. If ggml is \
         built or packed into it, as in koboldcpp, it cannot be switched"
    )]
    NoGgml(PathBuf),
    #[error(
        "{0} has ggml built in, so its CPU backend cannot be replaced. Build it with \
         -DCMAKE_PROJECT_INCLUDE=$(ggml-fat cmake), or get a build with shared libraries (BUILD_SHARED_LIBS=ON)"
    )]
    Static(PathBuf),
    #[error("{0} was built with ggml-fat, which computes in it already")]
    BuiltWithOurs(PathBuf),
    #[error(
        "{0} is a ggml from before the CPU backend was a library; upgrade to a build with ggml {OLDEST_GGML} or later"
    )]
    Undivided(PathBuf),
    #[error(
        "ggml-fat does not work with {base}: {cause}\nNothing was changed. Upgrade whichever is older, the program or ggml-fat"
    )]
    Unserved { base: PathBuf, cause: String },
    #[error(
        "{user} calls {names}, which is internal to upstream's CPU backend and which ours lacks; nothing was changed. \
         Remove that file if you do not need it"
    )]
    Imports { user: PathBuf, names: String },
    #[error("{0} cannot be written to; run this as its owner, or change nothing and use `ggml-fat run -- PROGRAM`")]
    ReadOnly(PathBuf),
    #[error("{file} belongs to the package {package}, so it is left alone; use `ggml-fat run -- PROGRAM`")]
    Packaged { file: PathBuf, package: String },
    #[error("{0} {1}, so the system lets no variable give it another library; use `ggml-fat use`")]
    Privileged(PathBuf, &'static str),
    #[error("{0} is in use by a running program; close that, and try again. Nothing was changed")]
    InUse(PathBuf),
    #[error("the proof failed: {0}")]
    Unproven(String),
    #[error("{cause}\n{folder} was put back as the program came")]
    PutBack { folder: PathBuf, cause: String },
    #[error(
        "{0} has no CPU backend, and no program here shows where it would look for one; nothing was changed. Name the \
         program that uses it"
    )]
    Nowhere(PathBuf),
    #[error(
        "{0} has no original beside it, as in a copy of a switched program, so nothing was changed. To get the \
         program's own backend, install the program again"
    )]
    NoOriginal(PathBuf),
    #[error("the kept original {0} has changed, so nothing was put back; install the program again")]
    ChangedOriginal(PathBuf),
    #[error("{0} has no {1}; use the ggml-fat of a whole package")]
    Incomplete(PathBuf, String),
    #[error("{path} {fault}")]
    Unusable { path: PathBuf, fault: String },
    #[error("there is no home folder to put our library in; set XDG_CACHE_HOME, or on Windows LOCALAPPDATA")]
    NoCache,
    #[error(transparent)]
    Build(#[from] ggml_fat_builder::Error),
    #[error("{0}")]
    Child(String),
}
