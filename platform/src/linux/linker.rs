//! Asking the dynamic linker which libraries a binary would be loaded with.

use crate::library;
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The files of all that `binary` needs, directly or not, less those that cannot be found. None of its code runs.
pub fn libraries_of(binary: &Path) -> Vec<PathBuf> {
    // SAFETY: the call has no preconditions. It gives 0 if the linker was itself started as the program.
    let linker = library::file_at(unsafe { libc::getauxval(libc::AT_BASE) } as *const c_void);
    let Some(linker) = linker.or_else(|| std::env::current_exe().ok()) else { return Vec::new() };
    let listing = Command::new(linker).arg(binary).env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null()).output();
    listing.map(|output| output.stdout).unwrap_or_default().split(|&byte| byte == b'\n').filter_map(file_in).collect()
}

/// Reads `name => path (address)`.
fn file_in(line: &[u8]) -> Option<PathBuf> {
    let start = line.windows(4).position(|bytes| bytes == b" => ")? + 4;
    let end = line.windows(4).rposition(|bytes| bytes == b" (0x")?;
    Some(OsStr::from_bytes(line.get(start..end)?).into())
}
