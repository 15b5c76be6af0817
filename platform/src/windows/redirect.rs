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
pub fn through(_library: &Path, _command: &mut Command, _thread_local_bytes: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Does nothing, since nothing is served.
pub fn exempt(command: &mut Command) -> &mut Command {
    command
}

/// None, since no program gains rights here without asking.
pub fn why_ignored_by(_program: &Path) -> Option<&'static str> {
    None
}

/// Nothing asks a library here.
#[macro_export]
macro_rules! answer_loads {
    ($answer:path) => {
        const _: fn(&::std::path::Path, &::std::path::Path) -> $crate::redirect::Answer = $answer;
    };
}

/// Calls nothing, since it would run under the loader's lock. The work must also be done on first use.
#[macro_export]
macro_rules! on_load {
    ($function:path) => {
        const _: fn() = $function;
    };
}
