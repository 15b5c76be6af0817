//! Giving a program another library in place of one that it loads, with no file changed.
//!
//! Windows has no such service, short of patching the program's code in memory.

use std::io;
use std::path::Path;
use std::process::Command;

/// Whether the system can.
pub const IS_POSSIBLE: bool = false;

/// What becomes of a library that a program asks for.
pub enum Answer {
    /// It is loaded.
    Allow,
    /// Loading it fails.
    Refuse,
    /// The library that answers is loaded in its place.
    ThisLibrary,
}

/// Fails: see [`IS_POSSIBLE`].
pub fn through(_library: &Path, _command: &mut Command) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Whether the program gains rights when it starts, which none does here without asking.
pub fn is_ignored_by(_program: &Path) -> bool {
    false
}

/// Nothing asks a library here.
#[macro_export]
macro_rules! answer_loads {
    ($answer:path) => {
        const _: fn(&::std::path::Path) -> $crate::redirect::Answer = $answer;
    };
}

/// Calls nothing, since it would run under the loader's lock. The work must also be done on first use.
#[macro_export]
macro_rules! on_load {
    ($function:path) => {
        const _: fn() = $function;
    };
}
