//! Reading programs and libraries in this system's format, without running them.

#[cfg_attr(target_os = "linux", path = "elf.rs")]
#[cfg_attr(windows, path = "pe.rs")]
mod format;

pub use format::renamed;

use object::ReadCache;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

/// A program or a shared library for this machine.
#[derive(Debug, Default)]
pub struct Binary {
    /// The name by which others need it.
    pub own_name: Option<String>,
    /// The libraries that it is linked to.
    pub needed: Vec<String>,
    /// The dynamic linker that a program names.
    pub linker: Option<PathBuf>,
    /// The size of its thread-local variables, with the most that aligning them can add.
    pub thread_local_bytes: u64,
    /// The symbols that it offers.
    pub exports: BTreeSet<String>,
    /// The symbols that it cannot start without.
    pub imports: BTreeSet<String>,
}

impl Binary {
    /// None if the file is anything else, or cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        Self::open(path, true)
    }

    /// Like [`read`](Self::read), but leaves out the symbols, which are most of the work.
    pub fn header(path: &Path) -> Option<Self> {
        Self::open(path, false)
    }

    fn open(path: &Path, with_symbols: bool) -> Option<Self> {
        // Opening a pipe would block.
        format::parse(&ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?), with_symbols)
    }
}

/// Whether the file is a binary that exports `symbol`.
pub fn exports(path: &Path, symbol: &str) -> bool {
    Binary::read(path).is_some_and(|binary| binary.exports.contains(symbol))
}

/// Says what is wrong with the file, unless it is a whole shared library for this machine.
pub fn check(path: &Path) -> Result<(), String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    // Opening a pipe would block, so the kind comes first.
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a regular file".into());
    }
    format::check(&ReadCache::new(File::open(path).map_err(unreadable)?), metadata.len())
}

/// The libraries that a file needs; none if it cannot be read.
pub fn needed(path: &Path) -> Vec<String> {
    Binary::header(path).unwrap_or_default().needed
}

/// Fails unless a file of `size` bytes holds the range that has this start and length.
fn holds(size: u64, (start, length): (u64, u64)) -> Result<(), String> {
    match start.saturating_add(length) {
        end if end > size => Err(format!("is cut short: it has {size} bytes, and needs at least {end}")),
        _ => Ok(()),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
