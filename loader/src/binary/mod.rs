//! Reading programs and libraries without running them. The functions here take this system's format, and the audit
//! takes either through [`elf`] and [`pe`].

pub mod elf;
pub mod pe;

#[cfg(target_os = "linux")]
use elf as format;
#[cfg(windows)]
use pe as format;

pub use format::renamed;

use object::ReadCache;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

/// A program or a shared library.
#[derive(Debug, Default)]
pub struct Binary {
    /// Whether it is a program.
    pub is_program: bool,
    /// The name by which others need it.
    pub own_name: Option<String>,
    /// The libraries that it is linked to.
    pub needed: Vec<String>,
    /// The folders in which it asks for those to be found.
    pub run_path: Vec<String>,
    /// Whether they also serve the libraries that this file loads.
    pub run_path_is_inherited: bool,
    /// The bytes in the largest pages with which it can be loaded, if it says.
    pub greatest_page: Option<u64>,
    /// The dynamic linker that a program names.
    pub linker: Option<PathBuf>,
    /// The size of its thread-local variables, with the most that aligning them can add.
    pub thread_local_bytes: u64,
    /// The symbols that it offers.
    pub exports: BTreeSet<String>,
    /// Those that it offers only if no other file does.
    pub weak_exports: BTreeSet<String>,
    /// The symbols that it cannot start without.
    pub imports: BTreeSet<String>,
}

impl Binary {
    /// None if the file is not one for this machine, or cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        Self::open(path, true)
    }

    /// Like [`read`](Self::read), but leaves out the symbols, which are most of the work.
    pub fn header(path: &Path) -> Option<Self> {
        Self::open(path, false)
    }

    fn open(path: &Path, with_symbols: bool) -> Option<Self> {
        // Opening a pipe would block.
        let data = &ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?);
        format::is_native(data).then(|| format::parse(data, with_symbols).ok())?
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
