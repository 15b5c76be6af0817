//! Checking a library's file before it is opened, in this system's format.

#[cfg_attr(target_os = "linux", path = "elf.rs")]
#[cfg_attr(windows, path = "pe.rs")]
mod format;

use object::ReadCache;
use std::fs::File;
use std::path::Path;

/// Says what is wrong with the file, unless it is a whole shared library for this machine.
pub(crate) fn check(path: &Path) -> Result<(), String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    // Opening a pipe would block, so the kind comes first.
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a regular file".into());
    }
    format::check(&ReadCache::new(File::open(path).map_err(unreadable)?), metadata.len())
}

/// The libraries that a file needs; none if it cannot be read.
pub(crate) fn needed(path: &Path) -> Vec<String> {
    File::open(path).ok().and_then(|file| format::needed(&ReadCache::new(file))).unwrap_or_default()
}

/// Fails unless a file of `size` bytes holds the range that has this start and length.
fn holds(size: u64, (start, length): (u64, u64)) -> Result<(), String> {
    match start.saturating_add(length) {
        end if end > size => Err(format!("is cut short: it has {size} bytes, and needs at least {end}")),
        _ => Ok(()),
    }
}
