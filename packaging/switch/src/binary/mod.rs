//! What a program or a library of this system is called, needs, offers and takes.

#[cfg_attr(target_os = "linux", path = "elf.rs")]
#[cfg_attr(windows, path = "pe.rs")]
mod format;

pub use format::renamed;

use object::ReadCache;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

/// A program or a shared library for this machine.
#[derive(Debug, Default)]
pub struct Binary {
    /// The name by which others need it.
    pub own_name: Option<String>,
    pub needed: Vec<String>,
    pub exports: BTreeSet<String>,
    /// Those that it cannot start without.
    pub imports: BTreeSet<String>,
}

impl Binary {
    /// None if the file is anything else, or cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        Self::read_if(path, |_| true)
    }

    /// Reads the symbols, which are most of the work, only if `wanted` agrees after seeing the names.
    pub fn read_if(path: &Path, wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        // Opening a pipe would block.
        Self::parse(&ReadCache::new(File::open(path.is_file().then_some(path)?).ok()?), wanted)
    }
}

/// Whether the file is a binary that exports `symbol`.
pub fn exports(path: &Path, symbol: &str) -> bool {
    Binary::read(path).is_some_and(|binary| binary.exports.contains(symbol))
}
