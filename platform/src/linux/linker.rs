//! The dynamic linker: which libraries a binary would be loaded with, and running on another C library.

use crate::library;
use crate::target::Arch;
use std::env;
use std::ffi::{OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Whether an import names the library that must have it. Here the first library that has it serves.
pub const BINDS_BY_LIBRARY: bool = false;

fn own() -> Option<PathBuf> {
    // SAFETY: the call has no preconditions. It gives 0 if the linker was itself started as the program.
    library::file_at(unsafe { libc::getauxval(libc::AT_BASE) } as *const c_void).or_else(|| env::current_exe().ok())
}

/// The linker of another C library than this process's: one that a bundle carries in any of `folders`, or else the one
/// that a program has `named`.
pub fn foreign(named: Option<&Path>, folders: &[PathBuf]) -> Option<PathBuf> {
    let carried = folders.iter().flat_map(|folder| [Arch::HOST.linker(), "ld.so"].map(|name| folder.join(name)));
    let mut real = carried.chain(named.map(Into::into)).filter_map(|linker| linker.canonicalize().ok());
    real.find(|linker| linker.with_file_name("libc.so.6").is_file()).filter(|linker| Some(linker) != own().as_ref())
}

/// Starts `program`, on the C library of a [`foreign`] linker if one is given.
pub fn command(linker: Option<&Path>, program: &Path) -> Command {
    let Some(linker) = linker else { return Command::new(program) };
    let mut folders = OsString::from(linker.parent().unwrap_or(linker));
    if let Some(others) = env::var_os("LD_LIBRARY_PATH").filter(|others| !others.is_empty()) {
        folders.extend([":".as_ref(), others.as_os_str()]);
    }
    let mut command = Command::new(linker);
    command.arg("--library-path").arg(folders).arg(program);
    command
}

/// The files of all that `binary` needs, directly or not, less those that cannot be found. None of its code runs.
/// `_needed` reads one file's needs, which the linker does itself here.
pub fn libraries_of(binary: &Path, linker: Option<&Path>, _needed: fn(&Path) -> Vec<String>) -> Vec<PathBuf> {
    let mut command = match (linker, own()) {
        (None, Some(own)) => {
            let mut command = Command::new(own);
            command.arg(binary);
            command
        }
        (None, None) => return Vec::new(),
        _ => command(linker, binary),
    };
    let listing = command.env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null()).output();
    listing.map(|output| output.stdout).unwrap_or_default().split(|&byte| byte == b'\n').filter_map(file_in).collect()
}

/// Reads `name => path (address)`, or `path (address)` for a library that is preloaded or was named by its path.
fn file_in(line: &[u8]) -> Option<PathBuf> {
    let line = &line[..line.windows(4).rposition(|bytes| bytes == b" (0x")?];
    let path = line.windows(4).position(|bytes| bytes == b" => ").map_or(line.trim_ascii_start(), |at| &line[at + 4..]);
    path.contains(&b'/').then(|| OsStr::from_bytes(path).into())
}
